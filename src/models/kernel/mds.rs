//! Classical multidimensional scaling: kernel PCA whose kernel is minus half the squared distance.

use ndarray::{Array1, ArrayView1, ArrayView2, Axis, aview1};

use super::map::{EigenRequest, Eigenmap, KernelMap, training_scores};
use crate::error::{Error, Result, require};
use crate::kernels::{Floats, MatrixView, product};
use crate::maps::{LinearMap, Standardizer, inverse_or_zero};
use crate::memory::zeros;
use crate::models::eigen::read_symmetric_or;
use crate::models::projection::Projection;
use crate::models::traits::{Fit, Model, Scores};
use crate::parallel::{Ctx, steps};
use crate::real::{Precision, largest, unit_for};
use crate::sources::{Detail, Source, load, map_dense};
use crate::state::{Matrix, Mean, StandardDeviations, model, options};

/// A distance may be this far under 0, or a row this far from itself, as a fraction of the largest
/// distance. The root of a float32 sum of squares is off by up to a tenth of that.
const ROUNDING: f64 = 5e-3;
/// The most squared distances that `transform` holds at once.
const BLOCK_ENTRIES: usize = 1 << 20;

options! {
    /// The options of a [`ClassicalMds`].
    pub struct ClassicalMdsOptions {
        /// The number of dimensions; 2 by default.
        pub count: usize = 2,
        /// Each row holds its distances to the training rows. Otherwise the rows are points, and their
        /// distances are Euclidean.
        pub precomputed: bool = false,
    }
}

model! {
    /// A fitted classical multidimensional scaling, or principal coordinates analysis. A dimension
    /// whose eigenvalue is not positive has the eigenvalue 0, and coordinates of 0.
    pub struct ClassicalMds<'a> {
        /// The principal axes and the mean, where the rows were points.
        axes: Option<Matrix<'a>> = components_ [components, features] => Any;
        mean: Option<Mean> = mean_ + _mean + _mean_low [features] => Transform | Inverse;
        embedding: Matrix<'a> = embedding_ [rows, components] => Transform if |m| m.axes.is_none();
        roots: StandardDeviations = eigenvalues_ + _roots [components] => Transform if |m| m.axes.is_none();
        ratios: Vec<f64> = explained_variance_ratio_ [components];
        /// The root of each training row's mean squared distance, where the rows were distances.
        reaches: Option<Vec<f64>> = _reaches [rows] => Transform;
        precision: Precision = _single => Any;
        converged: bool;
    }
    notes {
        in_range: bool = |m| m.roots.0.iter().all(|&root| root == 0.0 || m.precision.holds(root * root));
    }
}

fn refuse_distance(entries: MatrixView, least: f64) -> Result<()> {
    let Some((row, column)) = entries.find(|value| !(least..=f64::MAX).contains(&value)) else {
        return Ok(());
    };
    Err(match entries.get(row, column) {
        value if value.is_finite() => Error::Negative { row, column, value },
        value => Error::NonFinite { row, column, value },
    })
}

/// The eigenpairs of distances, the root of their trace, and each row's root mean squared distance.
fn of_distances(
    cx: &Ctx,
    entries: MatrixView,
    wanted: EigenRequest,
) -> Result<(Eigenmap, f64, Vec<f64>)> {
    let (rows, columns) = (entries.rows(), entries.columns());
    require!(
        rows == columns,
        "A distance array must be 2-dimensional and square, but is {rows} by {columns}."
    );
    let (mut matrix, unit) =
        read_symmetric_or(cx, entries, "Array must be symmetric, as distances are, but")?;
    matrix.update(cx, |tile| {
        if tile.iter().fold(false, |any, &value| any | (value < -ROUNDING)) {
            refuse_distance(entries, -ROUNDING / unit)?;
        }
        tile.iter_mut().for_each(|value| *value = -0.5 * value.powi(2));
        Ok(())
    })?;
    if let Some(row) = (0..rows).find(|&i| entries.get(i, i).abs() * unit > ROUNDING) {
        return Err(Error::Invalid(format!(
            "A row's distance from itself must be 0, but row {row} has {}. If the matrix holds \
             similarities, convert them to distances, or use KernelPCA(kernel='precomputed').",
            entries.get(row, row)
        )));
    }
    let mut found = Eigenmap::of_matrix(cx, (&matrix, 1.0), 0.0, entries.precision(), wanted)?;
    found.roots.iter_mut().for_each(|root| *root /= unit);
    let squares = matrix.times(cx, (zeros::<f64>(1, rows)? - 2.0 / rows as f64).view())?;
    let reaches = squares.iter().map(|square| square.sqrt() / unit).collect();
    let total = found.total.max(0.0).sqrt() / unit;
    Ok((found, total, reaches))
}

