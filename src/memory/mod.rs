//! Allocation that fails with an error. A failed Rust allocation would abort the process, and an
//! overcommitted one would get it killed later.

mod available;
mod reserve;

use bytemuck::Pod;
use ndarray::{Array2, ArrayView2};

pub use reserve::{Reserve, with_room_for};

use crate::error::{Error, Result};
use crate::real::Real;

/// Requests below this are not worth asking the operating system about.
const WORTH_CHECKING: f64 = (128 << 20) as f64;
const GENERAL_ADVICE: &str = "use fewer rows, columns or components at a time";
const CAP_ADVICE: &str =
    "raise the process's memory limit, or use fewer rows, columns or components";

/// Whether `bytes` can be had now, under physical memory and any cap on the address space. Where
/// the system does not tell, the work goes ahead.
pub fn fits(bytes: f64) -> bool {
    let free = || available::available().is_none_or(|free| bytes <= free as f64);
    bytes < WORTH_CHECKING || (free() && reservable(bytes as usize))
}

/// Whether the address space has room for `bytes`.
fn reservable(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let reserved = reserve::sparing(|| probe.try_reserve_exact(bytes).is_ok());
    std::hint::black_box(&probe);
    reserved
}

/// Fails once a plain allocation has had to fall back on the reserve.
pub fn check() -> Result<()> {
    if reserve::exhausted() { Err(Error::Memory { bytes: 0, advice: CAP_ADVICE }) } else { Ok(()) }
}

fn fallibly<R>(bytes: f64, allocate: impl FnOnce() -> Option<R>) -> Result<R> {
    check()?;
    ensure(bytes, GENERAL_ADVICE)?;
    reserve::sparing(allocate).ok_or(Error::Memory { bytes: bytes as u64, advice: GENERAL_ADVICE })
}

/// Refuses work that needs more than there is, before any of it is done.
pub fn ensure(bytes: f64, advice: &'static str) -> Result<()> {
    if fits(bytes) { Ok(()) } else { Err(Error::Memory { bytes: bytes as u64, advice }) }
}

/// A zeroed vector.
pub fn zeroed<T: Pod>(len: usize) -> Result<Vec<T>> {
    let bytes = len as f64 * size_of::<T>() as f64;
    let mut entries = fallibly(bytes, || bytemuck::allocation::try_zeroed_vec(len).ok())?;
    prefer_huge_pages(&mut entries);
    Ok(entries)
}

/// A zeroed row-major matrix.
pub fn zeros<T: Pod>(rows: usize, columns: usize) -> Result<Array2<T>> {
    let entries = zeroed(rows.saturating_mul(columns))?;
    Ok(Array2::from_shape_vec((rows, columns), entries).expect("the length matches the shape"))
}

/// A zeroed square matrix of which only the lower triangle will be used. Most pages of a large
/// one's other half then take no memory.
pub fn lower_zeros(order: usize) -> Result<Array2<f64>> {
    #[cfg_attr(not(target_os = "linux"), allow(unused_mut))]
    let mut matrix = zeros(order, order)?;
    #[cfg(target_os = "linux")]
    for advice in [libc::MADV_NOHUGEPAGE, libc::MADV_DONTNEED] {
        advise(matrix.as_slice_mut().expect("row-major"), 16 << 20, advice);
    }
    Ok(matrix)
}

/// A row-major copy.
pub fn copy<T: Pod>(matrix: ArrayView2<T>) -> Result<Array2<T>> {
    if matrix.is_standard_layout() || matrix.strides()[1] == 1 {
        let mut out = with_capacity(matrix.len())?;
        match matrix.as_slice() {
            Some(entries) => out.extend_from_slice(entries),
            None => matrix
                .outer_iter()
                .for_each(|row| out.extend_from_slice(row.to_slice().expect("a run"))),
        }
        return Ok(Array2::from_shape_vec(matrix.dim(), out).expect("the length matches the shape"));
    }
    let mut out = zeros(matrix.nrows(), matrix.ncols())?;
    out.assign(&matrix);
    Ok(out)
}

/// A row-major copy in another precision.
pub fn converted<A: Real, B: Real>(matrix: ArrayView2<A>) -> Result<Array2<B>> {
    let mut out = zeros(matrix.nrows(), matrix.ncols())?;
    out.zip_mut_with(&matrix, |to, from| *to = B::of(from.wide()));
    Ok(out)
}

