//! The options of a kernel PCA, its fitted state, and what it does with new rows.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::function::{Evaluator, Kernel};
use super::map::{KernelMap, KernelRows, Origin, PreImage, training_scores};
use crate::error::{Error, Result, require};
use crate::kernels::{Floats, MatrixView};
use crate::maps::{LinearMap, Standardizer, inverse_or_zero};
use crate::memory::tabulate;
use crate::models::projection::Projection;
use crate::models::traits::{Model, Scores};
use crate::parallel::Ctx;
use crate::real::Precision;
use crate::sources::{Dense, Source, check_entries, load};
use crate::state::{Function, Matrix, Value, as_fitted, model, options};

options! {
    /// The options of a [`KernelPca`].
    pub struct KernelPcaOptions {
        /// The kernel function; linear by default.
        pub kernel: Kernel = Kernel::Linear,
        /// Each row holds its kernel values against the training rows, and `kernel` is not used.
        pub precomputed: bool = false,
        /// The number of components. `None` keeps every component with a positive eigenvalue.
        pub count: Option<usize> = None,
        /// Drop the components whose eigenvalue is zero.
        pub drop_null: bool = false,
        /// Approximate the kernel through this many rows (Nyström). Memory then does not grow with
        /// the rows.
        pub landmarks: Option<usize> = None,
        /// The seed for the choice of landmarks.
        pub seed: u64 = 0,
        /// The rising positions of the landmarks, in place of a random choice.
        pub landmark_indices: Option<Vec<usize>> = None,
        /// Learn the map back to rows, by kernel ridge regression with this penalty.
        pub inverse_ridge: Option<f64> = None,
        /// Rule out the Lanczos solver.
        pub(crate) direct: bool = false,
        /// Continue the Lanczos solver until only rounding error is left.
        pub(crate) to_rounding: bool = false,
        /// The caller keeps the basis, which is the training rows or the landmarks.
        pub(crate) basis_is_kept: bool = false,
        /// For a kernel that the caller computes: given the start and the end of a range of the rows
        /// in hand, it returns their kernel values against the basis.
        pub(crate) row_values: Option<Function> = None,
        /// The function that gives the kernel values of a range of the basis' own rows.
        pub(crate) basis_values: Option<Function> = None,
        /// For a kernel that the core does not know: it returns the kernel between two matrices.
        pub(crate) between: Option<Function> = None,
    }
}

model! {
    /// A fitted kernel PCA. An indefinite kernel keeps its positive part.
    pub struct KernelPca<'a> {
        /// The rows that are landmarks. The map of a fit with landmarks reads no eigenpair.
        landmarks: Option<Vec<usize>> = landmark_indices_ => Any;
        vectors: Matrix<'a> = eigenvectors_ [rows, components] => Transform if Self::is_exact => Spectrum | Monitor;
        values: Vec<f64> = eigenvalues_ [components] => Transform if Self::is_exact => Spectrum | Monitor;
        /// The roots of the fitted eigenvalues, and the signatures of the fitted eigenvectors.
        roots: Vec<f64> = _roots => Any;
        signatures: Vec<f64> = _signatures => Transform | Monitor;
        /// The fitted scores are `kernel(x, basis)·coefficients − offsets`, unless there are `axes`.
        coefficients: Option<Array2<f64>> = _coefficients [basis, fitted] => Transform | Monitor;
        offsets: Option<Array1<f64>> = _offsets [fitted] => Transform | Monitor;
        /// The principal axes, where a linear kernel was solved from the rows themselves.
        axes: Option<Array2<f64>> = _axes => Transform | Monitor;
        /// The point, in two terms, that the core's kernels measure rows from. A kernel that the
        /// caller computes has none.
        origin: Option<Vec<f64>> = _origin [columns] => Transform | Monitor;
        origin_low: Option<Vec<f64>> = _origin_low [columns] => Transform | Monitor;
        /// The mean of the kernel matrix, and the sum of all eigenvalues. Older models have neither.
        kernel_mean: Option<f64> = _kernel_mean => Monitor;
        total: Option<f64> = _total => Spectrum;
        /// The map back to rows: its weights, the mean that it adds, and the scores of the basis.
        weights: Option<Array2<f64>> = dual_coef_ [scored, restored].exact => Inverse;
        restored_mean: Option<Array1<f64>> = _restored_mean [restored] => Inverse;
        basis_scores: Option<Matrix<'a>> = X_transformed_fit_ => Inverse;
        precision: Precision = _single => Any;
        /// The training rows or the landmarks, unless the caller keeps them.
        basis: Matrix<'a>;
        options: KernelPcaOptions;
        indefinite: bool;
        converged: bool;
    }
    notes {
        rank: usize = Self::rank;
        indefinite: bool = |m| m.indefinite;
        in_range: bool = |m| m.values[..m.rank()].iter().all(|&value| m.precision.holds(value));
    }
}

