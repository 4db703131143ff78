//! The public Rust API, against ndarray's own products and nalgebra's eigenvalues.

use pcakit::ndarray::{Array2, Array3, ArrayView2, Axis, array};
use pcakit::{
    Count, Error, FastIca, Fit, Gaussian, IcaOptions, KernelPca, Latent, MixtureOptions,
    MixturePpca, Pca, PcaOptions, Ppca, PpcaOptions, Scaling, Scores, Whitener, WhitenerOptions,
    Whitening,
};

/// Uniform noise, with column `j` times `j + 1`.
fn table(rows: usize, columns: usize) -> Array2<f64> {
    let mut state = 1u64;
    Array2::from_shape_fn((rows, columns), |(_, j)| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 11) as f64 / (1u64 << 53) as f64 * (j + 1) as f64
    })
}

fn covariance(rows: ArrayView2<f64>) -> Array2<f64> {
    let centred = &rows - &rows.mean_axis(Axis(0)).unwrap();
    centred.t().dot(&centred) / (rows.nrows() - 1) as f64
}

#[track_caller]
fn assert_close<'a>(
    a: impl IntoIterator<Item = &'a f64>,
    b: impl IntoIterator<Item = &'a f64>,
    tolerance: f64,
) {
    let (a, b): (Vec<_>, Vec<_>) = (a.into_iter().collect(), b.into_iter().collect());
    assert_eq!(a.len(), b.len());
    for (a, b) in a.into_iter().zip(b) {
        assert!((a - b).abs() <= tolerance, "{a} is not {b}");
    }
}

/// The options of a PCA of `count` components.
fn keeping(count: Count, scale: Scaling) -> PcaOptions {
    let mut options = PcaOptions::default();
    (options.count, options.scale) = (count, scale);
    options
}

#[test]
fn pca_and_eigh_match_nalgebra() {
    let rows = table(500, 60);
    let expected = covariance(rows.view());
    assert_close(&pcakit::covariance(rows.view(), 1.0, None).unwrap(), &expected, 1e-11);
    let matrix = nalgebra::DMatrix::from_fn(60, 60, |i, j| expected[[i, j]]);
    let mut values: Vec<_> = matrix.symmetric_eigenvalues().iter().copied().collect();
    values.sort_by(f64::total_cmp);
    assert_close(&pcakit::eigh(expected.view(), None).unwrap().0, &values, 1e-10);
    let pca = Pca::fit(rows.view(), &keeping(Count::All, Scaling::None)).unwrap();
    assert_close(&pca.explained_variance(), values.iter().rev(), 1e-10);
    let scaled = Pca::fit(rows.view(), &keeping(Count::All, Scaling::Standard)).unwrap();
    assert_close(
        &scaled.inverse_transform(scaled.transform(rows.view()).unwrap().view()).unwrap(),
        &rows,
        1e-11,
    );
}

#[test]
fn svd_rebuilds_a_float32_view() {
    let rows = table(40, 9).mapv(|x| x as f32);
    let (u, s, vt) = pcakit::svd(rows.t(), None).unwrap();
    assert_close(&(u * s).dot(&vt).mapv(f64::from), &rows.t().mapv(f64::from), 1e-4);
}

#[test]
fn a_batch_agrees_with_single_fits() {
    let sets: Array3<f64> = table(220, 3).into_shape_with_order((11, 20, 3)).unwrap();
    let batch = pcakit::PcaBatch::fit_stack(sets.view(), &Default::default()).unwrap();
    for (rows, axes) in sets.outer_iter().zip(batch.components().outer_iter()) {
        assert_close(
            Pca::fit(rows, &keeping(Count::All, Scaling::None)).unwrap().components(),
            axes,
            1e-12,
        );
    }
}

#[test]
fn distances_are_norms_after_any_whitening() {
    let rows = table(100, 5);
    let distances =
        Gaussian::fit(rows.view(), &Default::default()).unwrap().mahalanobis(rows.view()).unwrap();
    for method in
        [Whitening::Zca, Whitening::Pca, Whitening::Cholesky, Whitening::ZcaCor, Whitening::PcaCor]
    {
        let mut options = WhitenerOptions::default();
        options.method = method;
        let white = Whitener::fit(rows.view(), &options).unwrap().transform(rows.view()).unwrap();
        assert_close(&covariance(white.view()), &Array2::eye(5), 1e-12);
        assert_close(&white.map_axis(Axis(1), |row| row.dot(&row).sqrt()), &distances, 1e-12);
    }
}

#[test]
fn latent_models_fill_a_gap_on_a_line() {
    let mut rows = table(200, 1).dot(&array![[10.0, 20.0, 30.0]]) + table(200, 3) * 1e-3;
    let hidden = std::mem::replace(&mut rows[[7, 1]], f64::NAN);
    let mut options = PpcaOptions::default();
    options.count = Count::Fixed(1);
    let single = Ppca::fit(rows.view(), &options).unwrap();
    let single = single.impute(rows.view()).unwrap();
    let mixed = MixturePpca::fit(rows.view(), &MixtureOptions::default())
        .unwrap()
        .impute(rows.view())
        .unwrap();
    assert_close([&single[[7, 1]], &mixed[[7, 1]]], [&hidden; 2], 1e-2);
}

#[test]
fn the_linear_kernel_is_pca_and_ica_unmixes() {
    let rows = table(3000, 2).dot(&array![[1.0, 0.5], [0.0, 1.0]]);
    let variances = Pca::fit(rows.view(), &Default::default()).unwrap().explained_variance();
    let kernel = KernelPca::fit(rows.view(), &Default::default()).unwrap();
    assert_close(&(&kernel.eigenvalues() / 2999.0), &variances, 1e-9);
    let mixing =
        &FastIca::fit(rows.view(), &IcaOptions::default()).unwrap().mixing() * 12f64.sqrt();
    assert_close(&mixing, &array![[0.0, 1.0], [2.0, 0.5]], 0.06);
}

#[test]
fn errors_name_their_cause() {
    let mut rows = table(9, 3);
    assert!(matches!(
        Pca::fit(rows.view(), &keeping(Count::Fraction(f64::NAN), Scaling::None)),
        Err(Error::Invalid(_))
    ));
    rows[[4, 2]] = f64::INFINITY;
    assert!(matches!(
        Pca::fit(rows.view(), &keeping(Count::All, Scaling::None)),
        Err(Error::NonFinite { row: 4, column: 2, .. })
    ));
}
