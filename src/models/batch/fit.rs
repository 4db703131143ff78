//! Fits every data set of a batch by the quickest means that is exact for it.

use std::ops::Range;
use std::sync::Mutex;

use ndarray::Array2;

use super::model::PcaBatch;
use super::results::{BatchRequest, Oddities, Part, Results};
use super::rolling::{Slider, Windows};
use super::running::{Running, WindowForm};
use super::sets::DataSets;
use super::workspace::Workspace;
use crate::error::{Error, Result, require};
use crate::kernels::MatrixView;
use crate::kernels::lanes::LANES;
use crate::memory::collect;
use crate::models::pca::Pca;
use crate::models::traits::Fit;
use crate::parallel::{Ctx, Split, steps};
use crate::real::Real;
use crate::sources::{Dense, Picked, Source};
use crate::state::options;

options! {
    /// The options of a batch fit.
    pub struct BatchOptions {
        /// How many components to keep. By default that is the number of columns or of the longest
        /// data set's rows, whichever is less. A shorter data set then gets null components, unless
        /// it is picked by index.
        pub count: Option<usize> = None,
        /// Divide each data set's columns by their standard deviations.
        pub scale: bool = false,
        /// Divide scores by their standard deviations.
        pub whiten: bool = false,
        /// Give a bad data set NaN and go on, rather than fail.
        pub tolerant: bool = false,
    }
}

/// Fits every data set, with results of type `T`.
pub fn solve<T: Real>(
    cx: &Ctx,
    sets: DataSets,
    options: &BatchOptions,
) -> Result<PcaBatch<'static>> {
    solve_any::<T>(cx, sets, None, options)
}

/// Fits every window. Window `b` is the `length` rows from row `b·step`.
pub fn solve_windows<T: Real>(
    cx: &Ctx,
    table: MatrixView,
    (length, step): (usize, usize),
    options: &BatchOptions,
) -> Result<PcaBatch<'static>> {
    let (windows, wanted) = (Windows::new(cx, table, length, step)?, options.count.unwrap_or(0));
    require!(wanted <= length, "n_components={wanted} must be at most window={length}");
    let get = |index| windows.entries(index);
    solve_any::<T>(cx, DataSets::alike(windows.count, &get, None)?, Some(&windows), options)
}

fn solve_any<T: Real>(
    cx: &Ctx,
    sets: DataSets,
    windows: Option<&Windows>,
    options: &BatchOptions,
) -> Result<PcaBatch<'static>> {
    let (size, columns, picked) = (sets.count, sets.columns, sets.table.is_some());
    require!(columns > 0, "the batch's data sets have no columns");
    let count = options.count.map_or_else(|| sets.longest(columns).map(|n| n.max(1)), Ok)?;
    require!(count > 0, "n_components must be at least 1");
    require!(count <= columns, "n_components={count} must be at most n_features={columns}");
    let least_rows = if options.count.is_some() || picked { count.max(2) } else { 2 };
    let request =
        BatchRequest { count, least_rows, scale: options.scale, tolerant: options.tolerant };
    let mut results = Results::<Array2<T>, _>::zeros(cx, (size, columns), request)?;
    let (mut ok, oddities) = (collect((0..size).map(|_| false))?, Mutex::new(Oddities::default()));
    let sliding = windows.and_then(|windows| Some((windows.step, windows.run()?)));
    let rows = sliding.map_or(sets.rows / size + 1, |(step, _)| 4 * step);
    let split = Split::new(size, (rows + 20 * columns) * columns * (columns + 4), 1);
    let split = match sliding {
        Some((_, run)) => split.aligned(run),
        None if Workspace::suits(rows, columns) => split.aligned(LANES),
        None => split,
    };
    // With few tasks, each must use the threads itself.
    let inner = if split.count() < 64 { cx.silent() } else { cx.serial() };
    let parts = results.parts(split.size).zip(ok.chunks_mut(split.size));
    cx.each(split.parts().zip(parts), |(range, (out, ok))| {
        let (first, workspace) = (range.start, Workspace::default());
        let mut task = Task { cx: &inner, sets, windows, request, out, first, workspace };
        let slider = |form| windows.map_or(Ok(None), |windows| Slider::new(windows, form));
        let mut sliders = slider(WindowForm::Scatter)?.zip(slider(WindowForm::Factor)?);
        for group in steps(range, LANES) {
            let done = match &mut sliders {
                Some(sliders) => task.fit_windows(sliders, group.clone())?,
                None => task.fit_small(group.clone()),
            };
            for (index, _) in group.zip(done).filter(|(_, done)| !done) {
                task.fit_one(index)?;
            }
            cx.check()?;
        }
        let found = task.out.review(ok);
        let mut total = oddities.lock().expect("never poisoned");
        *total = *total + found;
        Ok(())
    })?;
    Ok(PcaBatch::new(results, ok, oddities.into_inner().expect("never poisoned"), options.whiten))
}

