//! Allocation that fails with an error. A failed Rust allocation would abort the process, and an
//! overcommitted one would get it killed later.

use bytemuck::Pod;
use ndarray::{Array2, ArrayView2};

use crate::error::{Error, Result};

/// Requests below this are not worth asking the operating system about.
const WORTH_CHECKING: f64 = (128 << 20) as f64;
const GENERAL_ADVICE: &str = "use fewer rows, columns or components at a time";

fn available() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let capped =
        system.cgroup_limits().map_or(u64::MAX, |cap| cap.total_memory.saturating_sub(cap.rss));
    (system.available_memory() + system.free_swap()).min(capped)
}

/// Whether `bytes` can be had now, under physical memory and any cap on the address space.
pub fn fits(bytes: f64) -> bool {
    let reservable = || {
        let mut probe = Vec::<u8>::new();
        let reserved = probe.try_reserve_exact(bytes as usize).is_ok();
        std::hint::black_box(&probe);
        reserved
    };
    bytes < WORTH_CHECKING || (bytes <= available() as f64 && reservable())
}

/// Refuses work that needs more than there is, before any of it is done.
pub fn ensure(bytes: f64, advice: &'static str) -> Result<()> {
    if fits(bytes) { Ok(()) } else { Err(Error::Memory { bytes: bytes as u64, advice }) }
}

/// A zeroed vector.
pub fn zeroed<T: Pod>(len: usize) -> Result<Vec<T>> {
    let bytes = len as f64 * size_of::<T>() as f64;
    ensure(bytes, GENERAL_ADVICE)?;
    let mut cells = bytemuck::allocation::try_zeroed_vec(len)
        .map_err(|()| Error::Memory { bytes: bytes as u64, advice: GENERAL_ADVICE })?;
    prefer_huge_pages(&mut cells);
    Ok(cells)
}

/// A zeroed row-major matrix.
pub fn zeros<T: Pod>(rows: usize, columns: usize) -> Result<Array2<T>> {
    let cells = zeroed(rows.saturating_mul(columns))?;
    Ok(Array2::from_shape_vec((rows, columns), cells).expect("the length matches the shape"))
}

/// A row-major copy.
pub fn copy<T: Pod>(matrix: ArrayView2<T>) -> Result<Array2<T>> {
    if let Some(cells) = matrix.as_slice() {
        let (mut out, bytes) = (Vec::new(), size_of_val(cells) as u64);
        ensure(bytes as f64, GENERAL_ADVICE)?;
        out.try_reserve_exact(cells.len())
            .map_err(|_| Error::Memory { bytes, advice: GENERAL_ADVICE })?;
        prefer_huge_pages(out.spare_capacity_mut());
        out.extend_from_slice(cells);
        return Ok(Array2::from_shape_vec(matrix.dim(), out).expect("the length matches the shape"));
    }
    let mut out = zeros(matrix.nrows(), matrix.ncols())?;
    out.assign(&matrix);
    Ok(out)
}

/// First touch of 4 kB pages can cost more than the arithmetic that fills them.
#[cfg(target_os = "linux")]
pub fn prefer_huge_pages<T>(cells: &mut [T]) {
    const PAGE: usize = 1 << 16;
    let (bytes, first) = (size_of_val(cells), cells.as_mut_ptr().cast::<u8>());
    if bytes >= 4 << 20 {
        let skip = first.align_offset(PAGE);
        // SAFETY: the range lies inside an allocation we own, and the advice changes no contents.
        unsafe {
            libc::madvise(first.add(skip).cast(), (bytes - skip) / PAGE * PAGE, libc::MADV_HUGEPAGE)
        };
    }
}

#[cfg(not(target_os = "linux"))]
pub fn prefer_huge_pages<T>(_: &mut [T]) {}
