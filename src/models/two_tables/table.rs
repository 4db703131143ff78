//! One standardized table `Z` of a pair, in the form that its algorithms work on.
//!
//! An algorithm sees only products with `Z`, and inner products of *score vectors*, which have an
//! entry for each row. Any matrix with the cross products of both tables can stand for their rows.

use std::cell::Cell;
use std::ops::Range;

use ndarray::{Array2, ArrayView1, ArrayView2, Axis, concatenate, s};

use crate::error::Result;
use crate::kernels::{MatrixView, Rounding, product};
use crate::memory::{copy, zeros};
use crate::moments::Standardizer;
use crate::parallel::Ctx;
use crate::real::{ByPrecision, Precision};
use crate::solvers::{eigh_top, inverse_factor, triangular_factor_of};
use crate::sources::{Dense, Operator, Side, Source, load};
use crate::spectrum::{Count, Prepared, RESOLVED, Request, Spectrum, rules};

/// Cross products serve while their error bound is under this fraction of each sum of squares.
pub const TOLERATED: ByPrecision = ByPrecision { single: 1e-6, double: 1e-9 };
/// A Cholesky pivot of a correlation matrix that is this small has lost its digits.
const LEAST_PIVOT: f64 = 1e-14;

pub enum Form<'a> {
    /// The cross products `S` of both tables, and this table's columns among them. The score vector
    /// `[X Y]·a` is held as `a` followed by `S·a`.
    Cross { matrix: ArrayView2<'a, f64>, rounding: &'a Rounding, own: Range<usize> },
    /// The rows, or this table's columns of a factor of both tables' cross products.
    Held(ArrayView2<'a, f64>),
    /// Each product is a pass over the source, through its operator on the columns or on the rows.
    Passes { source: &'a dyn Source, scale: bool, operators: [Box<dyn Operator + 'a>; 2] },
}

/// A float64 copy of the standardized rows, each times the root of its weight.
pub fn standardized(cx: &Ctx, source: &dyn Source, by: &Standardizer) -> Result<Array2<f64>> {
    let mut rows = by.rows(cx, load(cx, source)?.entries())?;
    for (mut row, &weight) in rows.outer_iter_mut().zip(source.weights().unwrap_or(&[])) {
        row.mapv_inplace(|value| if weight > 0.0 { value * weight.sqrt() } else { 0.0 });
    }
    Ok(rows)
}

impl<'a> Form<'a> {
    pub fn passes(
        cx: &Ctx,
        source: &'a dyn Source,
        standardizer: &'a Standardizer,
        scale: bool,
    ) -> Result<Self> {
        let on = |side| source.operator(cx, standardizer, side);
        Ok(Self::Passes { source, scale, operators: [on(Side::Columns)?, on(Side::Rows)?] })
    }

    /// The score vector `Z·v` of each row `v`.
    pub fn scores(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        match self {
            Self::Cross { matrix, own, .. } => {
                let (order, lines) = (matrix.nrows(), matrix.slice(s![own.clone(), ..]));
                let mut scores = zeros(vectors.nrows(), 2 * order)?;
                scores.slice_mut(s![.., own.clone()]).assign(&vectors);
                scores.slice_mut(s![.., order..]).assign(&product(cx, vectors, lines)?);
                Ok(scores)
            }
            Self::Held(rows) => product(cx, vectors, rows.t()),
            Self::Passes { source, .. } if vectors.is_empty() => zeros(0, source.shape().0),
            Self::Passes { operators, .. } => {
                operators[0].back_project(cx, Precision::Double, vectors)?.into_array()
            }
        }
    }

    /// `Zᵀ·t` for each score vector `t`.
    pub fn sums(&self, cx: &Ctx, scores: ArrayView2<f64>) -> Result<Array2<f64>> {
        match self {
            Self::Cross { own, .. } => copy(self.halves(scores)[1].slice(s![.., own.clone()])),
            Self::Held(rows) => product(cx, scores, *rows),
            Self::Passes { source, .. } if scores.is_empty() => zeros(0, source.shape().1),
            Self::Passes { operators, .. } => {
                operators[1].back_project(cx, Precision::Double, scores)?.into_array()
            }
        }
    }

