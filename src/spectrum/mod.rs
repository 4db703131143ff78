//! The leading singular values and axes of centred data, by the cheapest exact solver.

mod back_projection;
mod cost;
mod direct;
mod dispatch;
pub mod evidence;
mod given;
mod prepared;
pub mod rules;
mod symmetric;
#[cfg(test)]
mod testing;

use ndarray::{ArrayView2, s};

pub use cost::{RESOLVED, SolverKind, eigh_bytes};
pub use given::{INDEFINITE, check_negative_part};
pub use prepared::{Divisors, Prepared, Request};
pub use symmetric::leading_pairs;

use crate::error::{Result, require};
use crate::kernels::{Floats, Scatter, with_floats};
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::solvers::lanczos::{Accuracy, Apply, End, LanczosOptions};
use crate::solvers::{ErrorTracking, Pairs, eigh_top};
use crate::sources::{Detail, Side, Source};
use cost::Shape;
use dispatch::{Problem, Solution};

/// A warm start hides a new direction better than a random one, so it gets the finer test.
const WARM: Accuracy = Accuracy { precision: Precision::Double, to_rounding: false };
/// Two totals of the same data differ by rounding alone up to this fraction.
const TOTAL_ROUNDING: f64 = 1e-13;

/// How many components to keep.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub enum Count {
    /// As many as there are rows or columns, whichever is fewer.
    #[default]
    All,
    /// This many.
    Fixed(usize),
    /// The fewest components whose explained variance ratios sum to more than this.
    Fraction(f64),
    /// The number with the greatest evidence under Minka's approximation.
    Evidence,
}

pub struct Spectrum {
    pub data: Prepared,
    /// The squared singular values of `Z` that were kept.
    pub values: Vec<f64>,
    /// Their axes in rows, under the sign rule.
    pub axes: Floats,
    /// Which of them cannot be told from rounding.
    pub null: Vec<bool>,
    /// The sum of the squared singular values that were not kept.
    pub remainder: f64,
    pub solver: SolverKind,
    pub converged: bool,
}

fn check_count(count: Count, (rows, columns): (usize, usize)) -> Result<()> {
    let most = rows.min(columns);
    if let Count::Fixed(count) = count {
        require!(
            count <= most,
            "n_components={count} must be between 0 and min(n_samples, n_features)={most}, \
             for {rows} sample(s) of {columns} feature(s)"
        );
    }
    if let Count::Fraction(fraction) = count {
        require!(
            0.0 < fraction && fraction < 1.0,
            "a variance fraction must be in (0, 1), not {fraction}"
        );
    }
    Ok(())
}

/// Measures a table and solves for the side of it that the solver works in.
fn solve<R>(
    cx: &Ctx,
    source: &dyn Source,
    request: &Request,
    finish: impl FnOnce(&Problem, Solution) -> Result<R>,
) -> Result<(Prepared, R)> {
    let (rows, columns) = source.shape();
    let most = rows.min(columns);
    check_count(request.count, (rows, columns))?;
    let shape = Shape { rows, columns, storage: source.storage(), precision: source.precision() };
    let plan = shape.plan(request.count, request.solver)?;
    let full = plan.solver == SolverKind::Covariance;
    // Noise would spoil the columns' scales, and often the lowest values.
    let tracking = match request.count {
        // The rounding of float64 products is far below what float32 data is guaranteed.
        _ if plan.compute != source.precision() => ErrorTracking::Assume,
        Count::Fixed(count) if !request.scale && !direct::reaches_low_values(count, most) => {
            ErrorTracking::AllowNoise
        }
        Count::Fraction(_) if !request.scale => ErrorTracking::AllowNoise,
        _ => ErrorTracking::Measure,
    };
    let detail = Detail { full, compute: plan.compute, each_column: request.scale, tracking };
    let (data, cross) =
        Prepared::new(cx, source.moments(cx, detail)?, request, source.precision())?;
    let problem = Problem::new(cx, source, &data, shape, plan, request);
    let finished = finish(&problem, problem.solve(cross)?)?;
    drop(problem);
    Ok((data, finished))
}

