//! Whitening: `z = W·(x − mean)` has uncorrelated columns of unit variance.
//!
//! With the axes `V` and deviations `D` of the standardized rows, `W` is `D⁻¹V` for PCA whitening and
//! `VᵀD⁻¹V` for ZCA. Wide ZCA keeps those factors, and never forms the product.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::pca::{Pca, PcaOptions};
use super::{Element, run_fit, run_map};
use crate::error::{Result, require};
use crate::kernels::{Floats, MatrixView, axpy, dot, product, with_floats};
use crate::maps::{LinearMap, LowRankGaussian, Standardizer, inverse_or_zero};
use crate::memory::{ensure, select, zeros};
use crate::parallel::{self, Ctx};
use crate::real::{ByPrecision, Precision, Real, largest, unit_for};
use crate::solvers::{make_diagonal_positive, triangular_factor_of};
use crate::sources::{Blocks, Dense, Source, map_dense};
use crate::spectrum::{Count, svd};

/// Past this many columns, a truncated ZCA matrix counts as wide however many rows there are.
const MANY_COLUMNS: usize = 1024;
/// Float32 keeps all digits that matter of a column of `W` whose largest entry is in this range.
const SINGLE_RANGE: std::ops::Range<f64> = 1e-30..1e30;
/// What rounding leaves of a dependent column of the axes, in float32 and in float64.
const DEPENDENT: ByPrecision = ByPrecision { single: 1e-4, double: 1e-8 };

/// Which of the whitening matrices to use (Kessy, Lewin and Strimmer, 2018).
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub enum Whitening {
    /// `C^(−1/2)`, which stays closest to the data.
    #[default]
    Zca,
    /// Principal scores of unit variance.
    Pca,
    /// The upper triangular factor of the precision matrix.
    Cholesky,
    /// ZCA of the standardised data.
    ZcaCor,
    /// PCA whitening of the standardised data.
    PcaCor,
}

impl Whitening {
    /// Whether the result stays on the principal axes.
    pub(crate) fn is_principal(self) -> bool {
        match self {
            Self::Pca | Self::PcaCor => true,
            Self::Zca | Self::ZcaCor | Self::Cholesky => false,
        }
    }
}

/// The options of [`Whitener::fit_with`].
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub struct WhitenerOptions {
    /// Which whitening matrix.
    pub method: Whitening,
    /// Whiten only these leading axes, and map the others to zero.
    pub count: Count,
    /// Added to every variance.
    pub ridge: f64,
}

/// A fitted map to uncorrelated columns of unit variance. Null directions map to zero.
#[derive(Debug, Clone)]
pub struct Whitener {
    pub(crate) pca: Pca,
    /// Along each axis, with the ridge; 0 for one that maps to zero.
    pub(crate) deviations: Vec<f64>,
    /// The same outside the span of the axes, where only the ridge has variance.
    pub(crate) outside: f64,
    /// `W` and its transposed inverse, unless this is wide ZCA.
    pub(crate) matrices: Option<[Array2<f64>; 2]>,
}

