//! The fit of a kernel PCA: the choice of landmarks and of a solver, and the map back to rows.

use ndarray::Array2;

use super::exact::ensure_exact;
use super::function::{Evaluator, Kernel};
use super::map::{EigenRequest, Eigenmap, KernelMap, PreImage, training_scores};
use super::model::{KernelPca, KernelPcaOptions, ask_range, precomputed_part};
use super::nystrom::Among;
use crate::error::{Result, require};
use crate::kernels::{Floats, MatrixView};
use crate::memory::{collect, tabulate, zeros};
use crate::models::traits::Fit;
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::Precision;
use crate::sources::{Dense, Source, check_entries, each_dense, load};
use crate::state::as_fitted;

/// A linear kernel's axes may always take this many entries.
const AXIS_ENTRIES: usize = 10_000_000;

/// The rising positions of the landmarks, unless every row is in the basis.
fn landmarks(rows: usize, options: &KernelPcaOptions) -> Result<Option<Vec<usize>>> {
    if let Some(given) = &options.landmark_indices {
        let rising =
            given.is_sorted_by(|a, b| a < b) && given.last().is_some_and(|&last| last < rows);
        require!(rising, "the landmarks must be rising positions of rows");
        return Ok(Some(given.clone()));
    }
    let Some(count) = options.landmarks.filter(|&count| count < rows) else { return Ok(None) };
    require!(count > 0, "there must be at least one landmark");
    let (mut all, mut random) = (collect(0..rows)?, Random::new(options.seed));
    (0..count).for_each(|i| all.swap(i, i + random.below(rows - i)));
    all.truncate(count);
    all.sort_unstable();
    Ok(Some(all))
}

/// A float64 copy of the landmarks, or else of every row.
fn basis_of(cx: &Ctx, source: &dyn Source, landmarks: Option<&[usize]>) -> Result<Array2<f64>> {
    let (rows, columns) = source.shape();
    let mut basis = zeros(landmarks.map_or(rows, <[usize]>::len), columns)?;
    each_dense(cx, source, |first, entries| {
        for i in 0..entries.rows() {
            if let Some(to) =
                landmarks.map_or(Some(first + i), |all| all.binary_search(&(first + i)).ok())
            {
                entries.read_run(i, basis.row_mut(to).into_slice().expect("row-major"));
            }
        }
        cx.check()
    })?;
    Ok(basis)
}

/// The eigenpairs, and the evaluator of the kernel where the core computes it.
fn decompose(
    cx: &Ctx,
    source: &dyn Source,
    landmarks: Option<&[usize]>,
    options: &KernelPcaOptions,
) -> Result<(Eigenmap, Option<Evaluator>)> {
    let &KernelPcaOptions { kernel, count, direct, to_rounding, precomputed, .. } = options;
    let wanted = EigenRequest { count, direct, to_rounding, precision: source.precision() };
    let (rows, columns) = source.shape();
    let size = landmarks.map_or(rows, <[usize]>::len);
    let most = count.unwrap_or(size).min(size);
    // The axes of very wide sparse rows could dwarf both the rows and their kernel matrix.
    let small = most.min(columns) * columns <= size.saturating_mul(size).max(AXIS_ENTRIES);
    let linear = kernel == Kernel::Linear && !precomputed && options.between.is_none();
    if linear && (small || options.row_values.is_none()) {
        // Without a count, no null component is kept, so none needs to be computed.
        let count = (count.is_some() || landmarks.is_some()).then_some(most);
        return Ok((Eigenmap::fit_linear(cx, source, EigenRequest { count, ..wanted })?, None));
    }
    if let (Some(of_rows), Some(of_basis)) = (&options.row_values, &options.basis_values) {
        if landmarks.is_none() {
            ensure_exact(rows, count, true)?;
            let matrix = ask_range(cx, of_basis, 0..rows)?;
            return Ok((Eigenmap::fit_precomputed(cx, matrix.view().into(), wanted)?, None));
        }
        let matrix = ask_range(cx, of_basis, 0..size)?;
        let among = Among { matrix, constant: 0.0, known: Precision::Double };
        let against = |part| ask_range(cx, of_rows, part);
        return Ok((Eigenmap::fit_nystrom(cx, rows, among, &against, wanted)?, None));
    }
    let all = load(cx, source)?;
    let entries = all.entries();
    if precomputed {
        require!(
            rows == columns,
            "A precomputed kernel must be a square matrix, but is {rows} by {columns}."
        );
        check_entries(cx, source)?;
    }
    match landmarks {
        None if precomputed => Ok((Eigenmap::fit_precomputed(cx, entries, wanted)?, None)),
        Some(chosen) if precomputed => {
            let matrix = tabulate((size, size), |(i, j)| entries.get(chosen[i], chosen[j]))?;
            let among = Among { matrix, constant: 0.0, known: entries.precision() };
            let against = |part| precomputed_part(entries, part, landmarks);
            Ok((Eigenmap::fit_nystrom(cx, rows, among, &against, wanted)?, None))
        }
        None => {
            let evaluator = Evaluator::for_data(cx, kernel, entries)?;
            Ok((Eigenmap::fit(cx, &evaluator, entries, wanted)?, Some(evaluator)))
        }
        Some(_) => {
            let basis = basis_of(cx, &Dense::from(entries), landmarks)?;
            let (found, evaluator) =
                Eigenmap::fit_landmarks(cx, kernel, entries, basis.view().into(), wanted)?;
            Ok((found, Some(evaluator)))
        }
    }
}