impl Spectrum {
    pub fn of(cx: &Ctx, source: &dyn Source, request: &Request) -> Result<Self> {
        let (data, (solution, axes, remainder)) =
            solve(cx, source, request, |problem, mut solution| {
                let remainder = problem.remainder(&solution)?;
                let axes = match problem.side {
                    Side::Columns => std::mem::take(&mut solution.pairs.vectors).into(),
                    Side::Rows => problem.back_project(&solution)?,
                };
                Ok((solution, axes, remainder))
            })?;
        let mut found = Self::new(cx, data, solution, axes, remainder)?;
        if let Count::Fraction(_) = request.count {
            // Rounding can leave the sum of all real ratios under a fraction that is just under 1.
            let kept = found.null.iter().rposition(|null| !null).map_or(1, |last| last + 1);
            found.remainder += found.values.drain(kept..).sum::<f64>();
            found.null.truncate(kept);
            with_floats!(&mut found.axes, rows => rows.slice_collapse(s![..kept, ..]));
        }
        Ok(found)
    }

    /// From `ZᵀZ` alone, which resolves variances down to `1e-14` of the largest. `near` holds the
    /// axes of much the same data, if they are known.
    pub fn of_cross(
        cx: &Ctx,
        data: Prepared,
        cross: Scatter,
        count: usize,
        near: Option<ArrayView2<f64>>,
    ) -> Result<Self> {
        let pairs = match direct::lanczos(cx, &cross, count, WARM, near)? {
            Some(found) => found.pairs,
            None => eigh_top(cx, cross.into_matrix(cx)?, count, &|_| count)?.0,
        };
        Self::of_pairs(cx, data, pairs, count)
    }

    /// From `ZᵀZ` alone, with as many components as `count` finds among all the values.
    pub fn of_cross_by_rule(
        cx: &Ctx,
        data: Prepared,
        cross: Scatter,
        count: Count,
    ) -> Result<Self> {
        let (order, most) = (cross.order(), data.most_rank.max(1));
        let kept = |values: &[f64]| {
            let resolved = values.partition_point(|&value| value > direct::EIGH_ERROR * values[0]);
            data.kept(count, most, values).min(resolved.clamp(1, most))
        };
        let pairs = eigh_top(cx, cross.into_matrix(cx)?, order, &kept)?.0;
        let count = pairs.vectors.nrows();
        Self::of_pairs(cx, data, pairs, count)
    }

    /// The spectrum from products with `ZᵀZ`. `None` where the eigensolver would be quicker.
    pub fn of_products(
        cx: &Ctx,
        data: Prepared,
        apply: Apply,
        count: usize,
        near: Option<ArrayView2<f64>>,
    ) -> Result<Option<Self>> {
        let options = cost::lanczos_for_matrix(data.moments.columns(), count, WARM);
        let run = |options| LanczosOptions { resolves: RESOLVED, ..options }.run(cx, apply, near);
        let found = options.map(run).transpose()?.filter(|found| found.end == End::Converged);
        found.map(|found| Self::of_pairs(cx, data, found.pairs, count)).transpose()
    }

    fn of_pairs(cx: &Ctx, data: Prepared, mut pairs: Pairs, count: usize) -> Result<Self> {
        dispatch::clear_impossible(&mut pairs.values, data.most_rank);
        let remainder = match pairs.values.len() > count || count >= data.most_rank {
            true => pairs.values[count..].iter().sum(),
            false => (data.total - pairs.values.iter().sum::<f64>()).max(0.0),
        };
        let (axes, solver) = (std::mem::take(&mut pairs.vectors), SolverKind::Covariance);
        let solution = Solution {
            pairs,
            solver,
            compute: Precision::Double,
            remainder: (remainder, 0.0),
            converged: true,
        };
        let mut found = Self::new(cx, data, solution, axes.into(), remainder)?;
        let unresolved =
            found.values.partition_point(|&value| value > direct::EIGH_ERROR * found.values[0]);
        found.null[unresolved..].fill(true);
        Ok(found)
    }

