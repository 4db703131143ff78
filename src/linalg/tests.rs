//! The kernels at every register width, against ndarray's plain product.

use ndarray::{Array2, ShapeBuilder};

use super::cross::cross_of;
use super::simd::EMULATED;
use super::{Block, Float, Lookahead, Product, multiply};
use crate::parallel::Ctx;
use crate::random::Random;

fn check<T: Float>(tolerance: f64) {
    let mut random = Random::new(0);
    for (rows, columns, by_columns) in
        [(1, 1, false), (201, 7, true), (45, 67, false), (390, 131, true)]
    {
        let a = Array2::from_shape_simple_fn((rows, columns).set_f(by_columns), || {
            T::of(random.signed())
        });
        let expected = a.mapv(T::wide).t().dot(&a.mapv(T::wide));
        let mut product = Array2::<f64>::zeros(expected.dim());
        let block = Block::<T>::of(a.view().into()).unwrap();
        multiply(
            a.t(),
            &block,
            product.view_mut(),
            Product::default(),
            Lookahead::over(a.view().into()),
        );
        for found in [product, cross_of::<T>(&Ctx::default(), a.view().into()).unwrap()] {
            assert!((found - &expected).iter().all(|error| error.abs() < tolerance));
        }
    }
}

#[test]
fn products_are_right_at_every_register_width() {
    for bits in [0, 64, 128, 512] {
        EMULATED.set(bits);
        check::<f32>(2e-4);
        check::<f64>(1e-12);
    }
}
