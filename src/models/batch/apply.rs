//! Applies each member's own fitted map to its rows.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};

use super::Members;
use crate::error::{Error, Result, require};
use crate::kernels::{MatrixView, dot};
use crate::memory::{resize, zeroed, zeros};
use crate::moments::Standardizer;
use crate::parallel::{Ctx, Split};
use crate::real::Real;
use crate::sources::project;

/// Above this many multiply-adds, a member is worth the blocked product's set-up.
const BLOCKED: usize = 1 << 14;
/// No table has this row.
const PADDING: usize = usize::MAX;

/// A batch in use: a row per member in each matrix.
#[derive(Clone, Copy)]
pub struct Maps<'a> {
    pub axes: &'a (dyn Fn(usize) -> MatrixView<'a> + Sync),
    /// The mean is the sum of the two terms. It is NaN for a member that failed.
    pub mean: ArrayView2<'a, f64>,
    pub mean_low: ArrayView2<'a, f64>,
    /// No columns unless the data is scaled.
    pub scale: ArrayView2<'a, f64>,
    /// Given where scores are whitened: the deviation along each axis, negated if it is null.
    pub whiten: Option<ArrayView2<'a, f64>>,
    pub inverse: bool,
}

/// One member's map, `x ↦ matrix·standardizer(x) + offset`, in buffers that serve member after member.
struct AffineMap {
    standardizer: Standardizer,
    matrix: Array2<f64>,
    offset: Vec<f64>,
    axes: Vec<f64>,
    row: Vec<f64>,
}

impl AffineMap {
    fn load(&mut self, maps: &Maps, model: usize) {
        let (axes, columns) = ((maps.axes)(model), maps.mean.ncols());
        for (i, axis) in self.axes.chunks_exact_mut(columns).enumerate() {
            axes.read_row(i, axis, 1);
        }
        let scale = |j: usize| maps.scale.get((model, j)).copied().unwrap_or(1.0);
        for (i, axis) in self.axes.chunks_exact(columns).enumerate() {
            let deviation = maps.whiten.map_or(1.0, |deviations| deviations[[model, i]]);
            let inverse = if deviation > 0.0 { deviation.recip() } else { 0.0 };
            for (j, element) in axis.iter().enumerate() {
                match maps.inverse {
                    true => self.matrix[[j, i]] = element * deviation.abs() * scale(j),
                    false => self.matrix[[i, j]] = element * inverse,
                }
            }
        }
        for j in 0..columns {
            if maps.inverse {
                self.offset[j] = maps.mean[[model, j]];
            } else {
                (self.standardizer.mean[j], self.standardizer.mean_low[j]) =
                    (maps.mean[[model, j]], maps.mean_low[[model, j]]);
                self.standardizer.inverse_scale[j] = scale(j).recip();
            }
        }
    }

    fn apply<T: Real>(
        &mut self,
        cx: &Ctx,
        entries: MatrixView,
        mut out: ArrayViewMut2<T>,
    ) -> Result<()> {
        if entries.rows() * self.matrix.len() <= BLOCKED && !self.matrix.is_empty() {
            let (matrix, mut finite) = (self.matrix.as_slice().expect("row-major"), true);
            let results =
                out.as_slice_mut().expect("row-major").chunks_exact_mut(self.offset.len());
            for (i, results) in results.enumerate() {
                entries.read_row(i, &mut self.row, 1);
                self.standardizer.apply_to_row(&mut self.row);
                for ((to, line), add) in
                    results.iter_mut().zip(matrix.chunks_exact(self.row.len())).zip(&self.offset)
                {
                    *to = T::of(dot(line, &self.row) + add);
                    finite &= to.is_finite();
                }
            }
            if finite {
                return Ok(());
            }
        }
        let results = project(
            cx,
            entries,
            &self.standardizer,
            self.matrix.view().into(),
            Some(&self.offset),
        )?;
        out.assign(&results.into_array::<T>()?);
        Ok(())
    }

