//! The kernel between a few rows and a basis as it lies in memory. Moving and packing the basis for a
//! blocked product would cost more than the kernel values.

use ndarray::{Array2, ArrayView2};

use super::function::{Evaluator, Kernel};
use crate::error::Result;
use crate::kernels::{Elementary, MatrixView, dot, product, vectorized};
use crate::memory::{zeroed, zeros};
use crate::parallel::{Ctx, Split};
use crate::sources::all_finite;

/// The most rows for which reading the basis once for each is quicker than a blocked product.
const FEW_ROWS: usize = 8;

/// The kernel, less its constant, between `entries` and `basis`, times `coefficients`. The result is
/// `None` for more than [`FEW_ROWS`], for the cosine kernel, and where a shape is wrong or a value is
/// not finite. The blocked product takes those rows, and explains any error.
pub fn times(
    cx: &Ctx,
    Evaluator { kernel, standardizer }: &Evaluator,
    [entries, basis]: [MatrixView; 2],
    coefficients: ArrayView2<f64>,
) -> Result<Option<Array2<f64>>> {
    let (count, columns) = (entries.rows(), entries.columns());
    let root = if let Kernel::Rbf { gamma } = kernel { Some(gamma.sqrt()) } else { None };
    // Differences do not depend on the origin, but dot products do.
    let suits = *kernel != Kernel::Cosine && (root.is_some() || !standardizer.centres());
    let fitting = (basis.rows(), basis.columns()) == (coefficients.nrows(), columns);
    if !((1..=FEW_ROWS).contains(&count) && columns > 0 && suits && fitting) {
        return Ok(None);
    }
    let (rows, mut values) = (entries.to_array()?, zeros::<f64>(basis.rows(), count)?);
    let (rows, all) =
        (rows.as_slice().expect("row-major"), values.as_slice_mut().expect("row-major"));
    let split = Split::new(basis.rows(), 4 * count * (columns + 32), 1);
    cx.each(split.parts().zip(all.chunks_mut(split.size * count)), |(part, values)| {
        let mut copy = zeroed(columns)?;
        vectorized(
            #[inline(always)]
            || {
                for (j, values) in part.zip(values.chunks_exact_mut(count)) {
                    let point = basis.row_or_copy(j, &mut copy);
                    for (value, row) in values.iter_mut().zip(rows.chunks_exact(columns)) {
                        *value = match root {
                            Some(root) => -squared_distance(row, point, root),
                            None => dot(row, point),
                        };
                    }
                }
            },
        );
        Ok(())
    })?;
    let finite = (dot(rows, rows).is_finite() && all_finite(all))
        && vectorized(
            #[inline(always)]
            || {
                if root.is_some() {
                    all.iter_mut().for_each(|value| *value = value.exp_m1_negative());
                }
                kernel.apply_to_products(all)
            },
        );
    finite.then(|| product(cx, values.t(), coefficients)).transpose()
}

/// `‖(a − b)·factor‖²`.
#[inline(always)]
fn squared_distance(a: &[f64], b: &[f64], factor: f64) -> f64 {
    let ((a_groups, a_rest), (b_groups, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let (square, mut sums) = (|a: f64, b: f64| ((a - b) * factor).powi(2), [0.0; 8]);
    for (a, b) in a_groups.iter().zip(b_groups) {
        for lane in 0..8 {
            sums[lane] += square(a[lane], b[lane]);
        }
    }
    // Without the barrier the compiler narrows the loop above to suit this sum.
    let [s, t, u, v, w, x, y, z] = std::hint::black_box(sums);
    let rest: f64 = a_rest.iter().zip(b_rest).map(|(&a, &b)| square(a, b)).sum();
    ((s + w) + (t + x)) + ((u + y) + (v + z)) + rest
}
