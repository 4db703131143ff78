//! The general matrix product (GEMM) on the current thread.
//!
//! With AVX2 or AVX-512 it runs the assembly of `private-gemm-x86`, the kernel inside faer, which
//! compiles in a small fraction of faer's time. Elsewhere it runs ndarray's product.

use ndarray::{ArrayView2, ArrayViewMut2, s};

use super::dots::add_dots;
use super::simd::{Float, axpy, dot, vectorized};
use super::tuning::product::{DOT_DEPTH, DOT_ROWS};
use crate::parallel::steps;

/// How a product is combined with its destination.
#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    Replace,
    Add,
    Subtract,
}

impl Update {
    fn sign<T: Float>(self) -> T {
        T::of(if self == Self::Subtract { -1.0 } else { 1.0 })
    }
}

/// Combines `a·b` with `out`.
pub fn gemm<T: Float>(
    mut out: ArrayViewMut2<T>,
    update: Update,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
) {
    assert!(out.dim() == (a.nrows(), b.ncols()) && a.ncols() == b.nrows());
    let done = match (out.dim(), a.ncols()) {
        ((0, _) | (_, 0), _) | (_, 0) => false,
        ((1, _), _) => row_times_matrix(out.view_mut(), update, a, b),
        ((_, 1), _) => row_times_matrix(out.view_mut().reversed_axes(), update, b.t(), a.t()),
        _ => {
            by_dots(out.view_mut(), update, a, b.t())
                || by_dots(out.view_mut().reversed_axes(), update, b.t(), a)
                || in_assembly(out.view_mut(), update, a, b)
        }
    };
    if !done {
        let kept = if update == Update::Replace { T::zero() } else { T::one() };
        ndarray::linalg::general_mat_mul(update.sign(), &a, &b, kept, &mut out);
    }
}

/// The product of one row and a matrix, which needs no packing. Returns false, and changes nothing,
/// unless the matrix is contiguous along the same axis as the row or the destination.
fn row_times_matrix<T: Float>(
    mut out: ArrayViewMut2<T>,
    update: Update,
    row: ArrayView2<T>,
    matrix: ArrayView2<T>,
) -> bool {
    let (sign, replace) = (update.sign::<T>(), update == Update::Replace);
    vectorized(
        #[inline(always)]
        || {
            if let (Some(row), Some(_)) = (row.as_slice(), matrix.column(0).to_slice()) {
                for (j, out) in out.row_mut(0).iter_mut().enumerate() {
                    let sum = dot(row, matrix.column(j).to_slice().expect("contiguous"));
                    *out = if replace { sum } else { *out + sign * sum };
                }
            } else if let (Some(out), Some(_)) = (out.as_slice_mut(), matrix.row(0).to_slice()) {
                if replace {
                    out.fill(T::zero());
                }
                for (i, &factor) in row.row(0).iter().enumerate() {
                    axpy(out, sign * factor, matrix.row(i).to_slice().expect("contiguous"));
                }
            } else {
                return false;
            }
            true
        },
    )
}

/// Writes `a·bᵀ` as dot products, where `a` has too few rows to repay packing `b`. Returns false, and
/// changes nothing, unless the rows are long and contiguous.
fn by_dots<T: Float>(
    mut out: ArrayViewMut2<T>,
    update: Update,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
) -> bool {
    let suits = update == Update::Replace
        && a.nrows() <= DOT_ROWS
        && a.ncols() >= DOT_DEPTH / 2
        && [out.strides(), a.strides(), b.strides()].iter().all(|strides| strides[1] == 1);
    if suits {
        out.fill(T::zero());
        for part in steps(0..a.ncols(), a.ncols().div_ceil(a.ncols().div_ceil(DOT_DEPTH))) {
            add_dots(a.slice(s![.., part.clone()]), b.slice(s![.., part]), out.view_mut());
        }
    }
    suits
}

/// A bound on the buffer that the assembly allocates in each thread's first product: twice the last
/// cache level, which it takes to be at least four times the level before.
#[cfg(target_arch = "x86_64")]
fn buffer_bytes() -> usize {
    let kibibytes = |index: usize| {
        let path = format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size");
        std::fs::read_to_string(path).ok()?.trim().strip_suffix('K')?.parse::<usize>().ok()
    };
    2048 * kibibytes(3).unwrap_or(32 << 10).max(4 * kibibytes(2).unwrap_or(0))
}

