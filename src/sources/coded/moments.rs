//! The scatter matrix of a coded table, from the cross-tabulation of each pair of columns.

use std::sync::Mutex;

use ndarray::{Array2, Axis, aview1, s};

use super::products::CodedOperator;
use super::{Coded, CodedColumn};
use crate::error::{Error, Result};
use crate::kernels::{Scatter, axpy, worst_rounding_error};
use crate::memory::{zeroed, zeros};
use crate::moments::{Moments, Standardizer, total_weights};
use crate::parallel::{Ctx, Split};
use crate::real::Precision;
use crate::sources::{Blocks, Detail, Operator, Side, Source, Storage, Visit, ensure_scatter};

/// The most joint codes of a group of columns. The table of two groups then stays in the cache.
const JOINT_CODES: usize = 160;
/// Groups pay only where each entry of their table counts about this many rows.
const ROWS_PER_ENTRY: usize = 8;

/// The weight of the rows that have each value of `left·step + right`, which is under `size`.
pub(super) fn count_pairs(
    [left, right]: [&[u16]; 2],
    step: usize,
    size: usize,
    weights: Option<&[f64]>,
) -> Result<Vec<f64>> {
    let (mut table, mut counted) = (zeroed::<f64>(size)?, 0);
    if weights.is_none() && size <= 1 << 16 && left.len() <= u32::MAX as usize {
        // Eight places come from four loads and two products, ahead of the counts that they change.
        let (mut counts, words) = (zeroed::<u32>(size)?, bytemuck::cast::<[u16; 8], [u64; 2]>);
        for (&a, &b) in left.as_chunks::<8>().0.iter().zip(right.as_chunks::<8>().0) {
            for places in [0, 1].map(|half| words(a)[half] * step as u64 + words(b)[half]) {
                for shift in [0, 16, 32, 48] {
                    counts[(places >> shift) as u16 as usize] += 1;
                }
            }
        }
        table.iter_mut().zip(counts).for_each(|(to, count)| *to = count.into());
        counted = left.len() / 8 * 8;
    }
    for i in counted..left.len() {
        table[left[i] as usize * step + right[i] as usize] += weights.map_or(1.0, |all| all[i]);
    }
    Ok(table)
}

/// Columns with few categories share one code, so that one count serves several pairs of columns.
struct ColumnGroup<'a> {
    /// Each column, and its own code for each joint code.
    members: Vec<(&'a CodedColumn, Vec<usize>)>,
    size: usize,
    codes: Vec<u16>,
}

impl Coded<'_> {
    fn groups(&self, cx: &Ctx) -> Result<Vec<ColumnGroup<'_>>> {
        let rows = self.shape().0;
        let radix_of = |column: &CodedColumn| column.expanded.len() + usize::from(!column.complete);
        let (most, mut groups) = (JOINT_CODES.min((rows / ROWS_PER_ENTRY).isqrt()), Vec::new());
        for column in self.of_kind(true) {
            let radix = radix_of(column);
            if groups.last().is_none_or(|last: &ColumnGroup| last.size * radix > most) {
                groups.push(ColumnGroup { members: Vec::new(), size: 1, codes: Vec::new() });
            }
            let last = groups.last_mut().expect("just pushed");
            last.members.push((column, Vec::new()));
            last.size *= radix;
        }
        cx.each(&mut groups, |ColumnGroup { members, size, codes }| {
            *codes = zeroed(rows)?;
            let mut step = 1;
            for (column, own) in members {
                let (radix, least) = (radix_of(column), u16::from(column.complete));
                let pairs = codes.iter_mut().zip(self.codes_of(column));
                pairs.for_each(|(joint, code)| *joint += step as u16 * (code - least));
                *own = (0..*size).map(|joint| joint / step % radix + least as usize).collect();
                step *= radix;
            }
            Ok(())
        })?;
        Ok(groups)
    }

    /// The sums of products of two columns' centred indicators, from their table of counts.
    fn centred(&self, table: &mut Array2<f64>, [left, right]: [&CodedColumn; 2]) {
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
                let (codes, size) = ([&left.codes[..], &right.codes], left.size * right.size);
                let joint = count_pairs(codes, right.size, size, self.weights)?;
                for (a, down) in &left.members {
                    let mut half = zeroed::<f64>((a.expanded.len() + 1) * right.size)?;
                    for (counts, &i) in joint.chunks(right.size).zip(down) {
                        axpy(&mut half[i * right.size..][..right.size], 1.0, counts);
                    }
                    for (b, across) in right.members.iter().filter(|(b, _)| b.line <= a.line) {
                        let mut table = zeros(a.expanded.len() + 1, b.expanded.len() + 1)?;
                        for (counts, row) in half.chunks(right.size).zip(table.outer_iter_mut()) {
                            let row = row.into_slice().expect("row-major");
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
        Ok(Box::new(CodedOperator::new(self, standardizer, side)?))
    }
}
