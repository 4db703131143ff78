//! What each model offers in Rust beyond its plain fit, against ndarray's products and nalgebra.

use pcakit::ndarray::{Array1, Array2, ArrayView2, Axis, array, s};
use pcakit::{
    BatchOptions, Count, Covariance, Density, Error, FactorAnalysis, FactorOptions, FastIca, Fit,
    FitWeighted, Gaussian, GaussianOptions, IcaOptions, IncrementalOptions, IncrementalPca, Kernel,
    KernelPca, KernelPcaOptions, Latent, MixtureOptions, MixturePpca, Monitor, Pca, PcaBatch,
    PcaOptions, Ppca, PpcaOptions, RobustPca, RotatedPca, Rotation, Scaling, Scores, Solver,
    Statistic, Whitener, WhitenerOptions, Whitening,
};

/// Correlated uniform noise, away from the origin.
fn table(rows: usize, columns: usize) -> Array2<f64> {
    let mut state = 1u64;
    let mut cells = Array2::from_shape_simple_fn((rows, columns), || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 11) as f64 / (1u64 << 53) as f64
    });
    cells.accumulate_axis_inplace(Axis(1), |before, cell| *cell += before);
    cells
}

fn centred(rows: ArrayView2<f64>) -> Array2<f64> {
    &rows - &rows.mean_axis(Axis(0)).unwrap()
}

fn covariance(rows: ArrayView2<f64>) -> Array2<f64> {
    centred(rows).t().dot(&centred(rows)) / (rows.nrows() - 1) as f64
}