impl Whitener {
    pub(crate) fn solve(cx: &Ctx, source: &dyn Source, options: WhitenerOptions) -> Result<Self> {
        let (WhitenerOptions { method, count, ridge }, (rows, columns)) = (options, source.shape());
        require!((0.0..f64::INFINITY).contains(&ridge), "ridge must be at least 0, not {ridge}");
        let scale = match method {
            Whitening::Zca | Whitening::Pca => false,
            Whitening::ZcaCor | Whitening::PcaCor => true,
            Whitening::Cholesky => {
                let advice = "the methods 'zca' and 'pca' form no such matrix";
                ensure(80.0 * (columns as f64).powi(2), advice)?;
                // Without a ridge this factor follows the columns' units, so they can be taken out.
                ridge == 0.0 && count == Count::All
            }
        };
        let pca = Pca::solve(cx, source, &PcaOptions::of(count, scale))?;
        let with_ridge = |(along, &null): (&f64, &bool)| match null && ridge == 0.0 {
            true => 0.0,
            false => along.hypot(ridge.sqrt()),
        };
        let deviations: Vec<_> =
            pca.deviations.along.iter().zip(&pca.deviations.null).map(with_ridge).collect();
        let thin = deviations.len() < columns;
        let beyond = thin && count == Count::All && !method.is_principal();
        let fitted = Self {
            pca,
            deviations,
            outside: if beyond { ridge.sqrt() } else { 0.0 },
            matrices: None,
        };
        let [mut forward, mut backward] = match method {
            Whitening::Zca | Whitening::ZcaCor if thin && columns >= rows.min(MANY_COLUMNS + 1) => {
                return Ok(fitted);
            }
            Whitening::Zca | Whitening::ZcaCor => {
                [fitted.zca(cx, inverse_or_zero)?, fitted.zca(cx, |d| d)?]
            }
            Whitening::Pca | Whitening::PcaCor => {
                let column = ArrayView1::from(&fitted.deviations).insert_axis(Axis(1));
                let axes = || fitted.pca.axes.entries().to_array();
                [axes()? * column.mapv(inverse_or_zero), axes()? * column]
            }
            Whitening::Cholesky => fitted.triangles(cx)?,
        };
        if let Some(scale) = fitted.pca.scale() {
            forward /= &scale;
            backward *= &scale;
        }
        Ok(Self { matrices: Some([forward, backward]), ..fitted })
    }

    /// The precision that the matrices can be kept in: the data's, unless they would leave its range.
    pub(crate) fn matrix_precision(&self) -> Precision {
        let held = |matrix: &Array2<f64>| {
            let tops = matrix.fold_axis(Axis(0), 0.0, |top: &f64, x| top.max(x.abs()));
            tops.iter().all(|top| *top == 0.0 || SINGLE_RANGE.contains(top))
        };
        let single =
            self.pca.precision == Precision::Single && self.matrices.iter().flatten().all(held);
        if single { Precision::Single } else { Precision::Double }
    }