    fn new(
        cx: &Ctx,
        data: Prepared,
        found: Solution,
        mut axes: Floats,
        remainder: f64,
    ) -> Result<Self> {
        let values = found.pairs.values[..axes.entries().rows()].to_vec();
        with_floats!(&mut axes, rows => rules::fix_signs(cx, rows.view_mut(), data.precision))?;
        with_floats!(&mut axes, rows => rules::clear_constant(&data, rows.view_mut()));
        let null = data.null_components(&values, &axes);
        Ok(Self {
            data,
            values,
            axes,
            null,
            remainder,
            solver: found.solver,
            converged: found.converged,
        })
    }

    /// Turns the spectrum of a factor of some data's scatter matrix into that of the data. Whatever
    /// variance the factor lacks joins the remainder.
    pub fn standing_for(mut self, cx: &Ctx, data: Prepared) -> Result<Self> {
        with_floats!(&mut self.axes, rows => rules::fix_signs(cx, rows.view_mut(), data.precision))?;
        let convert = |value: f64| (value.sqrt() / self.data.unit * data.unit).powi(2);
        self.values.iter_mut().for_each(|value| *value = convert(*value));
        dispatch::clear_impossible(&mut self.values, data.most_rank);
        let lacking = data.total - convert(self.data.total);
        let remainder = convert(self.remainder)
            + if lacking > TOTAL_ROUNDING * data.total { lacking } else { 0.0 };
        let null = data.null_components(&self.values, &self.axes);
        Ok(Self { data, remainder, null, ..self })
    }

    /// The standard deviation along each axis.
    pub fn deviations(&self) -> Vec<f64> {
        self.values
            .iter()
            .map(|value| (value / self.data.divisor).sqrt() / self.data.unit)
            .collect()
    }
}

/// Every squared singular value of `Z`, with no axes.
pub fn all_values(
    cx: &Ctx,
    source: &dyn Source,
    request: &Request,
) -> Result<(Prepared, Vec<f64>)> {
    let request = Request { count: Count::All, ..*request };
    solve(cx, source, &request, |_, solution| Ok(solution.pairs.values))
}

/// A thin singular value decomposition, with both sets of vectors in rows.
pub struct Svd {
    pub data: Prepared,
    pub left: Floats,
    pub values: Vec<f64>,
    pub right: Floats,
    pub converged: bool,
}

/// The SVD of a table that is neither centred nor scaled.
pub fn svd(cx: &Ctx, source: &dyn Source, count: Count) -> Result<Svd> {
    svd_of(cx, source, &Request { center: false, ddof: 0.0, ..Request::centred(count) })
}

pub fn svd_of(cx: &Ctx, source: &dyn Source, request: &Request) -> Result<Svd> {
    let (data, (solution, mut long, side)) =
        solve(cx, source, request, |problem, mut solution| {
            // Fixing the right singular vectors' signs first saves a pass over the left ones.
            if problem.side == Side::Columns {
                rules::fix_signs(cx, solution.pairs.vectors.view_mut(), source.precision())?;
            }
            let long = problem.back_project(&solution)?;
            Ok((solution, long, problem.side))
        })?;
    let (count, mut short) = (solution.pairs.vectors.nrows(), solution.pairs.vectors);
    if side == Side::Rows {
        let flips = with_floats!(&long, rows => rules::flips(rows.view(), data.precision));
        rules::negate(cx, short.view_mut(), &flips)?;
        with_floats!(&mut long, rows => rules::negate(cx, rows.view_mut(), &flips))?;
    }
    let (left, right) = side.orient((long, Floats::from(short).into_precision(data.precision)?));
    let values =
        solution.pairs.values[..count].iter().map(|value| value.sqrt() / data.unit).collect();
    Ok(Svd { data, left, values, right, converged: solution.converged })
}

impl Svd {
    /// Which values cannot be told from rounding.
    pub fn null(&self) -> Vec<bool> {
        let standardized: Vec<_> =
            self.values.iter().map(|s| (s * self.data.unit).powi(2)).collect();
        self.data.null_components(&standardized, &self.right)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Axis, aview1};