/// The fits of consecutive data sets, which one thread makes in groups of eight.
struct Task<'a, 'b, 'c, T> {
    cx: &'a Ctx,
    sets: DataSets<'b>,
    windows: Option<&'a Windows<'a>>,
    request: BatchRequest,
    out: Part<'c, T>,
    /// The data set of the first row of `out`.
    first: usize,
    workspace: Workspace,
}

impl<T: Real> Task<'_, '_, '_, T> {
    /// Fits the data sets of a group that are small and ordinary, and says which those were.
    fn fit_small(&mut self, group: Range<usize>) -> [bool; LANES] {
        let at = group.start - self.first;
        self.workspace.fit(self.sets, group, self.request, &mut self.out, at)
    }

    /// Fits the windows of a group that their moments resolve, and says which those were.
    fn fit_moments(&mut self, moments: &[Running], start: usize) -> Result<[bool; LANES]> {
        let (at, columns, mut done) = (start - self.first, self.sets.columns, [false; LANES]);
        let in_lanes = Workspace::suits(0, columns);
        if in_lanes {
            done = self.workspace.fit_moments((moments, columns), self.request, &mut self.out, at);
        }
        for (lane, window) in moments.iter().enumerate() {
            if !done[lane]
                && (!in_lanes || window.form == WindowForm::Factor)
                && let Some(pca) = window.pca(self.cx, self.request, T::PRECISION)?
            {
                self.out.put(self.cx, pca, at + lane)?;
                done[lane] = true;
            }
        }
        Ok(done)
    }

    /// Fits a group of windows from their scatter matrices, or else from the factors of those. Only a
    /// short window, or one that must raise an error, is left to be read again.
    fn fit_windows(
        &mut self,
        (scatters, factors): &mut (Slider, Slider),
        group: Range<usize>,
    ) -> Result<[bool; LANES]> {
        let moments = scatters.reach(self.cx, group.clone())?;
        let mut done = self.fit_moments(moments, group.start)?;
        if moments.iter().zip(done).any(|(window, done)| window.finite && !done) {
            if self.windows.is_some_and(Windows::are_long) {
                done = self.fit_moments(factors.reach(self.cx, group.clone())?, group.start)?;
            } else if Workspace::suits(self.sets.height(0), self.sets.columns) {
                done = self.fit_small(group.clone());
            }
        }
        for (lane, window) in moments.iter().enumerate() {
            if !window.finite && self.request.tolerant {
                self.out.fail(group.start - self.first + lane);
                done[lane] = true;
            }
        }
        Ok(done)
    }

    /// Fits one data set by the code of a single fit.
    fn fit_one(&mut self, index: usize) -> Result<()> {
        let (cx, at, mut positions) = (self.cx, index - self.first, Vec::new());
        let solve = |rows: &dyn Source| Pca::solve(cx, rows, &self.request.of_one(rows.shape().0));
        let fitted = match self.sets.table {
            None => solve(&Dense::from((self.sets.get)(index)))
                .map_err(|error| error.in_block(self.windows.map_or(0, |all| index * all.step))),
            Some(table) => {
                self.sets.positions(index, None, &mut positions)?;
                Picked { table, rows: &positions }.as_source(solve)
            }
        };
        match fitted.and_then(|pca| if pca.converged { Ok(pca) } else { Err(Error::NotConverged) })
        {
            Ok(pca) => self.out.put(cx, pca, at),
            Err(Error::NonFinite { .. } | Error::Invalid(_) | Error::Overflow)
                if self.request.tolerant =>
            {
                self.out.fail(at);
                Ok(())
            }
            Err(Error::Interrupted) => Err(Error::Interrupted),
            Err(cause) => Err(Error::Member { index, cause: cause.into() }),
        }
    }
}