/// The one matrix that a caller's function returns.
pub(super) fn ask(cx: &Ctx, function: &Function, arguments: Vec<Value>) -> Result<Array2<f64>> {
    Ok(function.0(cx, arguments)?.pop().unwrap_or_default())
}

pub(super) fn ask_range(cx: &Ctx, function: &Function, rows: Range<usize>) -> Result<Array2<f64>> {
    ask(cx, function, [rows.start, rows.end].map(|at| Value::Count(at as u64)).into())
}

/// Some rows of a precomputed kernel, in the columns of any landmarks.
pub(super) fn precomputed_part(
    kernel: MatrixView,
    rows: Range<usize>,
    landmarks: Option<&[usize]>,
) -> Result<Array2<f64>> {
    let Some(columns) = landmarks else { return kernel.row_range(rows).to_array() };
    require!(columns.iter().all(|&j| j < kernel.columns()), "landmark_indices_ is out of range");
    tabulate((rows.len(), columns.len()), |(i, j)| kernel.get(rows.start + i, columns[j]))
}

impl KernelPca<'_> {
    /// The eigenvalues of the centred kernel matrix, largest first.
    pub fn eigenvalues(&self) -> ArrayView1<'_, f64> {
        ArrayView1::from(&self.values)
    }

    /// The unit eigenvectors of the centred kernel matrix, in columns.
    pub fn eigenvectors(&self) -> ArrayView2<'_, f64> {
        self.vectors.view()
    }

    fn is_exact(&self) -> bool {
        self.landmarks.is_none()
    }

    fn rank(&self) -> usize {
        self.roots.iter().filter(|&&root| root > 0.0).count()
    }

    /// The scores of the training rows.
    pub(crate) fn training_scores(&self) -> Result<Floats> {
        training_scores(self.vectors.entries(), &self.roots)
    }

    fn origin_terms(&self) -> Option<[Vec<f64>; 2]> {
        Some([self.origin.clone()?, self.origin_low.clone()?])
    }

    /// The root of an eigenvalue: that of the fitted component at `place`, while it is as fitted.
    pub(super) fn root_of(&self, value: f64, place: usize) -> f64 {
        let twin = self.roots.get(place).copied();
        twin.filter(|&root| as_fitted::is_square_of(value, root, self.precision))
            .unwrap_or(value.sqrt())
    }

    /// Where each eigenvector comes from; `None` if every eigenpair is as fitted.
    fn origins(&self) -> Result<Option<Vec<Origin>>> {
        let (vectors, known, roots) = (self.vectors.entries(), &self.signatures, &self.roots);
        let now = as_fitted::signatures(vectors)?;
        require!(now.iter().all(|x| x.is_finite()), "eigenvectors_ contains NaN or infinity.");
        require!(self.values.iter().all(|&value| value >= 0.0), "eigenvalues_ must be at least 0.");
        let origin = |(at, (&value, &signature)): (usize, (&f64, &f64))| {
            let place =
                as_fitted::place_by_signature(at, signature, known).filter(|&i| i < roots.len());
            let root = self.root_of(value, place.unwrap_or(at));
            let sign = |i: usize| if known[i] == signature { 1.0 } else { -1.0 };
            match place {
                Some(i) if root == roots[i] => Origin::Fitted(i, sign(i)),
                Some(i) if roots[i] > 0.0 => {
                    Origin::Fitted(i, sign(i) * roots[i] * inverse_or_zero(root))
                }
                Some(_) | None => Origin::Vector(
                    Array1::from_shape_fn(vectors.rows(), |row| vectors.get(row, at)),
                    root,
                ),
            }
        };
        let origins: Vec<_> = self.values.iter().zip(&now).enumerate().map(origin).collect();
        let unmoved =
            |(at, origin): (usize, &Origin)| matches!(origin, Origin::Fitted(i, 1.0) if *i == at);
        Ok((origins.len() != roots.len() || !origins.iter().enumerate().all(unmoved))
            .then_some(origins))
    }

    /// The map to scores, after any edit of the eigenpairs.
    pub(super) fn map(&self, cx: &Ctx, basis: &dyn Source) -> Result<KernelMap> {
        let map =
            match (self.axes.clone().zip(self.origin_terms()), &self.coefficients, &self.offsets) {
                (Some((axes, mean)), ..) => KernelMap::Primal { mean, axes },
                (None, Some(coefficients), Some(offsets)) => {
                    KernelMap::Dual { coefficients: coefficients.clone(), offsets: offsets.clone() }
                }
                _ => return Err(Error::Unset { attribute: "_coefficients" }),
            };
        match if self.is_exact() { self.origins()? } else { None } {
            Some(origins) => {
                let given = self.options.basis_values.as_ref();
                self.with_kernel(cx, [basis, basis], given, |rows| {
                    map.rearranged(cx, &origins, rows)
                })
            }
            None => Ok(map),
        }
    }

    /// Runs `job` on the kernel between `rows` and `basis`, which the function `given` may compute.
    pub(super) fn with_kernel<R>(
        &self,
        cx: &Ctx,
        [rows, basis]: [&dyn Source; 2],
        given: Option<&Function>,
        job: impl FnOnce(KernelRows) -> Result<R>,
    ) -> Result<R> {
        if self.axes.is_some() {
            // The axes take the place of every kernel value.
            return job(KernelRows::Given { rows, values: &|_| Ok(Array2::default((0, 0))) });
        }
        if let Some(function) = given {
            return job(KernelRows::Given { rows, values: &|part| ask_range(cx, function, part) });
        }
        if self.options.precomputed {
            check_entries(cx, rows)?;
            let (all, landmarks) = (load(cx, rows)?, self.landmarks.as_deref());
            let values = |part| precomputed_part(all.entries(), part, landmarks);
            return job(KernelRows::Given { rows, values: &values });
        }
        let (basis, mut evaluator) =
            (load(cx, basis)?, Evaluator::plain(self.options.kernel, basis.shape().1));
        if let Some(origin) = self.origin_terms() {
            evaluator.standardizer = Standardizer::fitted(origin, None);
        }
        job(KernelRows::Own { rows, evaluator: &evaluator, basis: basis.entries() })
    }

    /// The scores of rows, under a `basis` that the caller keeps.
    pub(crate) fn scores_by(
        &self,
        cx: &Ctx,
        rows: &dyn Source,
        basis: &dyn Source,
    ) -> Result<Floats> {
        let (map, given) = (self.map(cx, basis)?, self.options.row_values.as_ref());
        self.with_kernel(cx, [rows, basis], given, |rows| map.transform(cx, rows))
    }

    /// The projection of a linear kernel, under a `basis` that the caller keeps.
    pub(crate) fn affine_by(&self, cx: &Ctx, basis: &dyn Source) -> Result<Projection> {
        let KernelMap::Primal { mean, axes } = self.map(cx, basis)? else {
            let problem =
                "A KernelPCA has a projection only with a linear kernel whose axes it stores.";
            return Err(Error::Invalid(problem.into()));
        };
        Projection::of(LinearMap::new(&Standardizer::fitted(mean, None), axes.view().into()))
    }

    /// Runs `job` on the kernel between some `scores` and the scores of the basis.
    pub(super) fn with_score_kernel<R>(
        &self,
        cx: &Ctx,
        (scores, basis): (&dyn Source, MatrixView),
        job: impl FnOnce(KernelRows) -> Result<R>,
    ) -> Result<R> {
        let Some(between) = &self.options.between else {
            let evaluator = &Evaluator::plain(self.options.kernel, basis.columns());
            return job(KernelRows::Own { rows: scores, evaluator, basis });
        };
        let all = load(cx, scores)?;
        let values = |part| {
            let sides = [all.entries().row_range(part).to_array()?, basis.to_array()?];
            ask(cx, between, sides.map(|side| Value::Matrix(side.into())).into())
        };
        job(KernelRows::Given { rows: scores, values: &values })
    }
}

