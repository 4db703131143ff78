use ndarray::Array1;

use super::*;
use crate::kernels::testing::*;
use crate::kernels::{Conversion, Lookahead, MatrixView};
use crate::parallel::with_stages;
use crate::real::Real;

/// Noise, plus an offset for each row that is 300 times as large.
fn steep<T: Real>(shape: (usize, usize)) -> Array2<T> {
    let (mut table, offsets) = (uniform::<T>(shape, 0), uniform::<T>((shape.0, 1), 1));
    table += &(offsets * T::of(300.0));
    table
}

fn filling<T: Float>(
    table: &Array2<T>,
) -> impl Fn(Range<usize>, &mut Block<T>) -> Lookahead + Sync {
    |rows, block| {
        block.load(MatrixView::from(table.view()).row_range(rows), Conversion::Copy);
        Lookahead::none()
    }
}

/// The error and its bound along the difference of the first two columns, where the offsets cancel.
fn error_and_bound<T: Real>(table: &Array2<T>, mut scatter: Scatter) -> (f64, f64) {
    let mut vector = Array1::zeros(table.ncols());
    (vector[0], vector[1]) = (0.5f64.sqrt(), -(0.5f64.sqrt()));
    let scores = wide(&table.column(0)) - wide(&table.column(1));
    let exact = 0.5 * scores.dot(&scores);
    let bound = scatter.rounding.along(vector.view()) + scatter.rounding.noise_in(&[exact, 0.0], 0);
    let found = scatter.within(&Ctx::default(), vector.insert_axis(Axis(0)).view()).unwrap();
    ((found[[0, 0]] - exact).abs(), bound)
}

#[test]
fn a_block_splits_into_scores_and_what_they_leave() {
    fn check<T: Float>(tolerance: f64) {
        let table = uniform::<T>((11, 37), 0);
        on_each_instruction_set(|_| {
            let mut block = Block::<T>::panels(11, 64).unwrap();
            let (count, padded) = (block.width, 37usize.next_multiple_of(block.width));
            let axes = orthonormal_rows(count, 37);
            block.load(table.view().into(), Conversion::Copy);
            block.resize(11, padded + count);
            split_off(&mut block, &PanelMaps::new(axes.view()));
            let (found, scores) = (contents(&mut block), wide(&table).dot(&axes.t()));
            assert_close(&found.slice(s![.., padded..]), &scores, tolerance);
            assert_close(
                &found.slice(s![.., ..37]),
                &(wide(&table) - scores.dot(&axes)),
                tolerance,
            );
        });
    }
    check::<f32>(2e-6);
    check::<f64>(4e-15);
}

#[test]
fn squares_keep_digits_that_one_sum_would_lose() {
    fn check<T: Float>(large: f64) {
        // A run of large entries, and then 21 small ones that differ by column.
        let entry = |(i, j)| T::of(if i < 8 { large } else { (j % 3) as f64 });
        let table = Array2::from_shape_fn((29, 19), entry);
        on_each_instruction_set(|_| {
            let mut block = Block::<T>::of(table.view().into()).unwrap();
            add_squares(&mut block);
            add_squares(&mut block);
            for (j, [high, low]) in block.squares[..19].iter().enumerate() {
                assert_eq!((high - 16.0 * large * large) + low, (42 * (j % 3).pow(2)) as f64);
            }
        });
    }
    check::<f32>(2f64.powi(15));
    check::<f64>(2f64.powi(30));
}

#[test]
fn the_measured_rounding_error_covers_rounding_that_leans_one_way() {
    // Equal entries round the same way at every step of a sum.
    let table = Array2::from_shape_fn((2 * DEPTH, MEASURABLE), |(_, j)| 1.1 + 0.037 * j as f32);
    let exact = plain_cross(&table);
    on_each_instruction_set(|_| {
        let (cx, fill) = (&Ctx::default(), filling(&table));
        let [measured, assumed] = [ErrorTracking::Measure, ErrorTracking::Assume]
            .map(|tracking| cross(cx, table.dim(), &fill, tracking).unwrap().0);
        let bounds = [&measured, &assumed].map(|scatter| scatter.rounding.total());
        let errors = measured.into_matrix(cx).unwrap() - &exact;
        let error: f64 = eigenvalues(&errors).iter().map(|value| value.abs()).sum();
        assert!(0.0 < error && error < bounds[0] && bounds[0] < bounds[1], "{error} {bounds:?}");
    });
}

#[test]
fn the_rounding_error_is_the_worst_error_on_the_diagonal() {
    let total = Array2::from_diag(&ndarray::arr1(&[4.0, 0.0, 1.25]));
    assert_eq!(rounding_error::<f32>(DEPTH, &total, &[[2.0, 1.75], [0.0, 0.0], [1.0, 0.0]]), 0.25);
}

#[test]
fn a_gentle_spectrum_is_not_deflated() {
    let table = uniform::<f64>((SAMPLE, 60), 0);
    assert!(leading_axes(&Ctx::default(), table.dim(), &filling(&table)).unwrap().is_none());
}

#[test]
fn deflated_products_stay_within_their_bound_as_floats_and_on_a_grid() {
    let table = steep::<f32>((400, 37));
    let (fill, exact) = (filling(&table), plain_cross(&table));
    on_each_instruction_set(|name| {
        let (axes, step) = leading_axes(&Ctx::default(), table.dim(), &fill).unwrap().unwrap();
        assert_eq!(step.is_some(), matches!(name, "AVX2" | "AVX-512 VNNI"));
        let grid = step.map(|step| (Some(step), "16-bit products, deflated"));
        for (step, label) in [(None, "float32 products, deflated")].into_iter().chain(grid) {
            let (found, stages) = with_stages(|cx| deflated(cx, 400, &fill, axes.view(), step));
            let scatter = found.unwrap().0;
            assert_eq!(stages, [label]);
            assert_eq!(scatter.rounding.noise > 0.0, step.is_some());
            // The entries are about 1e7.
            assert_close(&scatter.clone().into_matrix(&Ctx::default()).unwrap(), &exact, 30.0);
            let (error, bound) = error_and_bound(&table, scatter);
            assert!(
                error < bound && bound < if step.is_some() { 0.1 } else { 0.01 },
                "{error} {bound}"
            );
        }
    });
}

#[test]
fn a_spike_that_the_axes_spread_over_other_columns_is_noticed() {
    let mut table = uniform::<f32>((100, 37), 0);
    let axes = orthonormal_rows(Block::<f32>::flat(1, 1).unwrap().width, 37);
    let axes = wide(&axes.mapv(f32::of));
    let is_sound = |table: &Array2<f32>| {
        deflated(&Ctx::default(), 100, &filling(table), axes.view(), None).unwrap().is_some()
    };
    assert!(is_sound(&table));
    table[[50, 0]] = 1e5;
    assert!(!is_sound(&table));
}

#[test]
fn a_long_steep_table_is_deflated() {
    let table = steep::<f32>((2050, 701));
    let check = || {
        let ((scatter, _), stages) =
            with_stages(|cx| cross(cx, table.dim(), &filling(&table), ErrorTracking::Measure));
        assert_eq!(stages, ["float32 products, deflated"]);
        let (error, bound) = error_and_bound(&table, scatter);
        assert!(error < bound && bound < 0.1, "{error} {bound}");
    };
    // A billion products take too long without vector registers.
    check();
    on_each_instruction_set(|name| {
        if name == "AVX2" {
            check();
        }
    });
}
