//! What every model of two tables holds, and its maps between rows, scores and predictions.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::table::Table;
use crate::error::{Error, Result};
use crate::kernels::{Floats, MatrixView, Update, product, product_into};
use crate::maps::{LinearMap, Ranged, Standardizer, inverse_or_zero};
use crate::memory::zeros;
use crate::models::Element;
use crate::models::projection::Projection;
use crate::models::traits::{Model, Monitor, Scores, Statistic};
use crate::parallel::{Ctx, steps};
use crate::real::{Precision, largest};
use crate::sources::{Source, map_dense, refuse_non_finite};
use crate::state::{Matrix, Mean, Scale, StandardDeviations, model};

/// Coefficients are stored while they are no more than this many, or than the entries of the tables.
const STORED_COEFFICIENTS: usize = 1 << 20;
/// The entries that are standardized at once for a statistic.
const PANEL_ENTRIES: usize = 1 << 18;

/// One table's components that are not null, in rows.
pub struct Directions {
    pub weights: Array2<f64>,
    /// The rotations and the loadings, unless the weights are both.
    pub maps: Option<[Array2<f64>; 2]>,
    pub ratios: Array1<f64>,
}

/// `rows`, with zeros for the null components.
fn padded(rows: Array2<f64>, count: usize) -> Result<Matrix<'static>> {
    if !rows.iter().all(|value| value.is_finite()) {
        return Err(Error::Overflow);
    }
    let mut all = zeros::<f64>(count, rows.ncols())?;
    all.slice_mut(s![..rows.nrows(), ..]).assign(&rows);
    Ok(all.into())
}

fn then_zeros(values: Array1<f64>, count: usize) -> Vec<f64> {
    values.into_iter().chain(std::iter::repeat(0.0)).take(count).collect()
}

/// Declares one table's half of a model, under the names of that table's attributes.
macro_rules! half {
    ($(#[$doc:meta])* $Half:ident [$columns:ident]: $rotations:ident, $loadings:ident, $weights:ident,
     $mean:ident + $high:ident + $low:ident, $scale:ident, $ratios:ident) => {
        model! {
            $(#[$doc])*
            pub struct $Half<'a> {
                rotations: Option<Matrix<'a>> = $rotations [$columns, components].transposed => Transform | Monitor;
                loadings: Option<Matrix<'a>> = $loadings [$columns, components].transposed => Inverse | Monitor;
                weights: Matrix<'a> = $weights [$columns, components].transposed
                    => Monitor => Transform | Inverse if |m| m.rotations.is_none() && m.loadings.is_none();
                mean: Mean = $mean + $high + $low [$columns] => Any;
                scale: Scale = $scale [$columns] => Any;
                ratios: Array1<f64> = $ratios [components];
            }
        }

        impl $Half<'_> {
            fn new(table: &Table, own: Directions, count: usize, scale: bool) -> Result<Self> {
                let [rotations, loadings] = own.maps.map_or([None, None], |maps| maps.map(Some));
                let full = |rows: Option<_>| rows.map(|rows| padded(rows, count)).transpose();
                Ok(Self {
                    rotations: full(rotations)?,
                    loadings: full(loadings)?,
                    weights: padded(own.weights, count)?,
                    mean: table.data.moments.mean_terms(),
                    scale: Scale(Some(if scale { table.data.scales() } else { vec![1.0; table.width()] })),
                    ratios: then_zeros(own.ratios, count).into(),
                })
            }

            fn standardizer(&self) -> Standardizer {
                Standardizer::fitted(self.mean.clone(), self.scale.as_deref())
            }

            fn with_map<R>(&self, matrix: &Option<Matrix>, job: impl FnOnce(LinearMap) -> R) -> R {
                let matrix = matrix.as_ref().map_or(self.weights.entries(), Matrix::entries);
                job(LinearMap::new(&self.standardizer(), matrix))
            }

            /// The weights, with a row for each component.
            pub fn weights(&self) -> ArrayView2<'_, f64> {
                self.weights.view()
            }

            /// The map from standardized rows to scores, with a row for each component.
            pub fn rotations(&self) -> ArrayView2<'_, f64> {
                self.rotations.as_ref().map_or(self.weights(), Matrix::view)
            }

            /// The map from scores to standardized rows, with a row for each component.
            pub fn loadings(&self) -> ArrayView2<'_, f64> {
                self.loadings.as_ref().map_or(self.weights(), Matrix::view)
            }

            /// Each column's mean.
            pub fn mean(&self) -> ArrayView1<'_, f64> {
                ArrayView1::from(&self.mean[0])
            }

            /// The fraction of the standardized table's variance that each component explains.
            pub fn explained_variance_ratio(&self) -> ArrayView1<'_, f64> {
                self.ratios.view()
            }
        }

        impl Model for $Half<'_> {
            fn size(&self) -> usize {
                self.rotations.as_ref().or(self.loadings.as_ref()).map_or(self.weights.size(), Matrix::size)
            }
        }

        impl Scores for $Half<'_> {
            fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
                self.with_map(&self.rotations, |map| map.forward(cx, rows))
            }

            fn rows_of(&self, cx: &Ctx, scores: &dyn Source) -> Result<Floats> {
                self.with_map(&self.loadings, |map| map.backward(cx, scores))
            }

            fn affine(&self, _: &Ctx) -> Result<Projection> {
                self.with_map(&self.rotations, Projection::of)
            }
        }
    };
}

