//! The kernels at every register width, against ndarray's plain product.

use ndarray::{Array2, ShapeBuilder};

use super::cross::cross_of;
use super::simd::EMULATED;
use super::{Block, Bytes, Care, Cells, Float, Kind, Lookahead, Map, Product, cross, multiply};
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
    for bits in [0, 64, 128, 256, 512] {
        EMULATED.set(bits);
        check::<f32>(2e-4);
        check::<f64>(1e-12);
    }
}

#[test]
fn byte_products_are_exact_at_every_register_width() {
    let (mut random, (rows, columns)) = (Random::new(0), (5503, 37));
    for (bits, levels, kind) in [0, 128, 256, 512]
        .into_iter()
        .flat_map(|bits| [(bits, 12, Kind::U8), (bits, 256, Kind::U8), (bits, 256, Kind::I8)])
    {
        EMULATED.set(bits);
        let bytes = Array2::from_shape_simple_fn((rows, columns), || random.below(levels) as u8);
        // SAFETY: the shape and strides are those of `bytes`, which outlives the cells.
        let cells =
            unsafe { Cells::new(bytes.as_ptr(), kind, [rows, columns], [columns as isize, 1]) };
        let a =
            bytes.mapv(|byte| if kind == Kind::I8 { f64::from(byte as i8) } else { byte.into() });
        let (cx, expected) = (&Ctx::default(), a.t().dot(&a));
        let gram = Bytes::of(cells.t()).unwrap().gram(cx, false).unwrap();
        assert_eq!(gram.into_matrix(cx).unwrap(), expected);
    }
}

#[test]
fn deflated_products_stay_within_their_bound() {
    let (mut random, shape) = (Random::new(0), (7000, 381));
    let mut a = Array2::from_shape_simple_fn(shape, || random.signed() as f32);
    a.outer_iter_mut().for_each(|mut row| row += 300.0 * random.signed() as f32);
    let (cx, cells) = (&Ctx::default(), Cells::from(a.view()));
    // Along a difference of two columns, plain products would be off by about 100.
    let mut vector = ndarray::Array1::zeros(shape.1);
    (vector[0], vector[1]) = (0.5f64.sqrt(), -(0.5f64.sqrt()));
    let scores = a.mapv(f64::from).dot(&vector);
    let fill = |rows, block: &mut Block<f32>| {
        block.load(cells.row_range(rows), Map::Copy);
        Lookahead::none()
    };
    for bits in [0, 256] {
        EMULATED.set(bits);
        let scatter = cross(cx, shape, &fill, Care::Measure).unwrap().0;
        let bound = scatter.rounding.along(vector.view());
        let found = scatter.into_matrix(cx).unwrap().dot(&vector).dot(&vector);
        assert!((found - scores.dot(&scores)).abs() < bound && bound < 0.1);
    }
}
