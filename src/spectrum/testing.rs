//! What the tests of the solvers share. They meet a source here and nowhere else.

use ndarray::{Array2, ArrayRef2, aview1};

use super::cost::{Plan, Shape};
use super::dispatch::{Problem, Solution};
use super::{Count, Prepared, Request, SolverKind, Spectrum};
use crate::kernels::MatrixView;
use crate::kernels::testing::{assert_orthonormal, wide};
use crate::parallel::{Ctx, with_stages};
use crate::real::Real;
use crate::sources::{Dense, Detail, Source};

pub fn source(entries: MatrixView<'_>) -> impl Source + '_ {
    Dense::from(entries)
}

pub fn asking(count: Count, solver: SolverKind) -> Request<'static> {
    Request { solver: Some(solver), ..Request::centred(count) }
}

/// The spectrum, and the labels of the passes and searches that found it.
pub fn fit<T: Real>(table: &Array2<T>, request: Request) -> (Spectrum, Vec<&'static str>) {
    with_stages(|cx| Spectrum::of(cx, &source(table.view().into()), &request))
}

pub fn prepared<T: Real>(table: &Array2<T>) -> Prepared {
    let moments = source(table.view().into()).moments(&Ctx::default(), Detail::COLUMNS).unwrap();
    Prepared::new(&Ctx::default(), moments, &Request::centred(Count::All), T::PRECISION).unwrap().0
}

/// Solves a tall table by a plan that `change` has altered, so that a small table can take the path
/// of a large one. The values are in the table's units.
pub fn solve_with<T: Real>(
    table: &Array2<T>,
    request: Request,
    change: impl FnOnce(&Shape, &mut Plan),
) -> (Solution, Vec<&'static str>) {
    let (source, data, (rows, columns)) =
        (source(table.view().into()), prepared(table), table.dim());
    let shape = Shape { rows, columns, storage: source.storage(), precision: T::PRECISION };
    let mut plan = shape.plan(request.count, request.solver).unwrap();
    change(&shape, &mut plan);
    let (mut solution, stages) =
        with_stages(|cx| Problem::new(cx, &source, &data, shape, plan, &request).solve(None));
    solution.pairs.values.iter_mut().for_each(|value| *value /= data.unit * data.unit);
    (solution, stages)
}

/// Checks the accuracy guarantee for a centred table whose singular values are `exact`, and then 0.
#[track_caller]
pub fn assert_guarantee<T: Real>(
    table: &Array2<T>,
    exact: &[f64],
    squares: &[f64],
    axes: &ArrayRef2<f64>,
) {
    let [own, shared, residual, overlap] =
        T::PRECISION.pick([1e-4, 1e-6, 1e-5, 1e-5], [1e-9, 1e-13, 1e-8, 1e-10]);
    let (table, squares) = (wide(table), &squares[..axes.nrows()]);
    assert_orthonormal(axes, overlap);
    let residuals = table.t().dot(&table.dot(&axes.t())) - &axes.t() * &aview1(squares);
    for (i, (square, error)) in squares.iter().zip(residuals.columns()).enumerate() {
        let (found, value) = (square.sqrt(), exact.get(i).copied().unwrap_or(0.0));
        let close = (found - value).abs() <= own * value + shared * exact[0];
        assert!(close, "singular value {i} is {found:e}, not {value:e}");
        assert!(error.dot(&error).sqrt() <= residual * exact[0] * exact[0], "residual {i}");
    }
}

/// Checks a spectrum of `count` components, whose remainder must be right too.
#[track_caller]
pub fn assert_spectrum(table: &Array2<f64>, exact: &[f64], found: &Spectrum, count: usize) {
    let unit = found.data.unit * found.data.unit;
    let squares: Vec<_> = found.values.iter().map(|value| value / unit).collect();
    assert!(found.converged);
    assert_eq!(squares.len(), count);
    assert_guarantee(table, exact, &squares, &found.axes.clone().into_array().unwrap());
    let rest: f64 = exact.iter().skip(count).map(|value| value * value).sum();
    let error = (found.remainder / unit - rest).abs();
    assert!(error <= 1e-6 * rest + 1e-26 * exact[0] * exact[0], "{error:e} beside {rest:e}");
}
