//! The fits of the models of two tables.

use pyo3::prelude::*;

use super::input::Input;
use super::job::run;
use super::record::{Object, State, written};
use crate::models::two_tables::{Cca, FitPair, Pair, PlsRegression, PlsSvd, RegressionCv};
use crate::sources::Source;

super::exports! { fit_pls fit_pls_svd fit_cca fit_regression_cv }

/// `X`, `y`, and both side by side where `y` does not lie in one array.
type Tables = (Input, Input, Option<Input>);

fn fit<M: FitPair>((x, y, joined): Tables, options: Object) -> PyResult<State> {
    let (py, options) = (options.py(), options.options()?);
    let work = x.work_by(|(rows, left)| y.work_by(|(_, right)| M::work((rows, left + right))));
    let solve = |cx: &_, both: Option<&dyn Source>| {
        x.source(|x| {
            y.source(|y| Pair::of_sources(cx, [x, y], both, |pair| M::solve(cx, pair, &options)))
        })
    };
    let job = |cx: &_| {
        joined
            .as_ref()
            .map_or_else(|| solve(cx, None), |both| both.source(|both| solve(cx, Some(both))))
    };
    written(py, run(py, work, job)?)
}

macro_rules! fits {
    ($($name:ident: $Model:ty;)*) => {$(
        #[pyfunction]
        fn $name(tables: Tables, options: Object) -> PyResult<State> {
            fit::<$Model>(tables, options)
        }
    )*};
}

fits! {
    fit_pls: PlsRegression;
    fit_pls_svd: PlsSvd;
    fit_cca: Cca;
    fit_regression_cv: RegressionCv;
}
