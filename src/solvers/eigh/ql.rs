//! The eigenproblem of a small tridiagonal matrix, by implicit QL steps with Wilkinson's shift.

use ndarray::{Array2, ArrayViewMut2};

use crate::kernels::simd::vectorized;

/// An off-diagonal entry below this is dropped even between two zeros on the diagonal. That keeps
/// the squares in a rotation far from underflow.
const NEGLIGIBLE: f64 = f64::EPSILON * f64::EPSILON;
/// An eigenvalue takes about two steps. After this many, an off-diagonal entry need only be small
/// beside the matrix's norm, and no longer beside its neighbours on the diagonal.
const STRICT_STEPS: usize = 30;

/// Returns the eigenvalues in no order, and the eigenvectors in rows. The entries must be finite,
/// and the largest near 1.
pub fn solve(mut diagonal: Vec<f64>, mut off_diagonal: Vec<f64>) -> (Vec<f64>, Array2<f64>) {
    let order = diagonal.len();
    let mut vectors = Array2::eye(order);
    // QL keeps the digits of a graded matrix's small eigenvalues when its large entries come last.
    let reversed = order > 1 && diagonal[0].abs() > diagonal[order - 1].abs();
    if reversed {
        diagonal.reverse();
        off_diagonal.reverse();
        vectors = Array2::from_shape_fn((order, order), |(i, j)| f64::from(i + j + 1 == order));
    }
    off_diagonal.push(0.0);
    vectorized(
        #[inline(always)]
        || diagonalize(&mut diagonal, &mut off_diagonal, vectors.view_mut()),
    );
    (diagonal, vectors)
}

#[inline(always)]
fn diagonalize(d: &mut [f64], e: &mut [f64], vectors: ArrayViewMut2<f64>) {
    let (order, vectors) = (d.len(), vectors.into_slice().expect("row-major"));
    for first in 0..order {
        // Wilkinson's shift converges for every matrix (Parlett, The Symmetric Eigenvalue Problem).
        for step in 0.. {
            let floor = if step < STRICT_STEPS { NEGLIGIBLE } else { 0.25 * f64::EPSILON };
            let splits = |&i: &usize| {
                let coupled =
                    e[i].abs() > floor && e[i] * e[i] > 0.25 * NEGLIGIBLE * (d[i] * d[i + 1]).abs();
                !coupled
            };
            let last = (first..order).find(splits).expect("the last entry is zero");
            if last == first {
                break;
            }
            let ratio = (d[first + 1] - d[first]) / (2.0 * e[first]);
            let shift =
                d[first] - e[first] / (ratio + (ratio * ratio + 1.0).sqrt().copysign(ratio));
            let (mut pivot, mut sine, mut cosine, mut moved) = (d[last] - shift, 1.0, 1.0, 0.0);
            for i in (first..last).rev() {
                let (bulge, coupling) = (sine * e[i], cosine * e[i]);
                let length = (bulge * bulge + pivot * pivot).sqrt();
                (sine, cosine) =
                    if length > 1e-140 { (bulge / length, pivot / length) } else { (0.0, 1.0) };
                e[i + 1] = length;
                let lower = d[i + 1] - moved;
                let mixed = (d[i] - lower) * sine + 2.0 * cosine * coupling;
                moved = sine * mixed;
                (d[i + 1], pivot) = (lower + moved, cosine * mixed - coupling);
                let (above, below) = vectors[i * order..(i + 2) * order].split_at_mut(order);
                for (a, b) in above.iter_mut().zip(below) {
                    (*a, *b) = (cosine * *a - sine * *b, sine * *a + cosine * *b);
                }
            }
            (d[first], e[first], e[last]) = (d[first] - moved, pivot, 0.0);
        }
    }
}
