//! How far a row is from a PCA: Hotelling's `T² = Σ t[i]²/λ[i]` within the components, and the squared
//! prediction error `SPE = ‖z − Vᵀt‖²` from them.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::{Pca, PcaOptions, Principal};
use crate::error::{Error, Result, require};
use crate::kernels::{Floats, MatrixView, Update, product, product_into};
use crate::maps::{LinearMap, Ranged};
use crate::models::{Element, only_column, run_map};
use crate::parallel::Ctx;
use crate::real::{ByPrecision, Precision, largest};
use crate::sources::{Source, map_dense, refuse_non_finite};
use crate::spectrum::all_values;

/// Rounding leaves this share of the scores' deviation in the residual of a row that lies within the
/// components, in float32 and in float64.
const RESIDUAL_ROUNDING: ByPrecision = ByPrecision { single: 3e-6, double: 1e-10 };
/// Training rows give the model's moments to this share, even after a change of dtype.
const SAME_MOMENTS: f64 = 1e-3;
/// Storing rows in float32 moves a deviation by up to this share of the largest.
const STORED_DEVIATION: f64 = 1e-5;
/// And a mean by up to this share of itself.
const STORED_MEAN: f64 = 2e-7;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Statistic {
    T2,
    Spe,
}

impl Principal<'_> {
    /// The unit of residuals that keeps their squares in range.
    fn unit(&self) -> f64 {
        Some(largest(&self.deviations.along)).filter(|&size| size > 0.0).unwrap_or(1.0)
    }

    fn unit_of(&self, statistic: Statistic) -> f64 {
        match statistic {
            Statistic::T2 => 1.0,
            Statistic::Spe => self.unit(),
        }
    }

    /// Whether any direction lies outside the components. If none does, residuals are exactly 0.
    fn leaves_residual(&self) -> bool {
        self.axes.rows() < self.standardizer.known()
    }

    /// The factors that whiten scores that are in units of [`Self::unit`].
    fn whitening(&self) -> Vec<f64> {
        self.deviations.inverses().iter().map(|inverse| inverse * self.unit()).collect()
    }

    /// A column with each row's statistic, in float64. SPE is in units of the model's size.
    pub fn unscaled(&self, cx: &Ctx, rows: &dyn Source, statistic: Statistic) -> Result<Floats> {
        let (standardizer, factors) =
            (self.standardizer.in_units_of(self.unit()), self.whitening());
        let map = LinearMap::new(&standardizer, self.axes);
        let distances = |entries: MatrixView| {
            let values = match statistic {
                Statistic::T2 => map.times(&factors).squared_lengths(cx, entries, false)?,
                Statistic::Spe => {
                    map.lengths_and_residuals(cx, entries)?.1 * f64::from(self.leaves_residual())
                }
            };
            Ok(values.insert_axis(Axis(1)).into())
        };
        self.completed(cx, rows, |rows| map_dense(cx, rows, distances))
    }

    /// The same in the rows' units and precision.
    pub fn statistic(&self, cx: &Ctx, rows: &dyn Source, statistic: Statistic) -> Result<Ranged> {
        let squares = self.unscaled(cx, rows, statistic)?.into_array()?;
        Ranged::squares(squares, self.unit_of(statistic), rows.precision())
    }

    /// Its root, which stays in range where the square does not.
    pub fn distances(&self, cx: &Ctx, rows: &dyn Source, statistic: Statistic) -> Result<Floats> {
        let squares = self.unscaled(cx, rows, statistic)?.into_array::<f64>()?;
        Floats::from(squares.mapv_into(|square| square.sqrt() * self.unit_of(statistic)))
            .into_precision(rows.precision())
    }

    /// Each entry's part in its row's statistic: its squared residual, or the square of the whitened
    /// scores, turned back onto the columns.
    pub fn contributions(
        &self,
        cx: &Ctx,
        rows: &dyn Source,
        statistic: Statistic,
    ) -> Result<Ranged> {
        let (standardizer, axes) =
            (self.standardizer.in_units_of(self.unit()), self.axes.to_array()?);
        let parts = |entries: MatrixView| {
            let mut parts = standardizer.rows(cx, entries)?;
            let mut scores = product(cx, parts.view(), axes.t())?;
            let store = match statistic {
                Statistic::T2 => {
                    scores *= &ArrayView1::from(&self.whitening());
                    parts *= 0.0;
                    Update::Add
                }
                Statistic::Spe => Update::Subtract,
            };
            product_into(cx, parts.view_mut(), store, scores.view(), axes.view())?;
            let counts = f64::from(statistic == Statistic::T2 || self.leaves_residual());
            parts.mapv_inplace(|part| counts * part * part);
            if parts.iter().any(|part| !part.is_finite()) {
                refuse_non_finite(cx, entries, |value| !value.is_finite())?;
                return Err(Error::Overflow);
            }
            Ok(parts.into())
        };
        let squares = self.completed(cx, rows, |rows| map_dense(cx, rows, parts))?.into_array()?;
        Ranged::squares(squares, self.unit_of(statistic), rows.precision())
    }

    /// A limit in the rows' units, from one in those of [`Self::unscaled`]. It is raised to more than
    /// rounding leaves of a row that lies within the components.
    pub fn spe_limit(&self, unscaled: f64) -> Result<Ranged> {
        let spread =
            self.deviations.along.iter().fold(0.0, |sum, along| (along / self.unit()).hypot(sum));
        let rounding = RESIDUAL_ROUNDING.at(self.precision) * spread;
        let floor = if self.leaves_residual() { rounding * rounding } else { 0.0 };
        Ranged::squares(
            Array2::from_elem((1, 1), unscaled.max(floor)),
            self.unit(),
            Precision::Double,
        )
    }

    /// The variances of the training rows beyond the components, in the units of [`Self::unscaled`].
    /// Other rows are refused. An `inexact` fit finds too little variance along its axes, but knows
    /// the total.
    pub fn residual_variances(
        &self,
        cx: &Ctx,
        training: &dyn Source,
        options: &PcaOptions,
        (rows, inexact): (usize, bool),
    ) -> Result<Vec<f64>> {
        const ADVICE: &str = "For new rows that are known to be normal, use method='empirical'.";
        let request = options.request();
        let (data, values) =
            options.prepared(cx, training, |training, _| all_values(cx, training, &request))?;
        require!(
            data.moments.rows == rows,
            "method='theory' needs the {rows} training rows, but X has other rows. {ADVICE}"
        );
        let (own, size) = (&self.standardizer, self.unit());
        require!(own.columns() == data.moments.columns(), "X has other columns than the model");
        let theirs: Vec<_> =
            values.iter().map(|value| (value / data.divisor).sqrt() / data.unit / size).collect();
        let mut ours: Vec<_> = self.deviations.along.iter().map(|along| along / size).collect();
        ours.sort_by(|a, b| b.total_cmp(a));
        let ([mean, mean_low], scales) = (data.moments.mean_terms(), data.scales());
        let moved = |j: usize| {
            let shift = (mean[j] - own.mean[j]) + (mean_low[j] - own.mean_low[j]);
            (shift.abs() - STORED_MEAN * own.mean[j].abs()) * own.inverse_scale[j]
                > SAME_MOMENTS * size
        };
        let rescaled = |j: usize| {
            own.inverse_scale[j] != 0.0
                && (scales[j] * own.inverse_scale[j] - 1.0).abs() > SAME_MOMENTS
        };
        let differs = |(ours, theirs): (&f64, &f64)| {
            let slack = SAME_MOMENTS * ours + STORED_DEVIATION;
            ours - theirs > slack || (!inexact && theirs - ours > slack)
        };
        let total = theirs.iter().map(|deviation| deviation * deviation).sum::<f64>();
        let total_ratio = total * (size / self.deviations.total).powi(2);
        for (what, differs) in [
            ("mean differs", (0..own.columns()).any(moved)),
            ("column deviations differ", request.scale && (0..own.columns()).any(rescaled)),
            ("leading variances differ", ours.iter().zip(&theirs).any(differs)),
            (
                "total variance differs",
                self.deviations.total > 0.0 && (total_ratio - 1.0).abs() > 3.0 * SAME_MOMENTS,
            ),
        ] {
            require!(
                !differs,
                "method='theory' needs the training rows, but X has other rows: its {what} from the \
                 model's. {ADVICE}"
            );
        }
        Ok(theirs.iter().skip(ours.len()).map(|deviation| deviation * deviation).collect())
    }
}

