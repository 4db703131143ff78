//! Whitening: `z = W·(x − mean)` has uncorrelated columns of unit variance.
//!
//! With the axes `V` and standard deviations `D` of the standardized rows, `W` is `D⁻¹V` for PCA whitening and
//! `VᵀD⁻¹V` for ZCA. Wide ZCA keeps those factors, and never forms the product.

use ndarray::{Array1, Array2, ArrayView1, Axis, s};

use super::pca::{Pca, PcaOptions};
use super::projection::Projection;
use super::traits::{Fit, Model, Scores, work_with_square};
use crate::error::{Result, require};
use crate::kernels::{Floats, axpy, dot, product, with_floats};
use crate::maps::{LinearMap, LowRankGaussian, Standardizer, inverse_or_zero};
use crate::memory::{ensure, select, zeros};
use crate::order::ascending;
use crate::parallel::{self, Ctx};
use crate::real::{ByPrecision, Precision, Real, largest, unit_for};
use crate::solvers::{make_diagonal_positive, triangular_factor_of};
use crate::sources::{Blocks, Dense, Source, map_dense};
use crate::spectrum::{Count, svd};
use crate::state::{Matrix, Mean, Scale, as_fitted, choices, model, options};

/// Past this many columns, a truncated ZCA matrix counts as wide however many rows there are.
const MANY_COLUMNS: usize = 1024;
/// Float32 keeps all digits that matter of a column of `W` whose largest entry is in this range.
const SINGLE_RANGE: std::ops::Range<f64> = 1e-30..1e30;
/// What rounding leaves of a dependent column of the axes, in float32 and in float64.
const DEPENDENT: ByPrecision = ByPrecision { single: 1e-4, double: 1e-8 };

choices! {
    /// Which of the whitening matrices to use (Kessy, Lewin and Strimmer, 2018).
    pub enum Whitening {
        /// `C^(−1/2)`, which stays closest to the data.
        #[default]
        Zca = "zca",
        /// Principal scores of unit variance.
        Pca = "pca",
        /// The upper triangular factor of the precision matrix.
        Cholesky = "cholesky",
        /// ZCA of the standardised data.
        ZcaCor = "zca_cor",
        /// PCA whitening of the standardised data.
        PcaCor = "pca_cor",
    }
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

options! {
    /// The options of a [`Whitener`].
    pub struct WhitenerOptions {
        /// Which whitening matrix to use.
        pub method: Whitening = Whitening::Zca,
        /// Whiten only these leading axes, and map the others to zero.
        pub count: Count = Count::All,
        /// A number that is added to every variance.
        pub ridge: f64 = 0.0,
    }
}

model! {
    /// A fitted map to uncorrelated columns of unit variance. Null directions map to zero.
    pub struct Whitener<'a> {
        /// `W`. ZCA of wide data has none, and works through its axes.
        forward: Option<Matrix<'a>> = whitening_matrix_ [outputs, features].exact.assigned => Any;
        /// The transposed inverse of `W`, which applies while `W` has the `signatures`.
        backward: Option<Matrix<'a>> = _inverse => Inverse;
        signatures: Option<Vec<f64>> = _signatures => Inverse;
        axes: Matrix<'a> = components_ [components, features] => Any if Self::is_factored;
        mean: Mean = mean_ + _mean + _mean_low [features] => Any;
        scale: Scale = scale_ [features] => Any if Self::is_factored;
        /// The standard deviation along each axis, with the ridge; 0 for an axis that maps to zero.
        deviations: Vec<f64> = deviations_ [components].non_negative => Any if Self::is_factored;
        /// The standard deviation outside the span of the axes, where only the ridge has variance.
        outside: f64 = _outside => Any if Self::is_factored;
        /// Whether the result stays on the principal axes.
        principal: bool = _principal;
        rank: usize = rank_;
        precision: Precision = _single => Any;
        converged: bool;
    }
    derived { n_components_: usize = |m| m.axes.rows(); }
}

impl Fit for Whitener<'static> {
    type Options = WhitenerOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &WhitenerOptions) -> Result<Self> {
        let (&WhitenerOptions { method, count, ridge }, (rows, columns)) =
            (options, source.shape());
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
            rank: pca.rank(),
            axes: pca.axes,
            mean: pca.mean,
            scale: pca.scale,
            deviations,
            outside: if beyond { ridge.sqrt() } else { 0.0 },
            principal: method.is_principal(),
            precision: pca.precision,
            converged: pca.converged,
            ..Self::default()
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
                let axes = || fitted.axes.entries().to_array();
                [axes()? * column.mapv(inverse_or_zero), axes()? * column]
            }
            Whitening::Cholesky => fitted.triangles(cx)?,
        };
        if let Some(scale) = fitted.scale.as_ref().map(ArrayView1::from) {
            forward /= &scale;
            backward *= &scale;
        }
        // The matrices keep the data's precision, unless they would leave its range.
        let held = |matrix: &Array2<f64>| {
            let tops = matrix.fold_axis(Axis(0), 0.0, |top: &f64, x| top.max(x.abs()));
            tops.iter().all(|top| *top == 0.0 || SINGLE_RANGE.contains(top))
        };
        let widened = fitted.precision == Precision::Single && !(held(&forward) && held(&backward));
        let kept = if widened { Precision::Double } else { fitted.precision };
        let forward = Floats::from(forward).into_precision(kept)?;
        Ok(Self {
            signatures: Some(as_fitted::signatures(forward.entries())?),
            forward: Some(forward.into()),
            backward: Some(Floats::from(backward).into_precision(kept)?.into()),
            ..fitted
        })
    }

    fn work(shape: (usize, usize), options: &WhitenerOptions) -> f64 {
        work_with_square(shape, if options.method == Whitening::Cholesky { shape.1 } else { 0 })
    }

    fn converged(&self) -> bool {
        self.converged
    }
}

