//! A snapshot of a model's affine map from rows to scores, for serving.
//!
//! A model's attributes can be edited, so its `transform` reads them at every call. A projection
//! cannot be edited, so it converts and packs its matrix once.

use std::fmt;
use std::sync::{Arc, OnceLock};

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::{Element, run_map};
use crate::error::{Error, Result, require};
use crate::kernels::{Float, Floats, MatrixView, dot, vectorized, with_floats};
use crate::maps::{LinearMap, Standardizer};
use crate::memory::tabulate;
use crate::parallel::Ctx;
use crate::real::{Precision, Real};
use crate::sources::{Dense, PackedMap, Rows, Source, each_dense, fits_single, map_blocks};
use crate::state::model;

/// A sum of squares in this range has lost nothing to overflow or underflow.
const SAFE_SQUARES: std::ops::Range<f64> = 1e-25..1e25;

model! {
    /// The map `t = M·((x − mean)/scale)` of a fitted model, which no later edit of the model changes.
    pub struct Projection {
        /// `M`, with a row for each score. It includes the model's whitening.
        weights: Array2<f64> = _weights [components, features] => Any;
        /// The mean is the sum of these two terms.
        mean: Vec<f64> = _mean [features].finite => Any;
        mean_low: Vec<f64> = _mean_low [features].finite => Any;
        inverse_scale: Vec<f64> = _inverse_scale [features].finite => Any;
        /// A number that marks a missing value. A projection refuses it as it refuses NaN.
        marker: Option<f64> = _marker => Any;
        packed: Arc<PackedMaps>;
    }
}

/// The map for each precision of input, made at its first use. Float32 has none where the map would
/// leave its range.
#[derive(Default)]
pub(crate) struct PackedMaps {
    single: OnceLock<Option<PackedMap<f32>>>,
    double: OnceLock<PackedMap<f64>>,
    standardizer: OnceLock<Standardizer>,
    offset: OnceLock<Array1<f64>>,
}

impl fmt::Debug for PackedMaps {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("PackedMaps")
    }
}

/// The value in `slot`, which `make` supplies if it is empty. Threads that race each make one.
fn cached<T>(slot: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match slot.get() {
        Some(value) => Ok(value),
        None => make().map(|value| slot.get_or_init(|| value)),
    }
}

impl Projection {
    /// About the multiply-adds for one row.
    pub(crate) fn size(&self) -> usize {
        self.weights.len()
    }

    /// The projection that gives the scores of `map.forward`.
    pub(crate) fn of(map: LinearMap) -> Result<Self> {
        let Standardizer { unit, mean, mean_low, inverse_scale } = map.standardizer;
        require!(unit.len() == map.matrix.columns(), "the model's arrays do not fit each other");
        let (unit, weights) = (ArrayView1::from(unit), map.weighted_matrix()?);
        if !weights.iter().all(|weight| weight.is_finite()) {
            return Err(Error::Overflow);
        }
        let [mean, mean_low] =
            [mean, mean_low].map(|term| (&ArrayView1::from(term) / &unit).to_vec());
        let inverse_scale = (&unit * &ArrayView1::from(inverse_scale)).to_vec();
        Ok(Self { weights, mean, mean_low, inverse_scale, ..Self::default() })
    }

    /// The matrix, with a column for each score: `x·matrix + offset` gives the scores of `x`.
    pub fn matrix(&self) -> Result<Array2<f64>> {
        tabulate(self.weights.t().dim(), |(j, i)| self.weights[[i, j]] * self.inverse_scale[j])
    }

    /// The scores of a row of zeros.
    pub fn offset(&self) -> Array1<f64> {
        let scores = |term: &[f64]| {
            self.weights.dot(&(&ArrayView1::from(term) * &ArrayView1::from(&self.inverse_scale)))
        };
        -(scores(&self.mean) + scores(&self.mean_low))
    }

    /// The scores of rows. The mean is subtracted before the product, so a large one costs no digits.
    pub fn transform<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        run_map(rows, self.size(), |cx, rows| self.scores_of(cx, rows, false))
    }

    /// The scores of rows, each scaled to unit length. Scores that are all zero stay zero.
    pub fn transform_normalized<T: Element>(&self, rows: ArrayView2<T>) -> Result<Array2<T>> {
        run_map(rows, self.size(), |cx, rows| self.scores_of(cx, rows, true))
    }

    pub(crate) fn scores_of(&self, cx: &Ctx, rows: &dyn Source, normalize: bool) -> Result<Floats> {
        let (given, own) = (rows.shape().1, self.weights.ncols());
        require!(
            given == own,
            "X has {given} features, but Projection is expecting {own} features as input."
        );
        if let Some(marker) = self.marker {
            each_dense(cx, rows, |_, entries| {
                let marked = |&(row, column): &(usize, usize)| {
                    entries.get(row, column) == rows.kind(column).round(marker)
                };
                let mut places =
                    (0..entries.rows()).flat_map(|row| (0..own).map(move |j| (row, j)));
                places.find(marked).map_or(Ok(()), |(row, column)| {
                    Err(Error::Marked { row, column, value: marker })
                })
            })?;
        }
        map_blocks(cx, rows, |block| {
            let mut scores = match block {
                Rows::Dense(entries) => self.dense_scores(cx, entries)?,
                Rows::Sparse(sparse) => {
                    let LinearMap { standardizer, matrix, .. } = self.map();
                    let offset = self.packed.offset.get_or_init(|| self.offset());
                    sparse.project(cx, standardizer, matrix, None, offset.as_slice())?
                }
            };
            if normalize {
                with_floats!(&mut scores, scores => cx.each_row(scores.view_mut(), &|_, row| to_unit_length(row))?);
            }
            Ok(scores)
        })
    }

    fn map(&self) -> LinearMap<'_> {
        let centring = || {
            Standardizer::centred(
                self.mean.clone(),
                self.mean_low.clone(),
                self.inverse_scale.clone(),
            )
        };
        LinearMap::new(self.packed.standardizer.get_or_init(centring), self.weights.view().into())
    }

    fn dense_scores(&self, cx: &Ctx, entries: MatrixView) -> Result<Floats> {
        let LinearMap { standardizer, matrix, .. } = self.map();
        if entries.precision() == Precision::Double {
            let packed = cached(&self.packed.double, || PackedMap::new(standardizer, matrix))?;
            return packed.project::<f64>(cx, entries);
        }
        let pack = || {
            fits_single(standardizer, matrix)
                .then(|| PackedMap::new(standardizer, matrix))
                .transpose()
        };
        match cached(&self.packed.single, pack)? {
            Some(packed) => packed.project::<f32>(cx, entries),
            None => self.map().forward(cx, &Dense::from(entries)),
        }
    }
}

fn to_unit_length<T: Float>(row: &mut [T]) {
    vectorized(
        #[inline(always)]
        || {
            let squares = dot(row, row).wide();
            let length = match SAFE_SQUARES.contains(&squares) {
                true => squares.sqrt(),
                false => row.iter().fold(0.0, |length, score| score.wide().hypot(length)),
            };
            if length > 0.0 {
                row.iter_mut().for_each(|score| *score = Real::of(score.wide() / length));
            }
        },
    );
}
