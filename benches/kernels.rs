//! Times the core's kernels through the Rust API, on one thread and on all.

use std::hint::black_box;
use std::time::Instant;

use pcakit::ndarray::Array2;
use pcakit::{Count, Fit, Pca, PcaOptions, Scores};

fn noise(rows: usize, columns: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, columns), |(i, j)| {
        (((i * columns + j) as f64).sin() * 43_758.545).fract()
    })
}

/// Prints the best of five runs, and the rate for `work` multiply-adds.
fn time<R>(name: &str, work: usize, job: impl Fn() -> Result<R, pcakit::Error>) {
    let all = pcakit::num_threads();
    for threads in [1, all] {
        pcakit::set_num_threads(threads);
        let once = |_| {
            let start = Instant::now();
            black_box(job().expect("the input is valid"));
            start.elapsed().as_secs_f64()
        };
        let best = (0..5).map(once).fold(f64::INFINITY, f64::min);
        println!(
            "{name:32} {threads:3} threads {:9.2} ms {:7.1} GFLOP/s",
            best * 1e3,
            2e-9 * work as f64 / best
        );
    }
}

fn main() {
    for (rows, columns) in [(4_000_000, 8), (500_000, 64), (20_000, 784)] {
        let (double, work) = (noise(rows, columns), rows * columns * columns / 2);
        let single = double.mapv(|x| x as f32);
        time(&format!("covariance {rows}×{columns} f64"), work, || {
            pcakit::covariance(double.view(), 1.0, None)
        });
        time(&format!("covariance {rows}×{columns} f32"), work, || {
            pcakit::covariance(single.view(), 1.0, None)
        });
    }
    let rows = noise(500_000, 64);
    let mut options = PcaOptions::default();
    options.count = Count::Fixed(10);
    let pca = Pca::fit(rows.view(), &options).expect("the input is valid");
    time("projection 500000×64 to 10", 10 * rows.len(), || pca.transform(rows.view()));
    let matrix =
        pcakit::covariance(noise(2000, 1000).view(), 1.0, None).expect("the input is valid");
    time("eigh 1000×1000", 7 * 1000usize.pow(3) / 3, || pcakit::eigh(matrix.view(), None));
    let sets = noise(2_000_000, 8).into_shape_with_order((20_000, 100, 8)).expect("row-major");
    time("batch 20000 of 100×8", 4 * sets.len(), || {
        pcakit::PcaBatch::fit_stack(sets.view(), &Default::default())
    });
}