impl Model for KernelPca<'_> {
    fn size(&self) -> usize {
        /// The work for one row where a caller's function may make it too long to run unwatched.
        const LONG: usize = 1 << 30;
        let KernelPcaOptions { row_values, between, .. } = &self.options;
        let dual = self.coefficients.as_ref().or(self.weights.as_ref());
        let columns = self.origin.as_ref().map_or(0, Vec::len);
        match (&self.axes, dual) {
            (Some(axes), _) if self.weights.is_none() => axes.len(),
            (_, Some(dual)) if row_values.is_none() && between.is_none() => {
                dual.nrows() * (dual.ncols() + columns + 64)
            }
            _ => LONG,
        }
    }
}

impl Scores for KernelPca<'_> {
    fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        self.scores_by(cx, rows, &Dense::from(self.basis.entries()))
    }

    /// The learned pre-image of scores, which needs [`KernelPcaOptions::inverse_ridge`].
    fn rows_of(&self, cx: &Ctx, scores: &dyn Source) -> Result<Floats> {
        let (Some(weights), Some(mean), Some(basis)) =
            (&self.weights, &self.restored_mean, &self.basis_scores)
        else {
            return Err(Error::Invalid("The fit did not learn the map back to rows.".into()));
        };
        let inverse = PreImage { weights: weights.clone(), mean: mean.clone() };
        self.with_score_kernel(cx, (scores, basis.entries()), |scores| inverse.restore(cx, scores))
    }

    fn affine(&self, cx: &Ctx) -> Result<Projection> {
        self.affine_by(cx, &Dense::from(self.basis.entries()))
    }
}
