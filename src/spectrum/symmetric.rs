//! The largest eigenpairs of a symmetric matrix, by block Lanczos or in full, whichever is cheaper.

use ndarray::{Array2, ArrayView2, Axis};

use super::cost::{eigh_bytes, lanczos_for_matrix};
use crate::error::Result;
use crate::kernels::{Symmetric, dot, vectorized};
use crate::memory::{copy, ensure, fits};
use crate::parallel::Ctx;
use crate::solvers::lanczos::{Accuracy, End};
use crate::solvers::{Pairs, eigh_top};

pub struct Leading {
    pub pairs: Pairs,
    /// The matrix has an eigenvalue at least this low.
    pub lowest: f64,
    pub converged: bool,
}

/// Subtracts each row's mean. `ones` is a row of ones.
fn centre_rows(mut rows: Array2<f64>, ones: &[f64]) -> Array2<f64> {
    for row in rows.outer_iter_mut() {
        let row = row.into_slice().expect("row-major");
        vectorized(
            #[inline(always)]
            || {
                let mean = dot(row, ones) / row.len() as f64;
                row.iter_mut().for_each(|entry| *entry -= mean);
            },
        );
    }
    rows
}

/// The top `count` pairs of `unit·matrix`, whose largest entry should be near 1. With `centre`, the
/// means of its rows and columns are removed first. `direct` rules out Lanczos.
pub fn leading_pairs(
    cx: &Ctx,
    (matrix, unit): (&Symmetric, f64),
    count: usize,
    accuracy: Accuracy,
    [centre, direct]: [bool; 2],
) -> Result<Leading> {
    let order = matrix.order;
    if let Some(options) = lanczos_for_matrix(order, count, accuracy).filter(|_| !direct) {
        let ones = vec![1.0; order];
        let centre_rows = |rows| centre_rows(rows, &ones);
        let apply = |vectors: ArrayView2<f64>| match centre {
            true => {
                matrix.scaled_times(cx, centre_rows(copy(vectors)?).view(), unit).map(centre_rows)
            }
            false => matrix.scaled_times(cx, vectors, unit),
        };
        let found = options.run(cx, &apply, None)?;
        let converged = found.end == End::Converged;
        if converged || !fits(eigh_bytes(order)) {
            return Ok(Leading { pairs: found.pairs, lowest: found.lowest, converged });
        }
    }
    ensure(eigh_bytes(order), "ask for fewer components")?;
    let mut full = matrix.to_full::<f64>(cx, unit)?;
    if centre {
        let means = full.sum_axis(Axis(1)) / order as f64;
        let overall = means.sum() / order as f64;
        for (mut row, mean) in full.outer_iter_mut().zip(&means) {
            row.zip_mut_with(&means, |value, other| *value -= (mean + other) - overall);
        }
    }
    let (mut pairs, lowest) = eigh_top(cx, full, count, &|_| count)?;
    pairs.values.truncate(count);
    Ok(Leading { pairs, lowest, converged: true })
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use ndarray::{ArrayViewMut2, s};

    use super::*;
    use crate::kernels::testing::*;
    use crate::real::Precision;

    #[test]
    fn the_search_and_the_eigensolver_find_the_same_pairs() {
        let (cx, order, accuracy) = (&Ctx::default(), 160, Accuracy::of(Precision::Double));
        assert!(lanczos_for_matrix(order, 2, accuracy).is_some());
        // The constant is an eigenvector of its own, which centring removes.
        let centred = plain_cross(&with_singular_values((order, 3), &[1.0, 0.8, 0.5]).t());
        let matrix = &centred + 2.0 / order as f64;
        let fill = |rows: Range<usize>, columns: &Range<usize>, mut tile: ArrayViewMut2<f64>| {
            tile.assign(&(&matrix.slice(s![rows, columns.clone()]) * 4.0));
            Ok(())
        };
        let tiles = Symmetric::build(cx, order, Ok, fill).unwrap();
        for (centre, matrix, values) in
            [(false, &matrix, [2.0, 1.0]), (true, &centred, [1.0, 0.64])]
        {
            for direct in [false, true] {
                let found =
                    leading_pairs(cx, (&tiles, 0.25), 2, accuracy, [centre, direct]).unwrap();
                assert!(found.converged && found.lowest.abs() < 1e-13);
                assert_values(&found.pairs.values, &values, 1e-13);
                assert_eq!(found.pairs.vectors.nrows(), 2);
                assert_eigenpairs(matrix, &values, &found.pairs.vectors, 1e-9);
            }
        }
    }
}
