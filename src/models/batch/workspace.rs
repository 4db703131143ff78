//! Brings eight small data sets into lanes: their rows, or only their moments.

use std::ops::Range;

use super::results::{BatchRequest, Part};
use super::running::{Running, WindowForm};
use super::sets::DataSets;
use super::small::{Given, Group, SPARE, results_len};
use crate::kernels::lanes::{FEW, FewMoments, LANES, Lanes, few_moments, interleave, per_lane};
use crate::kernels::{Lookahead, pick_into_lanes, vectorized};
use crate::real::Real;

/// Buffers that one task uses for all its sets.
#[derive(Default)]
pub(super) struct Workspace {
    /// The rows of the data sets, or of their factors. There are none where scatter matrices are given.
    data: Vec<Lanes>,
    moments: FewMoments,
    scratch: Vec<Lanes>,
    /// Where the rows of picked data sets are.
    found: Vec<[usize; LANES]>,
}

impl Workspace {
    /// Past this size the eight data sets leave the cache, and a single fit's set-up no longer counts.
    pub fn suits(rows: usize, columns: usize) -> bool {
        columns <= 48 && rows * columns <= 16_384
    }

    fn resize(&mut self, rows: usize, d: usize) {
        self.data.resize(rows * d + SPARE, Lanes::ZERO);
        self.scratch.resize(2 * d * d + 7 * d + results_len(d), Lanes::ZERO);
    }

    /// Fits the data sets of `range` that are small and ordinary, writes them to `out` from row `at`,
    /// and says which those were.
    pub fn fit<T: Real>(
        &mut self,
        sets: DataSets,
        range: Range<usize>,
        request: BatchRequest,
        out: &mut Part<T>,
        at: usize,
    ) -> [bool; LANES] {
        let (d, least) = (sets.columns, request.least_rows);
        // A lane with no data set, or with one that does not suit, has no rows.
        let get = |lane: usize| (sets.get)((range.start + lane).min(range.end - 1));
        // A loop would copy each returned view into the array, and stall on the stores that made it.
        let mut chosen = [get(0), get(1), get(2), get(3), get(4), get(5), get(6), get(7)];
        let mut rows = Lanes::ZERO;
        for (lane, entries) in chosen.iter_mut().enumerate() {
            let height = if sets.table.is_some() { entries.columns() } else { entries.rows() };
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
        if let Some(table) = sets.table {
            self.found.resize(longest, [0; LANES]);
            let counts = pick_into_lanes(table, &chosen, &mut self.found, data);
            rows = per_lane!(lane => if counts[lane] >= least { counts[lane] as f64 } else { 0.0 });
            // The next data sets' positions usually follow in memory.
            ahead = Lookahead::after(chosen[LANES - 1], LANES);
        } else {
            // The next tiny data sets usually follow in memory, and can be fetched during the solve.
            let tiny = (3..=FEW).contains(&d) && longest * d <= 144;
            vectorized(
                #[inline(always)]
                || interleave(&chosen, data),
            );
            ahead = if tiny { Lookahead::after(chosen[LANES - 1], LANES) } else { ahead };
        }
        self.solve((Given::Rows, rows), d, ahead, request, out, at)
    }

    /// Fits the windows whose moments resolve the components, and says which those were.
    pub fn fit_moments<T: Real>(
        &mut self,
        (windows, d): (&[Running], usize),
        request: BatchRequest,
        out: &mut Part<T>,
        at: usize,
    ) -> [bool; LANES] {
        let all: [_; LANES] = std::array::from_fn(|lane| &windows[lane.min(windows.len() - 1)]);
        let (given, height) = if all[0].form == WindowForm::Factor {
            (Given::Factor, d)
        } else {
            (Given::Scatter, 0)
        };
        self.resize(height, d);
        let input = (given, per_lane!(lane => all[lane].rows));
        Group::new(d, input, &mut self.data, &mut self.scratch, Lookahead::none()).adopt(&all);
        self.solve(input, d, Lookahead::none(), request, out, at)
    }

    fn solve<T: Real>(
        &mut self,
        input @ (given, rows): (Given, Lanes),
        d: usize,
        mut ahead: Lookahead,
        request: BatchRequest,
        out: &mut Part<T>,
        at: usize,
    ) -> [bool; LANES] {
        let (data, scratch, moments) =
            (&mut self.data[..], &mut self.scratch[..], &mut self.moments);
        vectorized(
            #[inline(always)]
            || {
                if d <= FEW && given == Given::Rows {
                    few_moments(&data[..data.len() - SPARE], (rows, d), moments, &mut ahead);
                }
                macro_rules! with_order {
                    ($($order:literal)*) => {
                        match d {
                            $($order => Group::new($order, input, data, scratch, ahead).run(moments, request, out, at),)*
                            5.. => Group::new(d, input, data, scratch, ahead).run(moments, request, out, at),
                            0 => unreachable!("a batch has columns"),
                        }
                    };
                }
                with_order!(1 2 3 4)
            },
        )
    }
}