    use super::testing::*;
    use super::*;
    use crate::error::Error;
    use crate::kernels::LEAST_ROUNDING_ERROR;
    use crate::kernels::testing::*;

    #[test]
    fn counts_out_of_range_are_refused() {
        let table = uniform::<f64>((5, 3), 0);
        for count in
            [Count::Fixed(4), Count::Fraction(0.0), Count::Fraction(1.0), Count::Fraction(f64::NAN)]
        {
            let found = Spectrum::of(
                &Ctx::default(),
                &source(table.view().into()),
                &Request::centred(count),
            );
            assert!(matches!(found, Err(Error::Invalid(_))), "{count:?}");
        }
    }

    #[test]
    fn a_fraction_keeps_the_fewest_components_and_no_null_one() {
        // The ratios are 16, 4 and 1 in 21.
        let exact = [4.0, 2.0, 1.0];
        let table = with_singular_values((20, 6), &exact);
        for (fraction, count) in [(0.76, 1), (0.77, 2), (0.96, 3), (1.0f64.next_down(), 3)] {
            assert_spectrum(
                &table,
                &exact,
                &fit(&table, Request::centred(Count::Fraction(fraction))).0,
                count,
            );
        }
    }

    #[test]
    fn scaling_gives_the_correlations_in_any_units() {
        let table = uniform::<f64>((30, 3), 0);
        let (deviations, units) = (table.std_axis(Axis(0), 1.0), aview1(&[1e-150, 1.0, 1e150]));
        let scores = (&table - table.mean_axis(Axis(0)).unwrap()) / &deviations;
        let found =
            fit(&(table * units), Request { scale: true, ..Request::centred(Count::All) }).0;
        let variances: Vec<_> = found.deviations().iter().map(|x| x * x).collect();
        assert_relative(&variances, &eigenvalues(&(plain_cross(&scores) / 29.0)), 1e-13);
        assert_relative(&found.data.scales(), &(deviations * units).to_vec(), 1e-14);
    }

    #[test]
    fn an_svd_rebuilds_the_uncentred_table_under_the_sign_rule() {
        for shape in [(25, 7), (7, 25)] {
            let table = uniform::<f64>(shape, 0) + 2.0;
            let found = svd(&Ctx::default(), &source(table.view().into()), Count::All).unwrap();
            let [left, right] =
                [found.left, found.right].map(|rows| rows.into_array::<f64>().unwrap());
            assert_orthonormal(&left, 1e-12);
            assert_orthonormal(&right, 1e-12);
            assert_close(&(&left.t() * &aview1(&found.values)).dot(&right), &table, 1e-12);
            for row in right.outer_iter() {
                assert!(*row.iter().max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap() > 0.0);
            }
        }
    }

    #[test]
    fn cross_products_alone_call_null_what_they_cannot_resolve() {
        let (exact, cx) = ([1.0, 1e-3, 1e-9], &Ctx::default());
        let table = with_singular_values((20, 4), &exact);
        let data = prepared(&table);
        let cross = Scatter::new(plain_cross(&(&table * data.unit)), LEAST_ROUNDING_ERROR);
        let found = Spectrum::of_cross(cx, data, cross, 3, None).unwrap();
        assert_eq!(found.null, [false, false, true]);
        assert_relative(&found.deviations()[..2], &[1.0, 1e-3].map(|s| s / 19f64.sqrt()), 1e-9);
    }

    #[test]
    fn products_alone_are_searched_only_where_that_is_quicker() {
        let exact = geometric(6, 0.5);
        let options = |table: &Array2<f64>| {
            let data = prepared(table);
            let z = table * data.unit;
            let apply = |vectors: ArrayView2<f64>| Ok(vectors.dot(&z.t()).dot(&z));
            Spectrum::of_products(&Ctx::default(), data, &apply, 2, None).unwrap()
        };
        assert!(options(&with_singular_values((10, 60), &exact)).is_none());
        let table = with_singular_values((10, 200), &exact);
        assert_spectrum(&table, &exact, &options(&table).unwrap(), 2);
    }
}