    fn view(&self) -> WhiteningMap<'_> {
        let mean = self.pca.mean.clone();
        match &self.matrices {
            Some([forward, backward]) => WhiteningMap::Matrix {
                standardizer: Standardizer::fitted(mean, None),
                forward: forward.view().into(),
                backward: Some(backward.view().into()),
            },
            None => WhiteningMap::Factors(Factors {
                standardizer: Standardizer::fitted(mean, self.pca.scale.as_deref()),
                axes: self.pca.axes.entries(),
                deviations: self.deviations.clone(),
                outside: self.outside,
            }),
        }
    }

    /// `ridge` is added to every variance.
    pub fn fit<T: Element>(rows: ArrayView2<T>, method: Whitening, ridge: f64) -> Result<Self> {
        Self::fit_with(rows, WhitenerOptions { method, ridge, count: Count::All })
    }

    /// The same, perhaps for the leading axes alone.
    pub fn fit_with<T: Element>(rows: ArrayView2<T>, options: WhitenerOptions) -> Result<Self> {
        let fitted = run_fit(rows, |cx, rows| Self::solve(cx, rows, options))?;
        Ok(Self { pca: fitted.pca.published()?, ..fitted })
    }

    /// The PCA behind the whitening.
    pub fn pca(&self) -> &Pca {
        &self.pca
    }

    /// A copy of `W`, with a row per output.
    pub fn matrix(&self) -> Result<Array2<f64>> {
        parallel::run(f64::INFINITY, |cx| self.view().matrix(cx))
    }

    /// Whitens rows.
    pub fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        run_map(rows, self.view().size(), |cx, rows| self.view().transform(cx, rows))
    }

    /// Undoes [`Self::transform`], but for the directions that it maps to zero.
    pub fn inverse_transform<T: Element>(&self, white: ArrayView2<T>) -> Result<Array2<T>> {
        run_map(white, self.view().size(), |cx, white| self.view().inverse_transform(cx, white))
    }

    /// The symmetric matrix with `factor(deviation)` in each direction.
    fn zca(&self, cx: &Ctx, factor: fn(f64) -> f64) -> Result<Array2<f64>> {
        let along = self.deviations.iter().copied().map(factor).collect();
        LowRankGaussian::symmetric(
            cx,
            &self.pca.axes.entries().to_array()?,
            along,
            factor(self.outside),
        )
    }

    /// The columns of the ZCA matrix that do not depend on earlier ones.
    fn pivots(&self, cx: &Ctx) -> Result<Vec<usize>> {
        let (order, along) = (self.pca.mean[0].len(), &self.deviations);
        let used: Vec<_> = (0..along.len()).filter(|&i| along[i] > 0.0).collect();
        if used.len() == order || self.outside > 0.0 {
            return Ok((0..order).collect());
        }
        // The axes' columns depend on each other as the matrix's do, and on one scale.
        let axes = select(self.pca.axes.entries().to_array()?.view(), &used)?;
        let noise = DEPENDENT.at(self.pca.precision);
        let (mut pivots, mut basis) = (Vec::new(), Vec::<Vec<f64>>::new());
        for (j, column) in axes.columns().into_iter().enumerate() {
            let mut rest = column.to_vec();
            for earlier in basis.iter().chain(&basis) {
                let part = dot(&rest, earlier);
                axpy(&mut rest, -part, earlier);
            }
            let length = dot(&rest, &rest).sqrt();
            if length > noise {
                basis.push(rest.iter().map(|value| value / length).collect());
                pivots.push(j);
            }
            if pivots.len() == used.len() {
                break;
            }
            cx.check()?;
        }
        Ok(pivots)
    }

    /// One rotation `Qᵀ` makes the ZCA matrix `W` triangular, and turns `W⁺` into the transpose of
    /// the new inverse. A QR decomposition of the two side by side gives both. A column that is no
    /// pivot gets a row of zeros, since rounding alone would decide any other.
    fn triangles(&self, cx: &Ctx) -> Result<[Array2<f64>; 2]> {
        let (order, pivots) = (self.pca.mean[0].len(), self.pivots(cx)?);
        let mut places: Vec<_> = (0..order).collect();
        places.sort_by_key(|j| pivots.binary_search(j).is_err());
        let (mut both, mut units) = (zeros(order, 2 * order)?, [1.0; 2]);
        for (which, unit) in units.iter_mut().enumerate() {
            let matrix = self.zca(cx, [inverse_or_zero, |d| d][which])?;
            // It is positive semidefinite, so its largest entry is on the diagonal.
            *unit = unit_for(largest(matrix.diag()), Precision::Double);
            let mut half = both.slice_mut(s![.., which * order..(which + 1) * order]);
            for (to, from) in half.outer_iter_mut().zip(matrix.outer_iter()) {
                to.into_iter().zip(&places).for_each(|(to, &j)| *to = from[j] * *unit);
                cx.check()?;
            }
        }
        let mut factor = triangular_factor_of(cx, both.view().into())?;
        make_diagonal_positive(factor.view_mut());
        let (mut forward, mut backward) = (zeros(order, order)?, zeros(order, order)?);
        for (row, &i) in factor.outer_iter().zip(&pivots) {
            for (at, &j) in places.iter().enumerate() {
                forward[[i, j]] = if j < i { 0.0 } else { row[at] / units[0] };
                backward[[i, j]] = row[order + at] / units[1];
            }
            cx.check()?;
        }
        Ok([forward, backward])
    }
}

/// ZCA in two thin products.
pub(crate) struct Factors<'a> {
    pub standardizer: Standardizer,
    pub axes: MatrixView<'a>,
    /// As in [`Whitener`].
    pub deviations: Vec<f64>,
    pub outside: f64,
}