    /// The same for rows of `table`, a few at a time. Padding gets NaN.
    fn apply_picked<T: Real>(
        &mut self,
        cx: &Ctx,
        (table, positions): (MatrixView, &[usize]),
        gathered: &mut Vec<f64>,
        mut out: ArrayViewMut2<T>,
    ) -> Result<()> {
        let (columns, height) = (table.columns(), (BLOCKED / table.columns()).max(64));
        for (rows, mut out) in
            positions.chunks(height).zip(out.axis_chunks_iter_mut(Axis(0), height))
        {
            resize(gathered, rows.len() * columns, 0.0)?;
            for (&row, to) in rows.iter().zip(gathered.chunks_exact_mut(columns)) {
                if row == PADDING {
                    to.copy_from_slice(&self.standardizer.mean)
                } else {
                    table.read_row(row, to, 1)
                }
            }
            let block =
                ArrayView2::from_shape((rows.len(), columns), gathered).expect("of that size");
            self.apply(cx, block.into(), out.view_mut())
                .map_err(|error| error.moved(|row| rows[row]))?;
            for (at, _) in rows.iter().enumerate().filter(|(_, row)| **row == PADDING) {
                out.row_mut(at).fill(T::nan());
            }
        }
        Ok(())
    }
}

/// The results of all members, one after another. Member `i` uses the map `models(i)`, and gets NaN
/// if that fit failed.
pub fn apply<T: Real>(
    cx: &Ctx,
    members: Members,
    maps: Maps,
    models: &(dyn Fn(usize) -> usize + Sync),
) -> Result<Array2<T>> {
    let (size, columns) = maps.mean.dim();
    require!(size > 0 && columns > 0, "the batch is empty");
    let count = (maps.axes)(0).rows();
    let consistent = maps.scale.nrows() == size
        && maps.mean_low.dim() == (size, columns)
        && maps
            .whiten
            .is_none_or(|deviations| deviations.nrows() == size && deviations.ncols() >= count)
        && (maps.axes)(0).columns() == columns
        && (0..members.count).all(|index| models(index) < size);
    require!(consistent, "the batch's arrays do not fit each other");
    let (inputs, outputs) = if maps.inverse { (count, columns) } else { (columns, count) };
    require!(
        members.columns == inputs,
        "X has {} columns, but {inputs} are expected",
        members.columns
    );
    require!(inputs > 0 && outputs > 0, "the batch has no components");
    let mut out = zeros::<T>(members.rows, outputs)?;
    let work = (members.rows / members.count.max(1) + 4) * (inputs + 2) * (outputs + 2) * 4;
    let (mut parts, mut left) = (Vec::new(), out.view_mut());
    for range in Split::new(members.count, work, 1).parts() {
        let (part, later) = left.split_at(Axis(0), range.clone().map(|i| members.height(i)).sum());
        parts.push((range, part));
        left = later;
    }
    cx.each(parts, |(range, mut left)| {
        let mut map = AffineMap {
            standardizer: Standardizer::identity(inputs),
            matrix: zeros(outputs, inputs)?,
            offset: vec![0.0; outputs],
            axes: zeroed(count * columns)?,
            row: vec![0.0; inputs],
        };
        let (mut positions, mut gathered) = (Vec::new(), Vec::new());
        for index in range {
            let (entries, model) = ((members.get)(index), models(index));
            let (mut out, later) = left.split_at(Axis(0), members.height(index));
            left = later;
            if maps.mean[[model, 0]].is_nan() {
                out.fill(T::nan());
                continue;
            }
            map.load(&maps, model);
            let applied = match members.table {
                None => map.apply(cx, entries, out),
                Some(table) => {
                    members.positions(index, Some(PADDING), &mut positions)?;
                    map.apply_picked(cx, (table, &positions), &mut gathered, out)
                }
            };
            applied.map_err(|cause| Error::Member { index, cause: cause.into() })?;
            cx.check()?;
        }
        Ok(())
    })?;
    Ok(out)
}
