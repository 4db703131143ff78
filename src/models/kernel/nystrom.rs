//! The Nyström approximation: PCA of the features `k·K^(−1/2)`, for the landmarks' own kernel matrix
//! `K`. One pass gives the features' moments, and a second, far cheaper one the eigenvectors.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::function::{Evaluator, Kernel};
use super::map::{
    Against, EigenRequest, Eigenmap, KernelMap, clear_null, inverse_roots, is_indefinite,
    null_fraction,
};
use crate::error::{Result, require};
use crate::kernels::{MatrixView, product};
use crate::memory::{copy, ensure, tabulate, zeros};
use crate::moments::Moments;
use crate::parallel::{Ctx, steps};
use crate::real::{Precision, largest};
use crate::solvers::eigh;
use crate::sources::{Dense, Detail, Source};
use crate::spectrum::{RESOLVED, rules};

/// The landmarks' kernel matrix less a `constant`, with entries that are good to `known`.
pub struct Among {
    pub matrix: Array2<f64>,
    pub constant: f64,
    pub known: Precision,
}

fn symmetrized(matrix: ArrayView2<f64>) -> Result<Array2<f64>> {
    tabulate(matrix.dim(), |(i, j)| 0.5 * (matrix[[i, j]] + matrix[[j, i]]))
}

impl Among {
    /// The map from kernel values to features, in rows; its condition number, squared; and whether
    /// the kernel is indefinite.
    ///
    /// Adding the constant would round away all else in a wide kernel. So the landmarks' mean feature,
    /// which carries the constant, is split off, and what is left is formed without it.
    fn whitening(&self, cx: &Ctx) -> Result<(Array2<f64>, f64, bool)> {
        let mut matrix = symmetrized(self.matrix.view())?;
        let (order, mut means) = (matrix.nrows(), matrix.mean_axis(Axis(0)).expect("not empty"));
        let (overall, split) = (means.mean().expect("not empty"), self.constant > 0.0);
        let length = self.constant + overall;
        means -= overall;
        for ((i, j), entry) in matrix.indexed_iter_mut().filter(|_| split) {
            *entry -= (means[i] + means[j]) + overall + means[i] * means[j] / length;
        }
        let mut basis = eigh(cx, matrix, &|all| all.len())?;
        let top = largest(&basis.values).max(if split { largest(&self.matrix) } else { 0.0 });
        let indefinite = is_indefinite(basis.values[order - 1], top, self.known);
        let rank = clear_null(&mut basis.values, null_fraction(self.known) * top, None);
        let mut map = zeros(rank + 1, order)?;
        for ((mut row, vector), root) in map
            .outer_iter_mut()
            .zip(basis.vectors.outer_iter())
            .zip(inverse_roots(&basis.values[..rank]))
        {
            let shift = if split {
                (vector.sum() + vector.dot(&means) / length) / order as f64
            } else {
                0.0
            };
            row.assign(&((&vector - shift) * root));
        }
        map.row_mut(rank).fill(if split { length.sqrt().recip() / order as f64 } else { 0.0 });
        Ok((map, top / basis.values[rank.saturating_sub(1)], indefinite))
    }
}

impl Eigenmap {
    /// The Nyström fit of a kernel that the core computes.
    pub fn fit_landmarks(
        cx: &Ctx,
        kernel: Kernel,
        entries: MatrixView,
        landmarks: MatrixView,
        options: EigenRequest,
    ) -> Result<(Self, Evaluator)> {
        ensure(64.0 * (landmarks.rows() as f64).powi(2), "use fewer landmarks (n_landmarks)")?;
        let evaluator = Evaluator::for_data(cx, kernel, entries)?;
        let basis = evaluator.points(cx, landmarks)?;
        let matrix = evaluator.matrix(cx, landmarks, &basis)?;
        let among = Among { matrix, constant: kernel.constant(), known: Precision::Double };
        let against = |rows: Range<usize>| evaluator.matrix(cx, entries.row_range(rows), &basis);
        Ok((Self::fit_nystrom(cx, entries.rows(), among, &against, options)?, evaluator))
    }