impl Fit for KernelPca<'static> {
    type Options = KernelPcaOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &KernelPcaOptions) -> Result<Self> {
        let (rows, precision) = (source.shape().0, source.precision());
        require!(rows > 1, "Found {rows} sample(s) (n_samples = {rows}), and 2 are needed.");
        require!(
            !options.precomputed || options.inverse_ridge.is_none(),
            "Cannot fit_inverse_transform with a precomputed kernel."
        );
        let landmarks = landmarks(rows, options)?;
        let (found, evaluator) = decompose(cx, source, landmarks.as_deref(), options)?;
        let found = if options.drop_null || options.count.is_none() {
            found.without_null()?
        } else {
            found
        };
        let vectors = Floats::from(found.vectors).into_precision(precision)?;
        let mut model = Self {
            signatures: as_fitted::signatures(vectors.entries())?,
            vectors: vectors.into(),
            values: found.values,
            roots: found.roots,
            kernel_mean: found.kernel_mean,
            total: Some(found.total),
            landmarks,
            precision,
            options: options.clone(),
            indefinite: found.indefinite,
            converged: found.converged,
            ..Self::default()
        };
        let origin = match found.map {
            KernelMap::Dual { coefficients, offsets } => {
                (model.coefficients, model.offsets) = (Some(coefficients), Some(offsets));
                evaluator.map(|own| [own.standardizer.mean, own.standardizer.mean_low])
            }
            KernelMap::Primal { mean, axes } => {
                model.axes = Some(axes);
                Some(mean)
            }
        };
        (model.origin, model.origin_low) = origin.map(|[high, low]| (high, low)).unzip();
        if !options.basis_is_kept {
            model.basis = basis_of(cx, source, model.landmarks.as_deref())?.into();
        }
        if let Some(ridge) = options.inverse_ridge {
            model.learn_inverse(cx, source, ridge)?;
        }
        Ok(model)
    }

    fn work((rows, columns): (usize, usize), options: &KernelPcaOptions) -> f64 {
        let kernel = (rows as f64).powi(2) * columns as f64 + 4.0 * (rows as f64).powi(3);
        if options.row_values.is_some() { f64::INFINITY } else { kernel }
    }

    fn converged(&self) -> bool {
        self.converged
    }
}

impl KernelPca<'_> {
    /// Regresses the basis on its own scores.
    fn learn_inverse(&mut self, cx: &Ctx, source: &dyn Source, ridge: f64) -> Result<()> {
        let (landmarks, vectors) = (self.landmarks.as_deref(), Dense::from(self.vectors.entries()));
        ensure_exact(landmarks.map_or(source.shape().0, <[usize]>::len), None, true)?;
        let vectors = basis_of(cx, &vectors, landmarks)?;
        let scores = training_scores(MatrixView::from(vectors.view()), &self.roots)?;
        let (scores, rows) =
            (scores.into_precision(self.precision)?, basis_of(cx, source, landmarks)?);
        let among = (&Dense::from(scores.entries()) as &dyn Source, scores.entries());
        let inverse =
            self.with_score_kernel(cx, among, |kernel| PreImage::fit(cx, kernel, rows, ridge))?;
        (self.weights, self.restored_mean) = (Some(inverse.weights), Some(inverse.mean));
        self.basis_scores = Some(scores.into());
        Ok(())
    }
}