    /// The two factors of an inner product, which are the same unless only cross products are held.
    pub fn halves<'b>(&self, scores: ArrayView2<'b, f64>) -> [ArrayView2<'b, f64>; 2] {
        match self {
            Self::Cross { matrix, .. } => scores.split_at(Axis(1), matrix.nrows()).into(),
            _ => [scores; 2],
        }
    }

    /// The inner product of each score vector of `a` with each of `b`.
    pub fn inner(&self, cx: &Ctx, a: ArrayView2<f64>, b: ArrayView2<f64>) -> Result<Array2<f64>> {
        product(cx, self.halves(a)[0], self.halves(b)[1].t())
    }

    /// The sum of squares of each score vector.
    pub fn squares(&self, scores: ArrayView2<f64>) -> Vec<f64> {
        let [a, b] = self.halves(scores);
        a.outer_iter().zip(b.outer_iter()).map(|(a, b)| a.dot(&b).max(0.0)).collect()
    }

    /// A bound on the error of each of those sums, beyond that of any product with the rows.
    pub fn errors(&self, scores: ArrayView2<f64>) -> Vec<f64> {
        let along = |a| match self {
            Self::Cross { rounding, .. } => rounding.along(a),
            _ => 0.0,
        };
        self.halves(scores)[0].outer_iter().map(along).collect()
    }

    /// The columns as score vectors. A wide table gives as many vectors as it has rows, which
    /// have the same sum of outer products as its columns.
    pub fn columns(&self, cx: &Ctx) -> Result<Array2<f64>> {
        match self {
            Self::Cross { matrix, own, .. } => {
                let mut unit = zeros(own.len(), matrix.nrows())?;
                unit.slice_mut(s![.., own.clone()]).diag_mut().fill(1.0);
                copy(concatenate![Axis(1), unit, matrix.slice(s![own.clone(), ..])].view())
            }
            Self::Held(rows) if rows.ncols() <= rows.nrows() => copy(rows.t()),
            Self::Held(rows) => triangular_factor_of(cx, rows.t().into()),
            Self::Passes { operators, .. } => operators[1].factor(cx, None),
        }
    }
}

/// `L⁻¹` for `gram = L·Lᵀ`, less the rows of any zeros on the diagonal, and whether all pivots
/// kept some digits.
pub fn inverse_root(cx: &Ctx, mut gram: Array2<f64>) -> Result<(Array2<f64>, bool)> {
    let factors = gram.diag().mapv(|square| if square > 0.0 { square.sqrt().recip() } else { 0.0 });
    gram *= &factors;
    gram *= &factors.view().insert_axis(Axis(1));
    let (inverse, pivots) = inverse_factor(cx, gram.view(), LEAST_PIVOT)?;
    let kept: Vec<_> = (0..factors.len()).filter(|&j| pivots[j] > 0.0).collect();
    let sound = kept.len() == factors.iter().filter(|&&factor| factor > 0.0).count();
    Ok((crate::memory::select(inverse.view(), &kept)? * factors, sound))
}

pub struct Table<'a, 'f> {
    pub data: &'a Prepared,
    pub form: Form<'f>,
    /// Each column's sum of squares.
    pub squares: Vec<f64>,
    /// The part of each sum of squares that the rounding of the stored entries can have made.
    levels: Vec<f64>,
    /// Whether cross products have failed to resolve something, so that the rows must be factored.
    pub unresolved: Cell<bool>,
}

/// `Σ by[j]·vector[j]²`.
pub fn weighted_squares(vector: ArrayView1<f64>, by: &[f64]) -> f64 {
    vector.iter().zip(by).map(|(value, weight)| value * value * weight).sum()
}

impl<'a, 'f> Table<'a, 'f> {
    pub fn new(data: &'a Prepared, form: Form<'f>) -> Self {
        let factors = data.standardizer.inverse_scale.iter();
        let squares =
            data.moments.squares.iter().zip(factors).map(|(sum, g)| sum * g * g).collect();
        let levels = rules::rounding_levels(data, |_| data.precision);
        Self { data, form, squares, levels, unresolved: Cell::new(false) }
    }

