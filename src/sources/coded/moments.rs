//! The scatter matrix of a coded table, from the cross-tabulation of each pair of columns.

use std::sync::Mutex;

use ndarray::{Array2, Axis, aview1, s};

use super::products::Passes;
use super::{Coded, Column};
use crate::error::{Error, Result};
use crate::kernels::{Scatter, worst_rounding_error};
use crate::memory::{collect, zeroed, zeros};
use crate::moments::{Moments, Standardizer, total_weights};
use crate::parallel::{Ctx, Split};
use crate::real::Precision;
use crate::sources::{Blocks, Detail, Operator, Side, Source, Storage, Visit, ensure_scatter};

/// The most joint codes of a group of columns. The table of two groups then fits the first-level cache.
const JOINT_CODES: usize = 81;
/// Groups pay only where each entry of their table counts about this many rows.
const ROWS_PER_ENTRY: usize = 16;

/// Columns with few categories share one code, so that one count serves several pairs of columns.
struct Group<'a> {
    /// Each column, and its own code for each joint code.
    members: Vec<(&'a Column, Vec<usize>)>,
    size: usize,
    codes: Vec<u16>,
}

impl Coded<'_> {
    fn groups(&self, cx: &Ctx) -> Result<Vec<Group<'_>>> {
        let rows = self.shape().0;
        let (most, mut groups) = (JOINT_CODES.min((rows / ROWS_PER_ENTRY).isqrt()), Vec::new());
        for column in self.of_kind(true) {
            let radix = column.expanded.len() + 1;
            if groups.last().is_none_or(|last: &Group| last.size * radix > most) {
                groups.push(Group { members: Vec::new(), size: 1, codes: Vec::new() });
            }
            let last = groups.last_mut().expect("just pushed");
            last.members.push((column, Vec::new()));
            last.size *= radix;
        }
        cx.each(&mut groups, |Group { members, size, codes }| {
            *codes = zeroed(rows)?;
            let mut step = 1;
            for (column, own) in members {
                let (radix, pairs) =
                    (column.expanded.len() + 1, codes.iter_mut().zip(self.codes_of(column)));
                pairs.for_each(|(joint, code)| *joint += step as u16 * code);
                *own = (0..*size).map(|joint| joint / step % radix).collect();
                step *= radix;
            }
            Ok(())
        })?;
        Ok(groups)
    }

    /// The weight of the rows that have each pair of joint codes.
    fn tabulate(&self, left: &Group, right: &Group) -> Result<Vec<f64>> {
        let places = left.codes.iter().zip(&right.codes);
        let places = places.map(|(&a, &b)| a as usize * right.size + b as usize);
        if self.weights.is_none() && left.codes.len() <= u32::MAX as usize {
            // Integers are counted twice as fast as floats.
            let mut counts = zeroed::<u32>(left.size * right.size)?;
            places.for_each(|at| counts[at] += 1);
            return collect(counts.into_iter().map(f64::from));
        }
        let mut table = zeroed::<f64>(left.size * right.size)?;
        places.enumerate().for_each(|(i, at)| table[at] += self.weights.map_or(1.0, |all| all[i]));
        Ok(table)
    }

    /// The sums of products of two columns' centred indicators, from their table of counts.
    fn centred(&self, table: &mut Array2<f64>, [left, right]: [&Column; 2]) {
        for (axis, column) in [(Axis(0), left), (Axis(1), right)] {
            for mut lane in table.slice_mut(s![1.., 1..]).lanes_mut(axis) {
                let total = lane.sum();
                lane.scaled_add(-total, &aview1(&self.means[column.expanded.clone()]));
            }
        }
    }

    /// The scatter matrix of the expanded columns.
    fn scatter(&self, cx: &Ctx) -> Result<Scatter> {
        let (rows, order) = self.shape();
        ensure_scatter(order)?;
        let (groups, out) = (self.groups(cx)?, Mutex::new(zeros::<f64>(order, order)?));
        let pairs = Vec::from_iter((0..groups.len()).flat_map(|g| (0..=g).map(move |h| [g, h])));
        cx.begin("pairs of columns", pairs.len());
        cx.each(pairs.chunks(Split::new(pairs.len(), 16 * rows, 1).size), |pairs| {
            for [left, right] in pairs.iter().map(|pair| pair.map(|g| &groups[g])) {
                let joint = self.tabulate(left, right)?;
                for (a, down) in &left.members {
                    for (b, across) in right.members.iter().filter(|(b, _)| b.line <= a.line) {
                        let mut table = zeros(a.expanded.len() + 1, b.expanded.len() + 1)?;
                        for (counts, &i) in joint.chunks(right.size).zip(down) {
                            let row = table.row_mut(i).into_slice().expect("row-major");
                            counts.iter().zip(across).for_each(|(count, &j)| row[j] += count);
                        }
                        self.centred(&mut table, [a, b]);
                        let place = s![a.expanded.clone(), b.expanded.clone()];
                        let mut out = out.lock().expect("no task panics");
                        out.slice_mut(place).assign(&table.slice(s![1.., 1..]));
                    }
                }
                cx.advance(1)?;
            }
            Ok(())
        })?;
        let mut out = out.into_inner().expect("no task panics");
        if self.numbers.nrows() > 0 {
            let among = self.numeric().moments(cx, Detail::FULL)?.take_covariance(cx, 0.0)?;
            let total = total_weights(self.weights, rows).0;
            let with = self.sums(cx, self.numbers.view(), self.weights, false)?;
            for a in self.of_kind(false) {
                let mut line = with.row(a.line).to_owned();
                for b in self.of_kind(false) {
                    line[b.expanded.start] = among[[a.line, b.line]] * total;
                }
                out.row_mut(a.expanded.start).assign(&line);
                out.column_mut(a.expanded.start).assign(&line);
            }
        }
        // Each entry is a plain sum over the rows, whose rounding errors have unrelated signs.
        let summing = 0.5 * f64::EPSILON * (rows as f64).sqrt();
        Ok(Scatter::new(out, worst_rounding_error(Precision::Double) + summing))
    }
}

impl Blocks for Coded<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.codes.ncols(), self.means.len())
    }

    fn precision(&self) -> Precision {
        Precision::Double
    }

    fn each_block(&self, _: &Ctx, _: Visit) -> Result<()> {
        Err(Error::Invalid("the indicators of categories are never formed as rows".into()))
    }
}

impl Source for Coded<'_> {
    fn weights(&self) -> Option<&[f64]> {
        self.weights
    }

    fn storage(&self) -> Storage {
        Storage::Sparse { stored: self.codes.len() + self.numbers.len() }
    }

    fn moments(&self, cx: &Ctx, detail: Detail) -> Result<Moments> {
        let (rows, order) = self.shape();
        let (weight, pair_weight, rows) = total_weights(self.weights, rows);
        let (mean, squares) = (self.means.clone(), self.squares.clone());
        let (unit, mean_low) = (vec![1.0; order], vec![0.0; order]);
        let scatter = detail.full.then(|| self.scatter(cx)).transpose()?;
        Ok(Moments { weight, pair_weight, rows, unit, mean, mean_low, squares, scatter })
    }

    fn operator<'a>(
        &'a self,
        _: &Ctx,
        standardizer: &'a Standardizer,
        side: Side,
    ) -> Result<Box<dyn Operator + 'a>> {
        Ok(Box::new(Passes::new(self, standardizer, side)?))
    }
}
