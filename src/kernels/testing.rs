//! What the unit tests share: a switch between instruction sets, seeded matrices, and oracles that
//! use none of this crate's arithmetic.

use std::cell::Cell;
use std::f64::consts::PI;

use ndarray::{Array, Array2, ArrayRef, ArrayRef2, Dimension, ShapeBuilder, aview1, s};

use super::{Block, Float, Kind, MatrixView};
use crate::parallel::INLINE;
use crate::random::Random;
use crate::real::Real;

#[derive(Clone, Copy)]
pub(crate) enum InstructionSet {
    /// Plain loops with the layout of a register of so many bits, on any processor.
    Emulated128,
    Emulated512,
    /// What a processor runs if this is the best that it has.
    Native(pulp::Arch),
    #[cfg(target_arch = "x86_64")]
    WithoutVnni(pulp::x86::V4),
}

thread_local! {
    /// Overrides the choice of the kernels on this thread.
    pub(crate) static FORCED: Cell<Option<InstructionSet>> = const { Cell::new(None) };
}

impl InstructionSet {
    pub(crate) fn architecture(self) -> pulp::Arch {
        match self {
            Self::Emulated128 | Self::Emulated512 => pulp::Arch::Scalar,
            Self::Native(architecture) => architecture,
            #[cfg(target_arch = "x86_64")]
            Self::WithoutVnni(token) => pulp::Arch::V4(token),
        }
    }

    /// Those that run on this processor, with their names.
    fn available() -> Vec<(&'static str, Self)> {
        let sets = [
            Some(("emulated 128", Self::Emulated128)),
            Some(("emulated 512", Self::Emulated512)),
            Some(("scalar", Self::Native(pulp::Arch::Scalar))),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new().map(|token| ("AVX2", Self::Native(pulp::Arch::V3(token)))),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new().map(|token| ("AVX-512", Self::WithoutVnni(token))),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new()
                .filter(|_| is_x86_feature_detected!("avx512vnni"))
                .map(|token| ("AVX-512 VNNI", Self::Native(pulp::Arch::V4(token)))),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new()
                .map(|token| ("NEON", Self::Native(pulp::Arch::Neon(token)))),
        ];
        sets.into_iter().flatten().collect()
    }

    fn run(self, body: impl FnOnce()) {
        struct Restore(Option<InstructionSet>, bool);
        impl Drop for Restore {
            fn drop(&mut self) {
                FORCED.set(self.0);
                INLINE.set(self.1);
            }
        }
        let _restore = Restore(FORCED.replace(Some(self)), INLINE.replace(true));
        body();
    }
}

/// Calls `body` with the name of each instruction set that this processor has or emulates, while
/// the kernels use that set. Jobs stay on this thread meanwhile. A block suits only the set that
/// made it.
pub(crate) fn on_each_instruction_set(mut body: impl FnMut(&'static str)) {
    for (name, set) in InstructionSet::available() {
        // A failing test's output then ends with the set that failed.
        println!("on {name}");
        set.run(|| body(name));
    }
}

/// Entries drawn evenly from (−1, 1).
pub(crate) fn uniform<T: Real>(shape: (usize, usize), seed: u64) -> Array2<T> {
    let mut random = Random::new(seed);
    Array2::from_shape_simple_fn(shape, || T::of(random.signed()))
}

pub(crate) fn random_symmetric<T: Real>(order: usize, seed: u64) -> Array2<T> {
    let entries = uniform::<T>((order, order), seed);
    Array2::from_shape_fn((order, order), |(i, j)| entries[[i.max(j), i.min(j)]])
}

/// `cos(π·numerator/denominator)`, which is accurate for any size of the numerator.
fn cosine(numerator: usize, denominator: usize) -> f64 {
    (PI * (numerator % (2 * denominator)) as f64 / denominator as f64).cos()
}

/// Dense orthonormal rows, from the fourth cosine transform.
pub(crate) fn orthonormal_rows(count: usize, len: usize) -> Array2<f64> {
    assert!(count <= len);
    let entry = |(k, j)| (2.0 / len as f64).sqrt() * cosine((2 * k + 1) * (2 * j + 1), 4 * len);
    Array2::from_shape_fn((count, len), entry)
}

/// A symmetric matrix with these eigenvalues, and zeros for the rest.
pub(crate) fn with_eigenvalues(order: usize, values: &[f64]) -> Array2<f64> {
    let vectors = orthonormal_rows(values.len(), order);
    let matrix = (&vectors.t() * &aview1(values)).dot(&vectors);
    Array2::from_shape_fn((order, order), |(i, j)| matrix[[i.max(j), i.min(j)]])
}

/// A centred table with these singular values, whose axes are [`orthonormal_rows`].
pub(crate) fn with_singular_values((rows, columns): (usize, usize), values: &[f64]) -> Array2<f64> {
    assert!(values.len() < rows);
    let score = |(i, k): (usize, usize)| {
        values[k] * (2.0 / rows as f64).sqrt() * cosine((k + 1) * (2 * i + 1), 2 * rows)
    };
    Array2::from_shape_fn((rows, values.len()), score).dot(&orthonormal_rows(values.len(), columns))
}

/// `count` values from 1 down, each `ratio` times the one before.
pub(crate) fn geometric(count: usize, ratio: f64) -> Vec<f64> {
    (0..count).map(|i| ratio.powi(i as i32)).collect()
}

pub(crate) fn tridiagonal(diagonal: &[f64], beside: &[f64]) -> Array2<f64> {
    let mut matrix = Array2::from_diag(&aview1(diagonal));
    for (i, &link) in beside.iter().enumerate() {
        (matrix[[i, i + 1]], matrix[[i + 1, i]]) = (link, link);
    }
    matrix
}

/// Copies of a matrix: row-major, column-major, with both strides negative, and with unused space
/// between its entries.
pub(crate) fn layouts<T: bytemuck::Pod>(matrix: &Array2<T>) -> [Array2<T>; 4] {
    let (rows, columns) = matrix.dim();
    let blank = |shape| Array2::from_elem(shape, T::zeroed());
    let mut all = [
        blank((rows, columns).set_f(false)),
        blank((rows, columns).f()),
        blank((rows, columns).set_f(false)).slice_move(s![..;-1, ..;-1]),
        blank((2 * rows, 3 * columns).set_f(false)).slice_move(s![..;2, ..;3]),
    ];
    all.iter_mut().for_each(|layout| layout.assign(matrix));
    all
}

/// A matrix's memory, read as entries of `kind`.
pub(crate) fn entries_of<T: bytemuck::Pod>(matrix: &ArrayRef2<T>, kind: Kind) -> MatrixView<'_> {
    assert_eq!(kind.size(), size_of::<T>());
    let strides = [0, 1].map(|axis| matrix.strides()[axis] * size_of::<T>() as isize);
    // SAFETY: these are the matrix's own entries, which stay borrowed, and any bits are a `kind`.
    unsafe { MatrixView::new(matrix.as_ptr().cast(), kind, matrix.dim().into(), strides) }
}

