//! Brings eight small members into lanes: their rows, or only their moments.

use std::ops::Range;

use super::rolling::Slider;
use super::small::Group;
use super::{Members, Options, Part};
use crate::kernels::lanes::{FEW, FewMoments, LANES, Lanes, few_moments, interleave, per_lane};
use crate::kernels::{Lookahead, pick_into_lanes, vectorized};
use crate::real::Real;

/// The covariance tiles read up to this many columns past the end.
pub(super) const SPARE: usize = 3;

/// Buffers that one task uses for all its members.
#[derive(Default)]
pub(super) struct Workspace {
    /// The members' rows. There are none where their moments are given.
    data: Vec<Lanes>,
    moments: FewMoments,
    scratch: Vec<Lanes>,
    /// Where the rows of picked members are.
    found: Vec<[usize; LANES]>,
}

impl Workspace {
    /// Past this size the eight members leave the cache, and a single fit's set-up no longer counts.
    pub fn suits(rows: usize, columns: usize) -> bool {
        columns <= 48 && rows * columns <= 16_384
    }

    fn resize(&mut self, rows: usize, d: usize) {
        self.data.resize(rows * d + SPARE, Lanes::ZERO);
        self.scratch.resize(2 * d * d + 7 * d, Lanes::ZERO);
    }

    /// Fits the members of `range` that are small and ordinary, writes them to `out` from row `at`,
    /// and says which those were.
    pub fn fit<T: Real>(
        &mut self,
        members: Members,
        range: Range<usize>,
        options: Options,
        out: &mut Part<T>,
        at: usize,
    ) -> [bool; LANES] {
        let (d, least) = (members.columns, options.count.max(2));
        // A lane with no member, or with one that does not suit, has no rows.
        let (mut chosen, mut rows) = ([(members.get)(range.start); LANES], Lanes::ZERO);
        for (lane, entries) in chosen.iter_mut().enumerate() {
            if (1..range.len()).contains(&lane) {
                *entries = (members.get)(range.start + lane);
            }
            let height = if members.table.is_some() { entries.columns() } else { entries.rows() };
            match lane < range.len() && height >= least && Self::suits(height, d) {
                true => rows.0[lane] = height as f64,
                false => *entries = entries.row_range(0..0),
            }
        }
        let longest = rows.0.into_iter().fold(0.0, f64::max) as usize;
        if longest == 0 {
            return [false; LANES];
        }
        self.resize(longest, d);
        let (data, mut ahead) = (&mut self.data[..], Lookahead::none());
        if let Some(table) = members.table {
            self.found.resize(longest, [0; LANES]);
            let counts = pick_into_lanes(table, &chosen, &mut self.found, data);
            rows = per_lane!(lane => if counts[lane] >= least { counts[lane] as f64 } else { 0.0 });
            (0..range.len()).for_each(|lane| out.sizes[[at + lane, 0]] = rows.0[lane]);
            // The next members' positions usually follow in memory.
            ahead = Lookahead::after(chosen[LANES - 1], LANES);
        } else {
            // The next tiny members usually follow in memory, and can be fetched during the solve.
            let tiny = (3..=FEW).contains(&d) && longest * d <= 144;
            vectorized(
                #[inline(always)]
                || interleave(&chosen, data, !tiny),
            );
            ahead = if tiny { Lookahead::after(chosen[LANES - 1], LANES) } else { ahead };
        }
        self.solve((rows, d), ahead, options, out, at)
    }

    /// The same for windows that `slider` has reached, where their moments resolve the components.
    pub fn fit_moments<T: Real>(
        &mut self,
        (slider, d): (&Slider, usize),
        range: Range<usize>,
        options: Options,
        out: &mut Part<T>,
        at: usize,
    ) -> [bool; LANES] {
        let all: [_; LANES] =
            std::array::from_fn(|lane| slider.moments((range.start + lane).min(range.end - 1)));
        self.resize(0, d);
        let rows = per_lane!(lane => all[lane].rows);
        Group::new(d, rows, &mut self.data, &mut self.scratch, Lookahead::none()).adopt(&all);
        self.solve((rows, d), Lookahead::none(), options, out, at)
    }

    fn solve<T: Real>(
        &mut self,
        (rows, d): (Lanes, usize),
        mut ahead: Lookahead,
        options: Options,
        out: &mut Part<T>,
        at: usize,
    ) -> [bool; LANES] {
        let (data, scratch, moments) =
            (&mut self.data[..], &mut self.scratch[..], &mut self.moments);
        vectorized(
            #[inline(always)]
            || {
                if d <= FEW && data.len() > SPARE {
                    few_moments(&data[..data.len() - SPARE], (rows, d), moments, &mut ahead);
                }
                macro_rules! with_order {
                    ($($order:literal)*) => {
                        match d {
                            $($order => Group::new($order, rows, data, scratch, ahead).run(moments, options, out, at),)*
                            5.. => Group::new(d, rows, data, scratch, ahead).run(moments, options, out, at),
                            0 => unreachable!("a batch has columns"),
                        }
                    };
                }
                with_order!(1 2 3 4)
            },
        )
    }
}
