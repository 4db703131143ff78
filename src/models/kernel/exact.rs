//! The leading eigenpairs of the whole, doubly centred kernel matrix.
//!
//! The linear kernel's eigenpairs come from the SVD of the rows themselves, which keeps the small ones.

use ndarray::{Axis, s};

use super::function::{Evaluator, Kernel};
use super::map::{
    EigenRequest, Eigenmap, KernelMap, clear_null, inverse_roots, is_indefinite, null_fraction,
};
use crate::error::{Result, require};
use crate::kernels::{MatrixView, Symmetric, product};
use crate::memory::{copy, ensure, tabulate, zeros};
use crate::models::eigen::read_symmetric;
use crate::moments::Standardizer;
use crate::parallel::Ctx;
use crate::real::{Precision, largest, unit_for};
use crate::solvers::lanczos::Accuracy;
use crate::solvers::orthonormalize_after;
use crate::sources::{Dense, Detail, Source};
use crate::spectrum::{Count, Request, leading_pairs, rules, svd_of};

const ADVICE: &str =
    "set n_landmarks for a Nyström approximation, whose memory does not grow with the rows";

/// Refuses an exact fit that cannot fit in memory.
pub fn ensure_exact(rows: usize, count: Option<usize>, given_matrix: bool) -> Result<()> {
    let vectors = count.map_or(rows, |count| count.min(rows)) as f64;
    let extra = rows as f64
        * ((60.0 * vectors).min(44.0 * rows as f64)
            + if given_matrix { 16.0 * rows as f64 } else { 0.0 });
    ensure(Symmetric::bytes(rows) + extra, ADVICE)
}

impl Evaluator {
    /// Measures rows from zero.
    pub fn plain(kernel: Kernel, columns: usize) -> Self {
        Self { kernel, standardizer: Standardizer::identity(columns) }
    }

    /// Measures rows from their mean where the kernel allows, so that an offset costs no digits.
    pub fn for_data(cx: &Ctx, kernel: Kernel, entries: MatrixView) -> Result<Self> {
        let moments = Dense::from(entries).moments(&cx.silent(), Detail::COLUMNS)?;
        let mut standardizer = Standardizer::identity(entries.columns());
        if matches!(kernel, Kernel::Rbf { .. }) {
            [standardizer.mean, standardizer.mean_low] = moments.mean_terms();
        }
        Ok(Self { kernel, standardizer })
    }
}

impl Eigenmap {
    pub fn fit(
        cx: &Ctx,
        evaluator: &Evaluator,
        entries: MatrixView,
        options: EigenRequest,
    ) -> Result<Self> {
        ensure_exact(entries.rows(), options.count, false)?;
        let points = evaluator.points(cx, entries)?;
        let matrix = Symmetric::build(
            cx,
            points.len(),
            |range| points.columns(range),
            |rows, columns, tile| evaluator.tile(&points, rows, columns, tile),
        )?;
        let trace = evaluator.diagonal(cx, entries)?.sum();
        let found = Self::of_matrix(cx, (&matrix, 1.0), trace, Precision::Double, options)?;
        matrix.free(cx).map(|()| found)
    }

    pub fn fit_linear(cx: &Ctx, source: &dyn Source, options: EigenRequest) -> Result<Self> {
        let (rows, columns) = source.shape();
        require!(rows > 1, "found {rows} sample(s) (n_samples = {rows}), and 2 are needed");
        let count = Count::Fixed(options.count.unwrap_or(rows).min(rows).min(columns));
        let request = Request { to_rounding: options.to_rounding, ..Request::centred(count) };
        let found = svd_of(cx, source, &request)?;
        let real: Vec<_> =
            (0..).zip(found.null()).filter(|(_, null)| !null).map(|(i, _)| i).collect();
        let kept = options.count.map_or(real.len(), |count| count.min(rows));
        let (left, right) = (found.left.entries(), found.right.entries());
        let (mut vectors, mut axes) = (zeros(kept, rows)?, zeros(kept, columns)?);
        let mut roots = vec![0.0; kept];
        for (to, &from) in real.iter().enumerate() {
            left.read_run(from, vectors.row_mut(to).into_slice().expect("a row"));
            right.read_run(from, axes.row_mut(to).into_slice().expect("a row"));
            roots[to] = found.values[from];
        }
        orthonormalize_after(cx, vectors.view_mut(), real.len())?;
        for (i, _) in
            (0..).zip(rules::flips(vectors.view(), options.precision)).filter(|flip| flip.1)
        {
            [&mut vectors, &mut axes]
                .into_iter()
                .for_each(|m| m.slice_mut(s![i, ..]).mapv_inplace(|x| -x));
        }
        Ok(Self {
            values: roots.iter().map(|root| root * root).collect(),
            roots,
            vectors: copy(vectors.t())?,
            map: KernelMap::Primal { mean: found.data.moments.mean_terms(), axes },
            kernel_mean: None,
            total: found.data.total / found.data.unit / found.data.unit,
            indefinite: false,
            converged: found.converged,
        })
    }