impl Fit for ClassicalMds<'static> {
    type Options = ClassicalMdsOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &ClassicalMdsOptions) -> Result<Self> {
        let (count, precision) = (Some(options.count), source.precision());
        let wanted = EigenRequest { count, direct: false, to_rounding: false, precision };
        let (found, total, reaches) = if options.precomputed {
            let (found, total, reaches) = of_distances(cx, load(cx, source)?.entries(), wanted)?;
            (found, total, Some(reaches))
        } else {
            let found = Eigenmap::fit_linear(cx, source, wanted)?;
            let moments = source.moments(cx, Detail::COLUMNS)?;
            let columns = moments.squares.iter().zip(&moments.unit);
            (found, columns.fold(0.0, |all, (sum, unit)| (sum.sqrt() / unit).hypot(all)), None)
        };
        let (axes, mean) = match found.map {
            KernelMap::Primal { mean, axes } => (Some(axes.into()), Some(mean)),
            KernelMap::Dual { .. } => (None, None),
        };
        Ok(Self {
            embedding: training_scores(found.vectors.view().into(), &found.roots)?.into(),
            ratios: found
                .roots
                .iter()
                .map(|root| (root * inverse_or_zero(total)).powi(2))
                .collect(),
            roots: StandardDeviations(found.roots),
            converged: found.converged,
            axes,
            mean,
            reaches,
            precision,
        })
    }

    fn converged(&self) -> bool {
        self.converged
    }
}

impl Model for ClassicalMds<'_> {
    fn size(&self) -> usize {
        self.axes.as_ref().unwrap_or(&self.embedding).size()
    }
}

impl Scores for ClassicalMds<'_> {
    fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        match (&self.reaches, &self.axes) {
            (Some(reaches), None) => map_dense(cx, rows, |rows| self.place(cx, rows, reaches)),
            _ => self.with_map(|map| map.forward(cx, rows)),
        }
    }

    fn rows_of(&self, cx: &Ctx, scores: &dyn Source) -> Result<Floats> {
        self.with_map(|map| map.backward(cx, scores))
    }

    fn affine(&self, _: &Ctx) -> Result<Projection> {
        self.with_map(Projection::of)
    }
}

impl ClassicalMds<'_> {
    fn with_map<R>(&self, job: impl FnOnce(LinearMap) -> Result<R>) -> Result<R> {
        let (Some(axes), Some(mean)) = (&self.axes, &self.mean) else {
            return Err(Error::Invalid("Only the Euclidean metric has an affine map.".into()));
        };
        job(LinearMap::new(&Standardizer::fitted(mean.clone(), None), axes.entries()))
    }

    /// The coordinates of rows of distances to the training rows (Gower's formula).
    fn place(&self, cx: &Ctx, distances: MatrixView, reaches: &[f64]) -> Result<Floats> {
        let (rows, columns, own) = (distances.rows(), distances.columns(), reaches.len());
        require!(columns == own && own > 0, "X has {columns} distances in a row, and needs {own}");
        let unit = unit_for(largest(reaches), Precision::Double);
        refuse_distance(distances, -4.0 * ROUNDING / unit)?;
        let factor = |root: &f64| -0.5 * inverse_or_zero(root * unit).powi(2);
        let mut weights = self.embedding.entries().to_array()? * unit;
        weights -= &(weights.sum_axis(Axis(0)) / own as f64);
        weights *= &Array1::from_iter(self.roots.0.iter().map(factor));
        let (means, mut out) = ((&aview1(reaches) * unit).pow2(), zeros(rows, weights.ncols())?);
        let height = BLOCK_ENTRIES.div_ceil(own);
        for (part, mut out) in steps(0..rows, height).zip(out.axis_chunks_iter_mut(Axis(0), height))
        {
            let squares = distances.row_range(part).to_array()?.mapv_into(|d| (d * unit).powi(2));
            out.assign(&(product(cx, (squares - &means).view(), weights.view())? / unit));
        }
        match out.iter().all(|value: &f64| value.is_finite()) {
            true => Floats::from(out).into_precision(distances.precision()),
            false => Err(Error::Overflow),
        }
    }

    /// The coordinates of the training rows.
    pub fn embedding(&self) -> ArrayView2<'_, f64> {
        self.embedding.view()
    }

    /// The leading eigenvalues of the doubly centred matrix.
    pub fn eigenvalues(&self) -> Array1<f64> {
        aview1(&self.roots.0).pow2()
    }

    /// Each eigenvalue over the trace, which is the sum of all of them, the negative ones included.
    pub fn explained_variance_ratio(&self) -> ArrayView1<'_, f64> {
        aview1(&self.ratios)
    }
}