/// Returns false, and changes nothing, on a processor without AVX2 and FMA, or if a memory cap leaves
/// no room for the buffer.
#[cfg(target_arch = "x86_64")]
fn in_assembly<T: Float>(
    out: ArrayViewMut2<T>,
    update: Update,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
) -> bool {
    thread_local! {
        static HAS_BUFFER: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    }
    if !HAS_BUFFER.get() {
        let (one, mut product) = (ndarray::aview2(&[[T::one()]]).to_owned(), [[T::one()]]);
        HAS_BUFFER.set(crate::memory::with_room_for(buffer_bytes, || {
            call_assembly(ndarray::aview_mut2(&mut product), update, one.view(), one.view());
        }));
    }
    HAS_BUFFER.get() && call_assembly(out, update, a, b)
}

/// Returns false, and changes nothing, on a processor without AVX2 and FMA.
#[cfg(target_arch = "x86_64")]
fn call_assembly<T: Float>(
    mut out: ArrayViewMut2<T>,
    update: Update,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
) -> bool {
    use std::ptr::null;

    use private_gemm_x86::{Accum, DType, DstKind, IType, InstrSet};

    let instructions = if is_x86_feature_detected!("avx512f") {
        InstrSet::Avx512
    } else if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        InstrSet::Avx256
    } else {
        return false;
    };
    let sign: T = update.sign();
    // SAFETY: the instructions were detected, and the number type is `T`. Each pointer comes with
    // the strides of its own view, `gemm` checked that the shapes agree, and `out` is borrowed
    // exclusively. The null pointers switch off row indices, column indices and a diagonal factor.
    unsafe {
        private_gemm_x86::gemm(
            T::PRECISION.pick(DType::F32, DType::F64),
            IType::U64,
            instructions,
            a.nrows(),
            b.ncols(),
            a.ncols(),
            out.as_mut_ptr().cast(),
            out.strides()[0],
            out.strides()[1],
            null(),
            null(),
            DstKind::Full,
            if update == Update::Replace { Accum::Replace } else { Accum::Add },
            a.as_ptr().cast(),
            a.strides()[0],
            a.strides()[1],
            false,
            null(),
            0,
            b.as_ptr().cast(),
            b.strides()[0],
            b.strides()[1],
            false,
            (&raw const sign).cast(),
            1,
        );
    }
    true
}

#[cfg(not(target_arch = "x86_64"))]
fn in_assembly<T>(_: ArrayViewMut2<T>, _: Update, _: ArrayView2<T>, _: ArrayView2<T>) -> bool {
    false
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::kernels::testing::{assert_close, layouts, uniform, wide};

    #[test]
    fn products_replace_add_and_subtract_in_every_shape_and_layout() {
        fn check<T: Float>((rows, depth, columns): (usize, usize, usize), tolerance: f64) {
            let (a, b) = (uniform::<T>((rows, depth), 0), uniform::<T>((depth, columns), 1));
            let start = uniform::<T>((rows, columns), 2);
            let term = |i, j, k| a[[i, k]].wide() * b[[k, j]].wide();
            let plain: Array2<f64> = Array2::from_shape_fn(start.dim(), |(i, j)| {
                (0..depth).map(|k| term(i, j, k)).sum()
            });
            let cases = [
                (Update::Add, start.clone(), wide(&start) + &plain),
                (Update::Subtract, start.clone(), wide(&start) - &plain),
                (Update::Replace, start * T::nan(), plain),
            ];
            for (update, start, expected) in cases {
                for (i, j) in (0..4).flat_map(|i| (0..4).map(move |j| (i, j))) {
                    for mut out in layouts(&start) {
                        gemm(out.view_mut(), update, layouts(&a)[i].view(), layouts(&b)[j].view());
                        assert_close(&out, &expected, tolerance);
                    }
                }
            }
        }
        for shape in [(1, 1, 1), (2, 1, 2), (2, 2, 3), (1, 19, 5), (5, 19, 1), (13, 7, 29)] {
            check::<f32>(shape, 1e-5);
            check::<f64>(shape, 1e-14);
        }
        check::<f64>((3, DOT_DEPTH + 5, DOT_ROWS + 1), 1e-12);
    }

    #[test]
    fn a_product_of_no_depth_is_zero() {
        let mut out = Array2::from_elem((3, 2), f64::NAN);
        let (a, b) = (Array2::zeros((3, 0)), Array2::zeros((0, 2)));
        gemm(out.view_mut(), Update::Replace, a.view(), b.view());
        assert_eq!(out, Array2::<f64>::zeros((3, 2)));
    }
}