half! {
    /// The half of a model that belongs to the first table.
    Predictors [features]: x_rotations_, x_loadings_, x_weights_,
    mean_ + _mean + _mean_low, scale_, x_variance_ratio_
}

half! {
    /// The half of a model that belongs to the second table.
    Targets [targets]: y_rotations_, y_loadings_, y_weights_,
    y_mean_ + _y_mean + _y_mean_low, y_scale_, y_variance_ratio_
}

model! {
    /// What all models of two tables have. Its scores and statistics are those of the first table.
    pub struct Paired<'a> {
        x: Predictors<'a> = => Any;
        y: Targets<'a> = ;
        deviations: StandardDeviations = x_variance_ + _deviations [components] => Monitor;
        coefficients: Option<Array2<f64>> = coef_ [targets, features];
        intercept: Option<Vec<f64>> = intercept_ [targets];
        rank: usize = rank_;
        rows: usize = n_samples_;
        single_targets: bool = _single_targets;
        constant_targets: Vec<usize>;
    }
    derived { n_components_: usize = |m| m.x.weights.rows(); }
    notes { constant_targets: Vec<usize> = |m| m.constant_targets.clone(); }
}

impl Paired<'static> {
    /// `lengths` are those of the first table's score vectors.
    pub(super) fn new(
        cx: &Ctx,
        ((x, left), (y, right)): ((&Table, Directions), (&Table, Directions)),
        lengths: Array1<f64>,
        count: usize,
        scale: bool,
    ) -> Result<Self> {
        let (rows, rank) = (x.data.moments.rows, lengths.len());
        let mut model = Self {
            x: Predictors::new(x, left, count, scale)?,
            y: Targets::new(y, right, count, scale)?,
            deviations: StandardDeviations(then_zeros(lengths / x.data.divisor.sqrt(), count)),
            single_targets: y.data.precision == Precision::Single,
            constant_targets: (0..y.width()).filter(|&j| y.squares[j] == 0.0).collect(),
            rank,
            rows,
            ..Self::default()
        };
        if model.x.rotations.is_some() {
            let room = STORED_COEFFICIENTS.max(rows * (x.width() + y.width()));
            model.coefficients =
                (x.width() * y.width() <= room).then(|| model.slopes(cx)).transpose()?;
            model.intercept = Some(model.y.mean[0].clone());
        }
        Ok(model)
    }
}

