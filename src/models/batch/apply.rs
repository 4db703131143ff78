//! Applies each data set's own fit to its rows.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};

use super::map::{Method, SetMap};
use super::model::PcaBatch;
use super::sets::DataSets;
use crate::error::{Error, Result, require};
use crate::kernels::MatrixView;
use crate::memory::{resize, zeros};
use crate::parallel::{Ctx, Split};
use crate::real::Real;

/// The most entries of picked rows that are gathered at once.
const GATHERED: usize = 1 << 14;
/// The position that marks padding. No table has such a row.
const PADDING: usize = usize::MAX;

/// Maps rows of `table`, a few at a time. Padding gets NaN.
fn apply_picked<T: Real>(
    cx: &Ctx,
    map: &mut SetMap,
    (table, positions): (MatrixView, &[usize]),
    gathered: &mut Vec<f64>,
    mut out: ArrayViewMut2<T>,
) -> Result<()> {
    let (columns, height) = (table.columns(), (GATHERED / table.columns()).max(64));
    for (rows, mut out) in positions.chunks(height).zip(out.axis_chunks_iter_mut(Axis(0), height)) {
        resize(gathered, rows.len() * columns, 0.0)?;
        for (&row, to) in rows.iter().zip(gathered.chunks_exact_mut(columns)) {
            if row == PADDING { to.copy_from_slice(map.mean()) } else { table.read_row(row, to, 1) }
        }
        let block = ArrayView2::from_shape((rows.len(), columns), gathered).expect("of that size");
        map.apply(cx, block.into(), out.view_mut())
            .map_err(|error| error.moved(|row| rows[row]))?;
        for (at, _) in rows.iter().enumerate().filter(|(_, row)| **row == PADDING) {
            out.row_mut(at).fill(T::nan());
        }
    }
    Ok(())
}

impl PcaBatch<'_> {
    /// About the multiply-adds of a method on these data sets. Fetching a fit costs as much as some rows.
    pub(crate) fn work(&self, sets: DataSets) -> f64 {
        let (count, columns) = self.shape().unwrap_or_default();
        (sets.rows as f64 + 4.0 * sets.count as f64) * (2 * (count + 4) * (columns + 4)) as f64
    }

    /// The results of all data sets, one after another. Data set `i` uses the fit `fits[i]`, or else
    /// fit `i`, and gets NaN if that fit failed.
    pub(crate) fn apply<T: Real>(
        &self,
        cx: &Ctx,
        sets: DataSets,
        fits: Option<&[usize]>,
        method: Method,
    ) -> Result<Array2<T>> {
        let (size, (inputs, outputs)) = (self.axes.len(), method.widths(self.shape()?)?);
        require!(
            fits.map_or(size, <[_]>::len) == sets.count,
            "X has {} data sets, but the batch has {size}.",
            sets.count
        );
        require!(
            fits.unwrap_or(&[]).iter().all(|&fit| fit < size),
            "groups_ has more labels than components_ has data sets."
        );
        require!(
            sets.columns == inputs,
            "X has {} columns, but {inputs} are expected",
            sets.columns
        );
        let mut out = zeros::<T>(sets.rows, outputs)?;
        let (mut parts, mut left) = (Vec::new(), out.view_mut());
        for range in Split::new(sets.count, self.work(sets) as usize / sets.count, 1).parts() {
            let (part, later) = left.split_at(Axis(0), range.clone().map(|i| sets.height(i)).sum());
            parts.push((range, part));
            left = later;
        }
        cx.each(parts, |(range, mut left)| {
            let (mut map, mut positions, mut gathered) =
                (SetMap::new(self, method)?, Vec::new(), Vec::new());
            for index in range {
                let (mut out, later) = left.split_at(Axis(0), sets.height(index));
                left = later;
                let named = |cause| match cause {
                    Error::Interrupted => cause,
                    _ => Error::Member { index, cause: Box::new(cause) },
                };
                if !map.load(cx, fits.map_or(index, |fits| fits[index])).map_err(named)? {
                    out.fill(T::nan());
                } else if let Some(table) = sets.table {
                    sets.positions(index, Some(PADDING), &mut positions)?;
                    apply_picked(cx, &mut map, (table, &positions), &mut gathered, out)
                        .map_err(named)?;
                } else {
                    map.apply(cx, (sets.get)(index), out).map_err(named)?;
                }
                cx.check()?;
            }
            Ok(())
        })?;
        Ok(out)
    }
}