/// The Gaussian log density of centred rows, through nalgebra's inverse and determinant.
fn log_density(rows: &Array2<f64>, covariance: &Array2<f64>) -> Array1<f64> {
    let order = covariance.nrows();
    let matrix = nalgebra::DMatrix::from_fn(order, order, |i, j| covariance[[i, j]]);
    let peak = -0.5 * (std::f64::consts::TAU.powi(order as i32) * matrix.determinant()).ln();
    let inverse = matrix.try_inverse().unwrap();
    let inverse = Array2::from_shape_fn((order, order), |at| inverse[at]);
    peak - 0.5 * (rows.dot(&inverse) * rows).sum_axis(Axis(1))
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
fn pca_takes_weights_a_solver_and_whitening() -> Result<(), Error> {
    let (rows, mut options) = (table(50, 5), PcaOptions::default());
    (options.count, options.solver, options.whiten) = (Count::Fixed(3), Solver::Qr, true);
    let weights: Vec<_> = (0..50).map(|row| f64::from(row < 40)).collect();
    let (pca, kept) =
        (Pca::fit_weighted(rows.view(), &weights, &options)?, rows.slice(s![..40, ..]));
    assert_close(&covariance(pca.transform(kept)?.view()), &Array2::eye(3), 1e-12);
    let loadings = pca.loadings()?;
    assert_close(
        &loadings.t().dot(&loadings),
        &Array2::from_diag(&pca.explained_variance()),
        1e-12,
    );
    assert_close(&pca.covariance()?.dot(&pca.precision()?), &Array2::eye(5), 1e-11);
    assert_close(&pca.log_density(kept)?, &log_density(&centred(kept), &pca.covariance()?), 1e-10);
    Ok(())
}

#[test]
fn monitoring_splits_a_row_in_two() -> Result<(), Error> {
    let rows = table(50, 5);
    let pca = Pca::fit(rows.view(), &keeping(Count::Fixed(2), Scaling::None))?;
    let scores = centred(rows.view()).dot(&pca.components().t());
    let residuals = (centred(rows.view()) - scores.dot(&pca.components())).pow2();
    let t2 = (scores.pow2() / pca.explained_variance()).sum_axis(Axis(1));
    assert_close(&pca.statistic(rows.view(), Statistic::T2)?, &t2, 1e-11);
    assert_close(&pca.contributions(rows.view(), Statistic::T2)?.sum_axis(Axis(1)), &t2, 1e-11);
    assert_close(&pca.contributions(rows.view(), Statistic::Spe)?, &residuals, 1e-12);
    assert_close(&pca.statistic(rows.view(), Statistic::Spe)?, &residuals.sum_axis(Axis(1)), 1e-12);
    Ok(())
}

#[test]
fn streams_give_the_whole_fit_and_survive_a_bad_batch() -> Result<(), Error> {
    let mut options = IncrementalOptions::default();
    options.count = Count::Fixed(3);
    let (rows, mut streams) = (table(200, 70), [(); 2].map(|()| IncrementalPca::new(&options)));
    for (i, batch) in rows.axis_chunks_iter(Axis(0), 9).enumerate() {
        streams[i % 2].partial_fit(batch)?;
    }
    let [mut stream, other] = streams;
    assert!(stream.partial_fit(Array2::from_elem((2, 70), f64::NAN).view()).is_err());
    stream.merge(&other)?;
    assert_eq!((stream.rows(), stream.is_exact()), (200, true));
    assert_close(&stream.variances()?, &rows.var_axis(Axis(0), 0.0), 1e-12);
    assert_close(
        stream.pca()?.components(),
        Pca::fit(rows.view(), &keeping(Count::Fixed(3), Scaling::None))?.components(),
        1e-8,
    );
    Ok(())
}

#[test]
fn whitening_is_undone_on_tall_and_wide_data() -> Result<(), Error> {
    for (rows, method) in [table(40, 5), table(5, 40)]
        .iter()
        .flat_map(|rows| [(rows, Whitening::ZcaCor), (rows, Whitening::Cholesky)])
    {
        let mut options = WhitenerOptions::default();
        (options.method, options.ridge) = (method, 0.1);
        let whitener = Whitener::fit(rows.view(), &options)?;
        let white = whitener.transform(rows.view())?;
        assert_close(&white, &centred(rows.view()).dot(&whitener.matrix()?.t()), 1e-11);
        assert_close(&whitener.inverse_transform(white.view())?, rows, 1e-11);
    }
    Ok(())
}

#[test]
fn a_gaussian_is_conditioned_and_sampled() -> Result<(), Error> {
    let matrix = array![[1.0, 0.5], [0.5, 2.0]];
    let joint = Gaussian::from_parameters(array![1.0, 2.0].view(), matrix.view())?;
    let given = joint.condition(&[0], &[3.0])?;
    assert_close([&given.mean()[0], &given.covariance()?[[0, 0]]], &[3.0, 1.75], 1e-12);
    assert_close(&joint.marginal(&[1])?.precision()?, &[0.5], 1e-12);
    let rows = joint.sample(20_000, 0)?;
    assert_close(&Gaussian::fit(rows.view(), &Default::default())?.covariance()?, &matrix, 0.06);
    assert_close(
        &joint.log_density(rows.view())?,
        &log_density(&(&rows - &joint.mean()), &matrix),
        1e-11,
    );
    assert_close(&pcakit::mahalanobis(rows.view(), rows.view())?.pow2().mean(), &[2.0], 1e-3);
    Ok(())
}

#[test]
fn latent_models_are_their_parameters() -> Result<(), Error> {
    let rows = table(300, 4);
    let mut options = PpcaOptions::default();
    options.count = Count::Fixed(2);
    let ppca = Ppca::fit(rows.view(), &options)?;
    let matrix =
        ppca.loadings().dot(&ppca.loadings().t()) + Array2::<f64>::eye(4) * ppca.noise_variance();
    assert_close(&ppca.covariance()?, &matrix, 1e-12);
    assert_close(
        &ppca.log_density(rows.view())?,
        &log_density(&centred(rows.view()), &matrix),
        1e-10,
    );
    assert_close(
        &ppca.inverse_transform(Array2::eye(2).view())?,
        &(&ppca.loadings().t() + &ppca.mean()),
        1e-12,
    );
    assert_close(&covariance(ppca.sample(20_000, 0)?.view()), &matrix, 0.02);
    let mixture = MixturePpca::fit(rows.view(), &MixtureOptions::default())?;
    let density = |m: usize| {
        let (loadings, noise) =
            (mixture.loadings().index_axis_move(Axis(0), m), mixture.noise_variances()[m]);
        let matrix = loadings.dot(&loadings.t()) + Array2::<f64>::eye(4) * noise;
        log_density(&(&rows - &mixture.means().row(m)), &matrix).exp() * mixture.weights()[m]
    };
    assert_close(&mixture.log_density(rows.view())?, &(density(0) + density(1)).ln(), 1e-9);
    Ok(())
}

#[test]
fn kernel_pca_takes_landmarks_and_learns_the_way_back() -> Result<(), Error> {
    let (rows, mut options) = (table(120, 2), KernelPcaOptions::default());
    (options.kernel, options.count) = (Kernel::Rbf { gamma: 0.5 }, Some(4));
    let exact = KernelPca::fit(rows.view(), &options)?;
    (options.landmarks, options.inverse_ridge) = (Some(60), Some(1e-6));
    let model = KernelPca::fit(rows.view(), &options)?;
    assert_close(model.eigenvalues(), exact.eigenvalues(), 1e-4);
    let scores = model.transform(rows.view())?;
    assert_close(&scores, &(&model.eigenvectors() * &model.eigenvalues().sqrt()), 1e-6);
    assert_close(&model.inverse_transform(scores.view())?, &rows, 0.02);
    Ok(())
}

#[test]
fn ica_mixes_its_sources_back() -> Result<(), Error> {
    let (rows, mut options) = (table(2000, 3), IcaOptions::default());
    options.deflation = true;
    let ica = FastIca::fit(rows.view(), &options)?;
    assert_close(&ica.components().dot(&ica.mixing()), &Array2::eye(3), 1e-10);
    assert_close(&ica.inverse_transform(ica.transform(rows.view())?.view())?, &rows, 1e-10);
    Ok(())
}

#[test]
fn a_ragged_batch_is_its_data_sets() -> Result<(), Error> {
    let (rows, mut options) = (table(50, 3), BatchOptions::default());
    (options.count, options.scale) = (Some(2), true);
    let sets = [rows.slice(s![..20, ..]), rows.slice(s![20.., ..])];
    let (batch, single) = (
        PcaBatch::fit(&sets, &options)?,
        Pca::fit(sets[1], &keeping(Count::Fixed(2), Scaling::Standard))?,
    );
    assert_close(batch.transform(&sets)?.slice(s![20.., ..]), &single.transform(sets[1])?, 1e-11);
    assert_close(&batch.member(1)?.log_density(sets[1])?, &single.log_density(sets[1])?, 1e-10);
    Ok(())
}

#[test]
fn a_hyperplane_and_a_rotation() -> Result<(), Error> {
    let rows = table(30, 2);
    let y = rows.dot(&array![2.0, -1.0]) + 3.0;
    let (coefficients, intercept) = pcakit::total_least_squares(rows.view(), y.view())?;
    assert_close(coefficients.iter().chain([&intercept]), &[2.0, -1.0, 3.0], 1e-9);
    let simple = array![[1.0, 0.0], [3.0, 0.0], [0.0, 1.0], [0.0, 2.0]];
    let mixed = simple.dot(&array![[0.8, 0.6], [-0.6, 0.8]]);
    let rotated = pcakit::rotate(mixed.view(), Rotation::Varimax, true)?.loadings;
    assert_close(&rotated.abs(), &simple, 1e-9);
    Ok(())
}

#[test]
fn picked_data_sets_and_windows_are_their_rows() -> Result<(), Error> {
    let (rows, mut options) = (table(300, 3), BatchOptions::default());
    options.count = Some(2);
    let picked = PcaBatch::fit_picked(rows.view(), array![[7, -1, 2, 300, 9, 4]].view(), &options)?;
    let single = Pca::fit(
        rows.select(Axis(0), &[7, 2, 9, 4]).view(),
        &keeping(Count::Fixed(2), Scaling::None),
    )?;
    assert_close(picked.member(0)?.singular_values(), single.singular_values(), 1e-12);
    let windows = PcaBatch::fit_rolling(rows.view(), (100, 2), &options)?;
    let single = Pca::fit(rows.slice(s![150..250, ..]), &keeping(Count::Fixed(2), Scaling::None))?;
    assert_close(windows.member(75)?.components(), single.components(), 1e-10);
    let turned = windows.align(Some(array![[[-1.0, 0.0, 0.0]]].view()))?;
    assert!(turned.components().slice(s![.., .., 0]).iter().all(|&entry| entry <= 0.0));
    Ok(())
}

#[test]
fn a_fading_stream_is_a_weighted_pca() -> Result<(), Error> {
    let mut options = IncrementalOptions::default();
    options.halflife = Some(9.0);
    let (rows, mut stream) = (table(60, 3), IncrementalPca::new(&options));
    rows.axis_chunks_iter(Axis(0), 7).try_for_each(|batch| stream.partial_fit(batch))?;
    let weights: Vec<_> = (0..60).rev().map(|age| 0.5f64.powf(f64::from(age) / 9.0)).collect();
    let whole = Pca::fit_weighted(rows.view(), &weights, &PcaOptions::default())?;
    assert_close(&stream.pca()?.explained_variance(), &whole.explained_variance(), 1e-12);
    Ok(())
}

#[test]
fn robust_fits_set_shifted_rows_apart() -> Result<(), Error> {
    let (mut rows, mut options) = (table(100, 3), GaussianOptions::default());
    rows.slice_mut(s![..20, ..]).mapv_inplace(|cell| cell + 50.0);
    options.robust = true;
    let (gaussian, pca) =
        (Gaussian::fit(rows.view(), &options)?, RobustPca::fit(rows.view(), &Default::default())?);
    assert_eq!(gaussian.support().unwrap().iter().position(|&kept| kept), Some(20));
    assert_eq!(pca.outliers().iter().position(|&outlier| !outlier), Some(20));
    assert!(pca.distances(rows.view())?[0][0] > pca.cutoffs()[0]);
    Ok(())
}

#[test]
fn rotations_keep_what_a_model_explains() -> Result<(), Error> {
    let (rows, mut options) = (table(200, 6), FactorOptions::default());
    options.count = Some(2);
    let plain = FactorAnalysis::fit(rows.view(), &options)?;
    options.rotation = Some(Rotation::Oblimin);
    let oblique = FactorAnalysis::fit(rows.view(), &options)?;
    assert_close(&oblique.covariance()?, &plain.covariance()?, 1e-9);
    assert_close(plain.covariance()?.diag(), &rows.var_axis(Axis(0), 0.0), 1e-5);
    let mut options = pcakit::RotatedPcaOptions::default();
    (options.count, options.rotation) = (Count::All, Rotation::Promax);
    let rotated = RotatedPca::fit(rows.view(), &options)?;
    assert_close(&rotated.inverse_transform(rotated.transform(rows.view())?.view())?, &rows, 1e-9);
    Ok(())
}