    pub fn fit_nystrom(
        cx: &Ctx,
        rows: usize,
        among: Among,
        against: Against,
        options: EigenRequest,
    ) -> Result<Self> {
        let (landmarks, quiet) = (among.matrix.nrows(), &cx.silent());
        require!(rows > 1, "found {rows} sample(s) (n_samples = {rows}), and 2 are needed");
        let outputs = options.count.map_or(landmarks, |count| count.min(landmarks));
        ensure(16.0 * rows as f64 * outputs as f64, "ask for fewer components")?;
        let (whitening, condition, indefinite) = among.whitening(cx)?;
        // Whitening the moments is cheaper than whitening the rows, but magnifies their rounding.
        let first = condition * RESOLVED > 1.0;
        let chunks = steps(0..rows, ((1 << 22) / landmarks).max(8 * landmarks));
        cx.begin("landmark kernel", rows);
        let mut total: Option<Moments> = None;
        for chunk in chunks.clone() {
            let kernel = against(chunk.clone())?;
            require!(kernel.dim() == (chunk.len(), landmarks), "the kernel has the wrong shape");
            let values = if first { product(quiet, kernel.view(), whitening.t())? } else { kernel };
            let moments =
                Dense::from(MatrixView::from(values.view())).moments(quiet, Detail::FULL)?;
            total = Some(if let Some(total) = total { total.merge(cx, moments)? } else { moments });
            cx.advance(chunk.len())?;
        }
        let mut total = total.expect("there are rows");
        let (standardizer, unit) = total.common_standardizer(cx)?;
        let mut features = total.take_scatter(&standardizer).expect("measured").into_matrix(cx)?;
        if !first {
            features =
                product(cx, product(cx, whitening.view(), features.view())?.view(), whitening.t())?;
        }
        let total = features.diag().sum() / unit / unit;
        let mut pairs = eigh(cx, symmetrized(features.view())?, &|all| outputs.min(all.len()))?;
        pairs.values.iter_mut().for_each(|value| *value = *value / unit / unit);
        let noise = null_fraction(among.known) * largest(&pairs.values);
        let rank = clear_null(&mut pairs.values, noise, None).min(outputs);
        let mut values = pairs.values[..rank].to_vec();
        values.resize(options.count.map_or(rank, |_| outputs), 0.0);
        let mut coefficients = zeros(landmarks, values.len())?;
        let real = product(cx, whitening.t(), pairs.vectors.slice(s![..rank, ..]).t())?;
        coefficients.slice_mut(s![.., ..rank]).assign(&real);
        let mut vectors = zeros(rows, values.len())?;
        cx.begin("scores", rows);
        for chunk in chunks {
            let scores = product(quiet, against(chunk.clone())?.view(), coefficients.view())?;
            vectors.slice_mut(s![chunk.clone(), ..]).assign(&scores);
            cx.advance(chunk.len())?;
        }
        let mut offsets = vectors.mean_axis(Axis(0)).expect("there are rows");
        vectors -= &offsets;
        vectors *= &inverse_roots(&values);
        let flip = |column: ArrayView1<f64>| {
            Ok(rules::flips(copy(column.insert_axis(Axis(0)))?.view(), options.precision)[0])
        };
        let flips = vectors.columns().into_iter().map(flip).collect::<Result<Vec<_>>>()?;
        let signs = Array1::from_iter(flips.iter().map(|&flip| if flip { -1.0 } else { 1.0 }));
        vectors *= &signs;
        coefficients *= &signs;
        offsets *= &signs;
        let (roots, map) = (
            values.iter().map(|value| value.sqrt()).collect(),
            KernelMap::Dual { coefficients, offsets },
        );
        Ok(Self {
            values,
            roots,
            vectors,
            map,
            kernel_mean: None,
            total,
            indefinite,
            converged: true,
        })
    }
}