impl Paired<'_> {
    fn slopes(&self, cx: &Ctx) -> Result<Array2<f64>> {
        let [x, y] = [&self.x.scale, &self.y.scale]
            .map(|own| ArrayView1::from(own.as_deref().expect("fitted")));
        let slopes = product(cx, (&self.y.loadings() * &y).t(), (&self.x.rotations() / &x).view())?;
        if slopes.iter().all(|slope| slope.is_finite()) { Ok(slopes) } else { Err(Error::Overflow) }
    }

    /// The weights, loadings and scores of the first table.
    pub fn x(&self) -> &Predictors<'_> {
        &self.x
    }

    /// The weights, loadings and scores of the second table.
    pub fn y(&self) -> &Targets<'_> {
        &self.y
    }

    /// The number of components that are not null. The null ones come last, and are zeros.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The slope of each target on each centred column, with a row for each target.
    pub fn coefficients(&self) -> Result<Array2<f64>> {
        crate::parallel::run(f64::INFINITY, |cx| self.slopes(cx))
    }

    /// The targets that the scores of these rows stand for.
    pub fn predict<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        self.y.inverse_transform(self.x.transform(rows)?.view())
    }

    /// Each entry's part of its row's statistic, or each row's `summed` parts. The parts of T² are
    /// the squares of the whitened scores, rotated back onto the columns by the weights.
    fn parts(&self, cx: &Ctx, rows: &dyn Source, which: Statistic, summed: bool) -> Result<Ranged> {
        let (x, deviations, t2) = (&self.x, &self.deviations.0, which == Statistic::T2);
        let unit = Some(largest(deviations)).filter(|&size| size > 0.0).unwrap_or(1.0);
        let array = |own: &Option<Matrix>| {
            own.as_ref().map_or(x.weights.entries(), Matrix::entries).to_array()
        };
        let (rotations, back) =
            (array(&x.rotations)?, array(if t2 { &None } else { &x.loadings })?);
        let whitening = Array1::from_iter(deviations.iter().map(|own| inverse_or_zero(own / unit)));
        let (standardizer, columns) = (x.standardizer().in_units_of(unit), rotations.ncols());
        let spans = !t2 && deviations.iter().filter(|&&own| own > 0.0).count() >= columns;
        let squares = map_dense(cx, rows, |entries: MatrixView| {
            let mut all = zeros::<f64>(entries.rows(), if summed { 1 } else { columns })?;
            for part in steps(0..entries.rows(), (PANEL_ENTRIES / columns.max(1)).max(1)) {
                let mut parts = standardizer.rows(cx, entries.row_range(part.clone()))?;
                let mut scores = product(cx, parts.view(), rotations.t())?;
                if t2 {
                    scores *= &whitening;
                    parts *= 0.0;
                }
                product_into(cx, parts.view_mut(), Update::Subtract, scores.view(), back.view())?;
                parts.mapv_inplace(|value| f64::from(!spans) * value * value);
                let parts =
                    if summed { parts.sum_axis(Axis(1)).insert_axis(Axis(1)) } else { parts };
                all.slice_mut(s![part, ..]).assign(&parts);
            }
            if !all.iter().all(|value| value.is_finite()) {
                refuse_non_finite(cx, entries, |value| !value.is_finite())?;
                return Err(Error::Overflow);
            }
            Ok(all.into())
        })?;
        Ranged::squares(squares.into_array()?, if t2 { 1.0 } else { unit }, rows.precision())
    }
}

impl Model for Paired<'_> {
    fn size(&self) -> usize {
        self.x.size()
    }
}

impl Scores for Paired<'_> {
    fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        self.x.scores_of(cx, rows)
    }

    fn rows_of(&self, cx: &Ctx, scores: &dyn Source) -> Result<Floats> {
        self.x.rows_of(cx, scores)
    }

    fn affine(&self, cx: &Ctx) -> Result<Projection> {
        self.x.affine(cx)
    }
}

impl Monitor for Paired<'_> {
    fn statistic_of(&self, cx: &Ctx, rows: &dyn Source, which: Statistic) -> Result<Ranged> {
        self.parts(cx, rows, which, true)
    }

    fn contributions_of(&self, cx: &Ctx, rows: &dyn Source, which: Statistic) -> Result<Ranged> {
        self.parts(cx, rows, which, false)
    }
}