    pub fn fit_precomputed(cx: &Ctx, entries: MatrixView, options: EigenRequest) -> Result<Self> {
        ensure_exact(entries.rows(), options.count, false)?;
        let (matrix, unit) = read_symmetric(cx, entries)?;
        let trace = (0..entries.rows()).map(|i| entries.get(i, i)).sum();
        Self::of_matrix(cx, (&matrix, unit), trace, entries.precision(), options)
    }

    /// `matrix` is the kernel times `stored`, and its entries are good to `known`. `trace` is the
    /// kernel's own.
    pub(super) fn of_matrix(
        cx: &Ctx,
        (matrix, stored): (&Symmetric, f64),
        trace: f64,
        known: Precision,
        options: EigenRequest,
    ) -> Result<Self> {
        let order = matrix.order;
        require!(order > 1, "found {order} sample(s) (n_samples = {order}), and 2 are needed");
        // A first product gives the column means, and with random signs the size of the entries.
        let mut random = crate::random::Random::new(0);
        let probes = tabulate((2, order), |(i, _)| if i == 0 { 1.0 } else { random.signed() })?;
        let images = matrix.times(cx, (probes / order as f64).view())?;
        let size = largest(images.row(0)).max(largest(images.row(1)));
        let (unit, count) =
            (unit_for(size, Precision::Double), options.count.map_or(order, |k| k.min(order)));
        let accuracy = Accuracy { precision: options.precision, to_rounding: options.to_rounding };
        let mut found = leading_pairs(cx, (matrix, unit), count, accuracy, [true, options.direct])?;
        let top = largest(&found.pairs.values);
        let noise = (null_fraction(known) * top).max(4.0 * known.epsilon() * order as f64);
        let indefinite = found.lowest < -noise && is_indefinite(found.lowest, top, known);
        let kept = clear_null(&mut found.pairs.values, noise, options.count);
        found.pairs.keep_vectors(kept)?;
        rules::fix_signs(cx, found.pairs.vectors.view_mut(), options.precision)?;
        let values: Vec<_> =
            found.pairs.values[..kept].iter().map(|value| value / unit / stored).collect();
        let vectors = cx.copy(found.pairs.vectors.t())?;
        let means = found.pairs.vectors.mean_axis(Axis(1)).expect("there are rows").to_vec();
        let (mut coefficients, inverses) =
            (cx.copy(vectors.view())?, inverse_roots(&values).to_vec());
        cx.each_row(coefficients.view_mut(), &|_, row| {
            for (entry, (mean, inverse)) in row.iter_mut().zip(means.iter().zip(&inverses)) {
                *entry = (*entry - mean) * inverse;
            }
        })?;
        let offsets =
            product(cx, (&images.slice(s![..1, ..]) / stored).view(), coefficients.view())?;
        let offsets = offsets.index_axis_move(Axis(0), 0);
        let (roots, converged) =
            (values.iter().map(|value| value.sqrt()).collect(), found.converged);
        let map = KernelMap::Dual { coefficients, offsets };
        let mean = images.row(0).sum() / order as f64 / stored;
        let (kernel_mean, total) = (Some(mean), trace - order as f64 * mean);
        Ok(Self { values, roots, vectors, map, kernel_mean, total, indefinite, converged })
    }
}