impl Pca {
    fn statistic<T: Element>(
        &self,
        rows: ArrayView2<T>,
        statistic: Statistic,
    ) -> Result<Array1<T>> {
        let size = 2 * self.components().len();
        run_map(rows, size, |cx, rows| Ok(self.view().statistic(cx, rows, statistic)?.values))
            .map(only_column)
    }

    fn contributions<T: Element>(
        &self,
        rows: ArrayView2<T>,
        statistic: Statistic,
    ) -> Result<Array2<T>> {
        let size = 2 * self.components().len();
        run_map(rows, size, |cx, rows| Ok(self.view().contributions(cx, rows, statistic)?.values))
    }

    /// Each row's sum of squared scores over their variances. Null components are left out.
    pub fn hotelling_t2<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array1<T>> {
        self.statistic(rows, Statistic::T2)
    }

    /// Each row's sum of squared residuals, in scaled units if the model scales.
    pub fn spe<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array1<T>> {
        self.statistic(rows, Statistic::Spe)
    }

    /// Each entry's part in [`Self::hotelling_t2`].
    pub fn t2_contributions<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        self.contributions(rows, Statistic::T2)
    }

    /// Each entry's part in [`Self::spe`].
    pub fn spe_contributions<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        self.contributions(rows, Statistic::Spe)
    }
}