impl Factors<'_> {
    /// Standardizes by `from`, multiplies each direction by `factor(deviation)`, and undoes `to`.
    fn apply(
        &self,
        cx: &Ctx,
        rows: &dyn Blocks,
        [from, to]: [&Standardizer; 2],
        factor: fn(f64) -> f64,
    ) -> Result<Floats> {
        let outside = factor(self.outside);
        let factors: Vec<_> =
            self.deviations.iter().map(|&along| factor(along) - outside).collect();
        map_dense(cx, rows, |entries| {
            let scores = LinearMap::new(from, self.axes)
                .times(&factors)
                .forward(cx, &Dense::from(entries))?;
            let mut result =
                LinearMap::new(to, self.axes).backward(cx, &Dense::from(scores.entries()))?;
            let mut row = vec![0.0; entries.columns()];
            for i in (0..entries.rows()).filter(|_| outside != 0.0) {
                entries.read_run(i, &mut row);
                from.apply_to_row(&mut row);
                with_floats!(&mut result, result => {
                    for (out, (value, factor)) in result.row_mut(i).iter_mut().zip(row.iter().zip(&to.inverse_scale)) {
                        *out = Real::of(out.wide() + outside * value / factor);
                    }
                });
                cx.check()?;
            }
            Ok(result)
        })
    }
}

/// A whitener in use.
pub(crate) enum WhiteningMap<'a> {
    /// Without a `backward` matrix, the pseudo-inverse of `forward` undoes it.
    Matrix {
        standardizer: Standardizer,
        forward: MatrixView<'a>,
        backward: Option<MatrixView<'a>>,
    },
    Factors(Factors<'a>),
}

impl WhiteningMap<'_> {
    /// The multiply-adds for one row.
    pub fn size(&self) -> usize {
        match self {
            Self::Matrix { forward, .. } => forward.rows() * forward.columns(),
            Self::Factors(Factors { axes, .. }) => 2 * axes.rows() * axes.columns(),
        }
    }

    pub fn matrix(&self, cx: &Ctx) -> Result<Array2<f64>> {
        match self {
            Self::Matrix { forward, .. } => forward.to_array(),
            Self::Factors(Factors { standardizer, axes, deviations, outside }) => {
                let along = deviations.iter().copied().map(inverse_or_zero).collect();
                let matrix = LowRankGaussian::symmetric(
                    cx,
                    &axes.to_array()?,
                    along,
                    inverse_or_zero(*outside),
                )?;
                Ok(matrix * ArrayView1::from(&standardizer.inverse_scale))
            }
        }
    }

    pub fn transform(&self, cx: &Ctx, rows: &dyn Blocks) -> Result<Floats> {
        match self {
            Self::Matrix { standardizer, forward, .. } => {
                LinearMap::new(standardizer, *forward).forward(cx, rows)
            }
            Self::Factors(zca) => {
                let plain = Standardizer::identity(zca.axes.columns());
                zca.apply(cx, rows, [&zca.standardizer, &plain], inverse_or_zero)
            }
        }
    }

    pub fn inverse_transform(&self, cx: &Ctx, white: &dyn Blocks) -> Result<Floats> {
        match self {
            Self::Matrix { standardizer, backward: Some(backward), .. } => {
                LinearMap::new(standardizer, *backward).backward(cx, white)
            }
            Self::Matrix { standardizer, forward, backward: None } => {
                // Rank is judged without the columns' units.
                let matrix = forward.to_array()?;
                let units = matrix.map_axis(Axis(0), |column| {
                    if largest(column) > 0.0 {
                        unit_for(largest(column), Precision::Double)
                    } else {
                        0.0
                    }
                });
                let matrix = Floats::from(matrix * &units).into_precision(forward.precision())?;
                let found = svd(&cx.silent(), &Dense::from(matrix.entries()), Count::All)?;
                let inverse = |(&value, null): (&f64, bool)| if null { 0.0 } else { value.recip() };
                let inverses =
                    Array1::from_iter(found.values.iter().zip(found.null()).map(inverse));
                let right = found.right.into_array::<f64>()? * inverses.insert_axis(Axis(1));
                let backward =
                    product(cx, found.left.into_array::<f64>()?.t(), right.view())? * units;
                LinearMap::new(standardizer, backward.view().into()).backward(cx, white)
            }
            Self::Factors(zca) => {
                let plain = Standardizer::identity(zca.axes.columns());
                zca.apply(cx, white, [&plain, &zca.standardizer], |deviation| deviation)
            }
        }
    }
}