/// Bytes drawn evenly from `0..levels`.
pub(crate) fn random_bytes(shape: (usize, usize), levels: usize) -> Array2<u8> {
    let mut random = Random::new(levels as u64);
    Array2::from_shape_simple_fn(shape, || random.below(levels) as u8)
}

/// The numbers that bytes of this kind stand for.
pub(crate) fn byte_values(bytes: &Array2<u8>, kind: Kind) -> Array2<f64> {
    bytes.mapv(|byte| match kind {
        Kind::I8 => f64::from(byte as i8),
        Kind::Bool => f64::from(byte != 0),
        _ => f64::from(byte),
    })
}

/// A block's lines, in rows.
pub(crate) fn contents<T: Float>(block: &mut Block<T>) -> Array2<T> {
    let mut matrix = Array2::zeros((block.lines, block.len));
    block.for_each_run(|line, first, run| {
        run.iter().enumerate().for_each(|(lane, &value)| matrix[[line, first + lane]] = value);
    });
    matrix
}

pub(crate) fn wide<T: Real, D: Dimension>(array: &ArrayRef<T, D>) -> Array<f64, D> {
    array.mapv(T::wide)
}

/// `AᵀA` by ndarray's product.
pub(crate) fn plain_cross<T: Real>(matrix: &ArrayRef2<T>) -> Array2<f64> {
    let matrix = wide(matrix);
    matrix.t().dot(&matrix)
}

/// The lower triangle, with zeros above it.
pub(crate) fn lower(matrix: &ArrayRef2<f64>) -> Array2<f64> {
    Array2::from_shape_fn(matrix.dim(), |(i, j)| if j <= i { matrix[[i, j]] } else { 0.0 })
}

/// The eigenvalues of a symmetric matrix in descending order, by nalgebra.
pub(crate) fn eigenvalues(matrix: &ArrayRef2<f64>) -> Vec<f64> {
    let matrix = nalgebra::DMatrix::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[[i, j]]);
    let mut values = matrix.symmetric_eigenvalues().as_slice().to_vec();
    values.sort_by(|a, b| b.total_cmp(a));
    values
}

/// Every entry is within `tolerance`, which NaN never is.
#[track_caller]
pub(crate) fn assert_close<T: Real, D: Dimension>(
    found: &ArrayRef<T, D>,
    expected: &ArrayRef<f64, D>,
    tolerance: f64,
) {
    assert_eq!(found.shape(), expected.shape());
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        let close = (found.wide() - expected).abs() <= tolerance;
        assert!(close, "entry {at} is {found:e}, not {expected:e} within {tolerance:e}");
    }
}

#[track_caller]
pub(crate) fn assert_values(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_close(&aview1(found), &aview1(expected), tolerance);
}

/// Asserts that the relative error of every value is within the tolerance.
#[track_caller]
pub(crate) fn assert_relative(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        let close = (found - expected).abs() <= tolerance * expected.abs();
        assert!(close, "value {at} is {found:e}, not {expected:e} within a relative {tolerance:e}");
    }
}

#[track_caller]
pub(crate) fn assert_orthonormal<T: Real>(rows: &ArrayRef2<T>, tolerance: f64) {
    assert_close(&plain_cross(&rows.t()), &Array2::eye(rows.nrows()), tolerance);
}

/// The rows are orthonormal, and eigenvectors for the leading values of a matrix of norm about 1.
#[track_caller]
pub(crate) fn assert_eigenpairs<T: Real>(
    matrix: &ArrayRef2<f64>,
    values: &[f64],
    vectors: &ArrayRef2<T>,
    tolerance: f64,
) {
    assert_orthonormal(vectors, tolerance);
    let columns = wide(&vectors.t());
    assert_close(
        &matrix.dot(&columns),
        &(&columns * &aview1(&values[..vectors.nrows()])),
        tolerance,
    );
}
