//! General matrix products: faer's kernel, run sequentially inside tiles of ours. Its own threading
//! would change the bits with the thread count.

use faer::{Accum, MatMut, MatRef, Par};
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use crate::error::Result;
use crate::memory::zeros;
use crate::parallel::{Ctx, Split, steps};

pub(crate) fn as_faer<'a, T>(view: ArrayView2<'a, T>) -> MatRef<'a, T> {
    let ((rows, columns), strides) = (view.dim(), view.strides());
    // SAFETY: the same entries, strides and lifetime as the view.
    unsafe { MatRef::from_raw_parts(view.as_ptr(), rows, columns, strides[0], strides[1]) }
}

pub(crate) fn as_faer_mut<'a, T>(mut view: ArrayViewMut2<'a, T>) -> MatMut<'a, T> {
    let ((rows, columns), down, across) = (view.dim(), view.strides()[0], view.strides()[1]);
    // SAFETY: the same entries, strides and lifetime as the view, which is consumed.
    unsafe { MatMut::from_raw_parts_mut(view.as_mut_ptr(), rows, columns, down, across) }
}

/// What to do with a product.
#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    Replace,
    Add,
    Subtract,
}

pub trait Gemm: Sized {
    /// `a·b` into `out`, on the current thread.
    fn gemm(out: ArrayViewMut2<Self>, into: Update, a: ArrayView2<Self>, b: ArrayView2<Self>);
}

macro_rules! gemm {
    ($type:ty) => {
        impl Gemm for $type {
            fn gemm(
                out: ArrayViewMut2<Self>,
                into: Update,
                a: ArrayView2<Self>,
                b: ArrayView2<Self>,
            ) {
                let mode = if into == Update::Replace { Accum::Replace } else { Accum::Add };
                let sign = if into == Update::Subtract { -1.0 } else { 1.0 };
                // faer's kernels write down columns.
                let (out, a, b) = if out.strides()[1] == 1 {
                    (out.reversed_axes(), b.reversed_axes(), a.reversed_axes())
                } else {
                    (out, a, b)
                };
                let (out, a, b) = (as_faer_mut(out), as_faer(a), as_faer(b));
                faer::linalg::matmul::matmul(out, mode, a, b, sign, Par::Seq);
            }
        }
    };
}
gemm!(f32);
gemm!(f64);

/// The most multiply-adds between two checks for cancellation.
const LONGEST_CALL: usize = 1 << 30;
/// A product of fewer multiply-adds than this is too short to make two tasks.
const SMALL_PRODUCT: usize = 1 << 18;
/// A product this many times deeper than its result is long has more to share out along its depth.
const DEEP: usize = 8;

/// `a·b` into `out`, in parallel.
pub fn product_into(
    cx: &Ctx,
    mut out: ArrayViewMut2<f64>,
    into: Update,
    a: ArrayView2<f64>,
    b: ArrayView2<f64>,
) -> Result<()> {
    let ((rows, columns), depth) = (out.dim(), a.ncols());
    if rows < columns {
        return product_into(cx, out.reversed_axes(), into, b.t(), a.t());
    }
    if rows * columns * depth < SMALL_PRODUCT {
        f64::gemm(out, into, a, b);
        return Ok(());
    }
    let split = Split::new(rows, columns * depth, columns.clamp(32, 192)).aligned(4);
    cx.each(split.parts().zip(out.axis_chunks_iter_mut(Axis(0), split.size)), |(part, mut out)| {
        for piece in steps(0..columns, (LONGEST_CALL / (part.len() * depth)).max(48)) {
            let (a, b) = (a.slice(s![part.clone(), ..]), b.slice(s![.., piece.clone()]));
            f64::gemm(out.slice_mut(s![.., piece]), into, a, b);
            cx.check()?;
        }
        Ok(())
    })
}

/// `a·b`.
pub fn product(cx: &Ctx, a: ArrayView2<f64>, b: ArrayView2<f64>) -> Result<Array2<f64>> {
    let (rows, columns, depth) = (a.nrows(), b.ncols(), a.ncols());
    if depth > DEEP * rows.max(columns) {
        let part = |range: std::ops::Range<usize>| {
            let mut out = zeros(rows, columns)?;
            let (a, b) = (a.slice(s![.., range.clone()]), b.slice(s![range, ..]));
            product_into(cx, out.view_mut(), Update::Replace, a, b)?;
            Ok(out)
        };
        let split = Split::new(depth, rows * columns, 512.max(4 * rows.max(columns)));
        return cx.reduce(split, part, |a, b| Ok(a + b));
    }
    let mut out = zeros(rows, columns)?;
    product_into(cx, out.view_mut(), Update::Replace, a, b)?;
    Ok(out)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::testing::{assert_close, layouts, uniform};

    #[test]
    fn products_replace_add_and_subtract_in_every_layout() {
        let (a, b, start) = (uniform((5, 7), 0), uniform((7, 9), 1), uniform::<f64>((5, 9), 2));
        let plain = a.dot(&b);
        let cases = [
            (Update::Add, &start + &plain),
            (Update::Subtract, &start - &plain),
            (Update::Replace, plain),
        ];
        for (into, expected) in cases {
            for (mut out, a) in layouts(&start).into_iter().zip(layouts(&a).iter().rev()) {
                product_into(&Ctx::default(), out.view_mut(), into, a.view(), b.view()).unwrap();
                assert_close(&out, &expected, 1e-14);
            }
        }
    }

    #[test]
    fn products_that_are_cut_into_tasks_are_whole() {
        for (rows, depth, columns) in [(301, 40, 33), (33, 40, 301), (12, 2500, 11)] {
            let (a, b) = (uniform((rows, depth), 0), uniform((depth, columns), 1));
            assert_close(&product(&Ctx::default(), a.view(), b.view()).unwrap(), &a.dot(&b), 1e-12);
        }
    }
}