    pub fn width(&self) -> usize {
        self.squares.len()
    }

    pub fn doubt_if(&self, condition: bool) {
        let cross = matches!(self.form, Form::Cross { .. });
        self.unresolved.set(self.unresolved.get() || (cross && condition));
    }

    /// Whether the score vector of `direction` is null by the rule of `Pca`. `top` is the largest
    /// sum of squares that a unit direction is known to have.
    fn is_rounding(&self, direction: ArrayView1<f64>, square: f64, top: f64) -> bool {
        let floor = rules::null_ratio(self.data.precision) * top * direction.dot(&direction);
        square <= floor.max(weighted_squares(direction, &self.levels))
    }

    /// The sum of squares of one direction's scores, or `None` if they are null.
    pub fn real_square(&self, direction: ArrayView1<f64>, scores: ArrayView2<f64>) -> Option<f64> {
        let (square, top) = (self.form.squares(scores)[0], crate::real::largest(&self.squares));
        self.doubt_if(self.form.errors(scores)[0] > TOLERATED.at(self.data.precision) * square);
        (!self.is_rounding(direction, square, top)).then_some(square)
    }

    /// Up to `count` principal axes that are not null.
    pub fn axes(&self, cx: &Ctx, count: usize) -> Result<Array2<f64>> {
        let count = count.min(self.data.most_rank);
        let request = Request { to_rounding: true, ..Request::centred(Count::Fixed(count)) };
        let of = |source: &dyn Source, request| {
            let found = Spectrum::of(cx, source, &request)?;
            let ratio = if request.center { 1.0 } else { found.data.unit.powi(-2) };
            let values = found.values.iter().map(|value| value * ratio).collect::<Vec<_>>();
            Ok::<_, crate::Error>((values, found.axes.into_array()?))
        };
        let (values, axes) = match &self.form {
            _ if count == 0 => return zeros(0, self.width()),
            Form::Cross { matrix, own, .. } => {
                let own = copy(matrix.slice(s![own.clone(), own.clone()]))?;
                let pairs = eigh_top(cx, own, count, &|_| count)?.0;
                self.doubt_if(pairs.values[count - 1] < RESOLVED * pairs.values[0]);
                (pairs.values, pairs.vectors)
            }
            Form::Held(rows) => {
                let count = Count::Fixed(count.min(rows.nrows()));
                let request = Request { center: false, ddof: 0.0, count, ..request };
                of(&Dense::from(MatrixView::from(*rows)), request)?
            }
            Form::Passes { source, scale, .. } => {
                of(*source, Request { scale: *scale, ..request })?
            }
        };
        let real = |&i: &usize| !self.is_rounding(axes.row(i), values[i], values[0]);
        crate::memory::select(axes.view(), &(0..axes.nrows()).filter(real).collect::<Vec<_>>())
    }

    /// Directions `D` that span the table with `D·(ZᵀZ + ridge·I)·Dᵀ = I`, and their scores.
    pub fn whitening(&self, cx: &Ctx, ridge: f64) -> Result<[Array2<f64>; 2]> {
        let (mut gram, basis) = match &self.form {
            Form::Cross { matrix, own, .. } => {
                (copy(matrix.slice(s![own.clone(), own.clone()]))?, None)
            }
            form => {
                let axes = self.axes(cx, usize::MAX)?;
                let scores = form.scores(cx, axes.view())?;
                (form.inner(cx, scores.view(), scores.view())?, Some([axes, scores]))
            }
        };
        gram.diag_mut().mapv_inplace(|square| if square > 0.0 { square + ridge } else { 0.0 });
        let (map, sound) = inverse_root(cx, gram)?;
        if let Some([axes, scores]) = basis {
            return Ok([
                product(cx, map.view(), axes.view())?,
                product(cx, map.view(), scores.view())?,
            ]);
        }
        let scores = self.form.scores(cx, map.view())?;
        let error = self.form.errors(scores.view()).into_iter().fold(0.0, f64::hypot);
        let stored = map.outer_iter().any(|direction| self.is_rounding(direction, 1.0, 0.0));
        self.doubt_if(!sound || stored || error > TOLERATED.at(self.data.precision));
        Ok([map, scores])
    }
}
