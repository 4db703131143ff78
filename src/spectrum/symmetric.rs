//! The largest eigenpairs of a symmetric matrix, by Krylov search or in full, whichever is cheaper.

use ndarray::{Array2, ArrayView2, Axis};

use super::cost::{eigh_bytes, formed_search};
use crate::error::Result;
use crate::linalg::krylov::{Accuracy, End};
use crate::linalg::{Pairs, Symmetric, eigh_top};
use crate::memory::{copy, ensure, fits};
use crate::parallel::Ctx;

pub struct Leading {
    pub pairs: Pairs,
    /// The matrix has an eigenvalue at least this low.
    pub lowest: f64,
    pub converged: bool,
}

fn centre_rows(mut rows: Array2<f64>) -> Array2<f64> {
    for mut row in rows.outer_iter_mut() {
        row -= row.sum() / row.len() as f64;
    }
    rows
}

/// The top `count` pairs of `unit·matrix`, whose largest cell should be near 1. With `centre`, the
/// means of its rows and columns are removed first. `direct` rules out the search.
pub fn leading_pairs(
    cx: &Ctx,
    (matrix, unit): (&Symmetric, f64),
    count: usize,
    accuracy: Accuracy,
    [centre, direct]: [bool; 2],
) -> Result<Leading> {
    let order = matrix.order;
    if let Some(search) = formed_search(order, count, accuracy).filter(|_| !direct) {
        let apply = |vectors: ArrayView2<f64>| match centre {
            true => Ok(centre_rows(matrix.times(cx, centre_rows(copy(vectors)?).view())?) * unit),
            false => Ok(matrix.times(cx, vectors)? * unit),
        };
        let found = search.run(cx, &apply, None)?;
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