/// `Vec::resize`.
#[inline]
pub fn resize<T: Clone>(entries: &mut Vec<T>, len: usize, value: T) -> Result<()> {
    if len > entries.capacity() {
        let more = len - entries.len();
        fallibly(len as f64 * size_of::<T>() as f64, || entries.try_reserve(more).ok())?;
    }
    entries.resize(len, value);
    Ok(())
}

/// Some rows, in the order given.
pub fn select<T: Pod>(matrix: ArrayView2<T>, rows: &[usize]) -> Result<Array2<T>> {
    if let Some(entries) = matrix.as_slice() {
        let (mut out, width) =
            (with_capacity(rows.len().saturating_mul(matrix.ncols()))?, matrix.ncols());
        rows.iter().for_each(|&row| out.extend_from_slice(&entries[row * width..][..width]));
        return Ok(
            Array2::from_shape_vec((rows.len(), width), out).expect("the length matches the shape")
        );
    }
    let mut out = zeros(rows.len(), matrix.ncols())?;
    out.outer_iter_mut().zip(rows).for_each(|(mut to, &row)| to.assign(&matrix.row(row)));
    Ok(out)
}

/// A matrix with `entry((row, column))` in each place.
pub fn tabulate<T: Pod>(
    (rows, columns): (usize, usize),
    mut entry: impl FnMut((usize, usize)) -> T,
) -> Result<Array2<T>> {
    let mut out = zeros(rows, columns)?;
    out.indexed_iter_mut().for_each(|(place, to)| *to = entry(place));
    Ok(out)
}

/// `Iterator::collect`.
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut out = with_capacity(items.len())?;
    out.extend(items);
    Ok(out)
}

/// `Vec::with_capacity`.
pub fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut out = Vec::new();
    fallibly(len as f64 * size_of::<T>() as f64, || out.try_reserve_exact(len).ok())?;
    prefer_huge_pages(out.spare_capacity_mut());
    Ok(out)
}

/// Returns the pages of freed memory to the system. glibc keeps a freed block of up to 32 MB
/// resident, and takes more for the next one once small blocks have split the hole.
pub fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call is thread-safe, and touches no memory that is in use.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// First touch of 4 kB pages can cost more than the arithmetic that fills them.
#[cfg(target_os = "linux")]
pub fn prefer_huge_pages<T>(entries: &mut [T]) {
    // A range of two huge pages holds a whole one wherever it starts.
    advise(entries, 4 << 20, libc::MADV_HUGEPAGE);
}

/// Gives the pages of a large part of a vector back to the system, after which its entries are
/// unspecified.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn discard(entries: &mut [f64]) {
    #[cfg(target_os = "linux")]
    advise(entries, 1 << 20, libc::MADV_DONTNEED);
}

/// Advises the system about the whole pages in `entries`, if they have at least `least_bytes`.
#[cfg(target_os = "linux")]
fn advise<T>(entries: &mut [T], least_bytes: usize, advice: libc::c_int) {
    const PAGE: usize = 1 << 16;
    let (bytes, first) = (size_of_val(entries), entries.as_mut_ptr().cast::<u8>());
    if bytes >= least_bytes {
        let skip = first.align_offset(PAGE);
        // SAFETY: the range lies inside an allocation we own. Only one advice changes its contents:
        // `MADV_DONTNEED` leaves zeros, and is given only for zeros or for floats that are done with.
        unsafe { libc::madvise(first.add(skip).cast(), (bytes - skip) / PAGE * PAGE, advice) };
    }
}

#[cfg(not(target_os = "linux"))]
pub fn prefer_huge_pages<T>(_: &mut [T]) {}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn an_impossible_size_is_an_error() {
        assert!(matches!(zeros::<f64>(usize::MAX, 2), Err(Error::Memory { .. })));
        assert!(matches!(resize(&mut vec![0u8], usize::MAX, 0), Err(Error::Memory { .. })));
        assert_eq!(
            ensure(1e19, "less"),
            Err(Error::Memory { bytes: 10u64.pow(19), advice: "less" })
        );
    }

    #[test]
    fn copies_are_row_major_whatever_their_source() {
        let matrix = array![[1.0, 2.0], [3.0, 4.0]];
        assert_eq!(copy(matrix.t()).unwrap().as_slice().unwrap(), [1.0, 3.0, 2.0, 4.0]);
        assert_eq!(
            converted::<f64, f32>(matrix.t()).unwrap().as_slice().unwrap(),
            [1.0, 3.0, 2.0, 4.0]
        );
        assert_eq!(select(matrix.t(), &[1, 1]).unwrap().as_slice().unwrap(), [2.0, 4.0, 2.0, 4.0]);
    }
}