impl Whitener<'_> {
    /// The mean row.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.mean[0])
    }

    /// How many principal components can be told from rounding.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// A copy of `W`, with a row per output.
    pub fn matrix(&self) -> Result<Array2<f64>> {
        parallel::run(f64::INFINITY, |cx| self.matrix_of(cx))
    }

    pub(crate) fn matrix_of(&self, cx: &Ctx) -> Result<Array2<f64>> {
        match &self.forward {
            Some(forward) => forward.entries().to_array(),
            None => {
                Ok(self.zca(cx, inverse_or_zero)? * Array1::from(self.standardizer().inverse_scale))
            }
        }
    }

    fn is_factored(&self) -> bool {
        self.forward.is_none()
    }

    /// A stored `W` includes the columns' scales.
    fn standardizer(&self) -> Standardizer {
        Standardizer::fitted(
            self.mean.clone(),
            self.scale.as_deref().filter(|_| self.is_factored()),
        )
    }

    /// The symmetric matrix with `factor(standard deviation)` in each direction.
    fn zca(&self, cx: &Ctx, factor: fn(f64) -> f64) -> Result<Array2<f64>> {
        let along = self.deviations.iter().copied().map(factor).collect();
        LowRankGaussian::symmetric(
            cx,
            &self.axes.entries().to_array()?,
            along,
            factor(self.outside),
        )
    }

    /// The columns of the ZCA matrix that do not depend on earlier ones.
    fn pivots(&self, cx: &Ctx) -> Result<Vec<usize>> {
        let (order, along) = (self.mean[0].len(), &self.deviations);
        let used: Vec<_> = (0..along.len()).filter(|&i| along[i] > 0.0).collect();
        if used.len() == order || self.outside > 0.0 {
            return Ok((0..order).collect());
        }
        // The axes' columns depend on each other as the matrix's do, and on one scale.
        let axes = select(self.axes.entries().to_array()?.view(), &used)?;
        let noise = DEPENDENT.at(self.precision);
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
        let (order, pivots) = (self.mean[0].len(), self.pivots(cx)?);
        let places = ascending(order, &|j| f64::from(pivots.binary_search(&j).is_err()));
        let (mut both, mut units) = (zeros(order, 2 * order)?, [1.0; 2]);
        for (which, unit) in units.iter_mut().enumerate() {
            let matrix = self.zca(cx, [inverse_or_zero, |d| d][which])?;
            // The matrix is positive semidefinite, so its largest entry is on the diagonal.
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

    /// ZCA in two thin products. It standardizes by `from`, multiplies each direction by
    /// `factor(standard deviation)`, and undoes `to`.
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
            let scores = LinearMap::new(from, self.axes.entries())
                .times(&factors)
                .forward(cx, &Dense::from(entries))?;
            let mut result = LinearMap::new(to, self.axes.entries())
                .backward(cx, &Dense::from(scores.entries()))?;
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

/// The transposed pseudo-inverse of a matrix. Its rank is judged without the columns' units.
fn pseudo_inverse(cx: &Ctx, forward: &Matrix) -> Result<Array2<f64>> {
    let matrix = forward.entries().to_array()?;
    let unit = |top: f64| if top > 0.0 { unit_for(top, Precision::Double) } else { 0.0 };
    let units = matrix.map_axis(Axis(0), |column| unit(largest(column)));
    let matrix = Floats::from(matrix * &units).into_precision(forward.entries().precision())?;
    let found = svd(&cx.silent(), &Dense::from(matrix.entries()), Count::All)?;
    let inverse = |(&value, null): (&f64, bool)| if null { 0.0 } else { value.recip() };
    let inverses = Array1::from_iter(found.values.iter().zip(found.null()).map(inverse));
    let right = found.right.into_array::<f64>()? * inverses.insert_axis(Axis(1));
    Ok(product(cx, found.left.into_array::<f64>()?.t(), right.view())? * units)
}

impl Model for Whitener<'_> {
    fn size(&self) -> usize {
        self.forward.as_ref().map_or(2 * self.axes.size(), Matrix::size)
    }
}

impl Scores for Whitener<'_> {
    fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        let own = self.standardizer();
        match &self.forward {
            Some(forward) => LinearMap::new(&own, forward.entries()).forward(cx, rows),
            None => self.apply(
                cx,
                rows,
                [&own, &Standardizer::identity(own.columns())],
                inverse_or_zero,
            ),
        }
    }

    /// Directions that map to zero are not restored.
    fn rows_of(&self, cx: &Ctx, white: &dyn Source) -> Result<Floats> {
        let own = self.standardizer();
        let Some(forward) = &self.forward else {
            return self.apply(cx, white, [&Standardizer::identity(own.columns()), &own], |d| d);
        };
        let unedited = self.signatures == Some(as_fitted::signatures(forward.entries())?);
        match self
            .backward
            .as_ref()
            .filter(|backward| unedited && backward.rows() == forward.rows())
        {
            Some(backward) => LinearMap::new(&own, backward.entries()).backward(cx, white),
            None => {
                LinearMap::new(&own, pseudo_inverse(cx, forward)?.view().into()).backward(cx, white)
            }
        }
    }

    fn affine(&self, cx: &Ctx) -> Result<Projection> {
        let centring = Standardizer::fitted(self.mean.clone(), None);
        Projection::of(LinearMap::new(&centring, self.matrix_of(cx)?.view().into()))
    }
}
