//! Fills and copies large arrays on all threads, so that page faults are not a serial phase.

use std::mem::MaybeUninit;
use std::ops::Range;

use bytemuck::Pod;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, aview_mut1, s};

use super::{Ctx, Split, steps};
use crate::error::Result;
use crate::memory;
use crate::real::Real;

/// The sizes in bytes that the allocator would clear on the calling thread, for long enough to
/// matter. A larger request usually gets fresh pages, which the task that first writes to them clears.
const CLEARED_BY_ALLOCATOR: Range<usize> = 512 << 10..32 << 20;
/// Moving one entry through memory takes as long as this many multiply-adds.
const MOVE_COST: usize = 8;

impl Ctx {
    /// [`memory::zeroed`], cleared in parallel.
    #[cfg_attr(feature = "meter", track_caller)]
    pub fn zeroed<T: Pod + Send>(&self, len: usize) -> Result<Vec<T>> {
        if !self.threaded || !CLEARED_BY_ALLOCATOR.contains(&len.saturating_mul(size_of::<T>())) {
            return memory::zeroed(len);
        }
        let mut entries = memory::with_capacity(len)?;
        let size = Split::new(len, MOVE_COST, 1).size;
        self.each(entries.spare_capacity_mut()[..len].chunks_mut(size), |part| {
            part.fill(MaybeUninit::new(T::zeroed()));
            Ok(())
        })?;
        // SAFETY: every task has succeeded, so the first `len` entries are initialized.
        unsafe { entries.set_len(len) };
        Ok(entries)
    }

    /// A vector with `entry(index)` in each place, computed in parallel.
    #[cfg_attr(feature = "meter", track_caller)]
    pub fn vector(&self, len: usize, entry: impl Fn(usize) -> f64 + Sync) -> Result<Vec<f64>> {
        let split = Split::new(len, 4 * MOVE_COST, 1);
        if !self.threaded || split.count() == 1 {
            return memory::collect((0..len).map(entry));
        }
        let mut entries = memory::with_capacity(len)?;
        let parts = split.parts().zip(entries.spare_capacity_mut().chunks_mut(split.size));
        self.each(parts, |(part, out)| {
            part.zip(out).for_each(|(index, to)| _ = to.write(entry(index)));
            Ok(())
        })?;
        // SAFETY: every task has succeeded, so the first `len` entries are initialized.
        unsafe { entries.set_len(len) };
        Ok(entries)
    }

    /// [`memory::zeros`], cleared in parallel.
    #[cfg_attr(feature = "meter", track_caller)]
    pub fn zeros<T: Pod + Send>(&self, rows: usize, columns: usize) -> Result<Array2<T>> {
        let entries = self.zeroed(rows.saturating_mul(columns))?;
        Ok(Array2::from_shape_vec((rows, columns), entries).expect("the length matches the shape"))
    }

    /// A row-major matrix whose parts `task` fills. Each part is zeroed just before its task, so no
    /// pass of its own clears the matrix.
    #[cfg_attr(feature = "meter", track_caller)]
    pub fn fill_rows<T: Pod + Send>(
        &self,
        (split, columns): (Split, usize),
        task: impl Fn(Range<usize>, ArrayViewMut2<T>) -> Result<()> + Sync,
    ) -> Result<Array2<T>> {
        let len = split.len.saturating_mul(columns);
        let mut entries = memory::with_capacity(len)?;
        let mut free = &mut entries.spare_capacity_mut()[..len];
        let parts = split.parts().map(|rows| {
            (free.split_off_mut(..rows.len() * columns).expect("the parts add up"), rows)
        });
        self.each(parts, |(part, rows)| {
            part.fill(MaybeUninit::new(T::zeroed()));
            // SAFETY: every entry was just initialized, and `MaybeUninit<T>` has the layout of `T`.
            let part = unsafe { &mut *(std::ptr::from_mut(part) as *mut [T]) };
            task(
                rows.clone(),
                ArrayViewMut2::from_shape((rows.len(), columns), part).expect("it fits"),
            )
        })?;
        // SAFETY: the parts cover the first `len` entries, and every task has succeeded.
        unsafe { entries.set_len(len) };
        Ok(Array2::from_shape_vec((split.len, columns), entries)
            .expect("the length matches the shape"))
    }

    /// Calls `visit(index, row)` in parallel on each row of a matrix whose rows are contiguous. The
    /// tasks are sized for a `visit` that makes about one pass over its row.
    #[cfg_attr(feature = "meter", track_caller)]
    pub fn each_row<T: Send>(
        &self,
        mut matrix: ArrayViewMut2<T>,
        visit: &(dyn Fn(usize, &mut [T]) + Sync),
    ) -> Result<()> {
        let split = Split::new(matrix.nrows(), MOVE_COST * matrix.ncols(), 1);
        let parts = split.parts().zip(matrix.axis_chunks_iter_mut(Axis(0), split.size));
        self.each(parts, |(rows, mut part)| {
            for (i, row) in rows.zip(part.outer_iter_mut()) {
                visit(i, row.into_slice().expect("a contiguous row"));
            }
            Ok(())
        })
    }

    /// [`memory::converted`], in parallel.
    #[cfg_attr(feature = "meter", track_caller)]
    pub fn converted<A: Real, B: Real>(&self, matrix: ArrayView2<A>) -> Result<Array2<B>> {
        let mut out = self.zeros(matrix.nrows(), matrix.ncols())?;
        self.each_row(out.view_mut(), &|i, row| {
            aview_mut1(row).zip_mut_with(&matrix.row(i), |to, from| *to = B::of(from.wide()));
        })?;
        Ok(out)
    }

    /// [`memory::copy`], in parallel. A transposed `matrix` is copied in squares that stay in
    /// cache.
    #[cfg_attr(feature = "meter", track_caller)]
    pub fn copy<T: Pod + Send + Sync>(&self, matrix: ArrayView2<T>) -> Result<Array2<T>> {
        const SIDE: usize = 64;
        let (rows, columns) = matrix.dim();
        let split = Split::new(rows, MOVE_COST * columns, 8);
        if split.count() == 1 {
            return memory::copy(matrix);
        }
        let mut out = self.zeros(rows, columns)?;
        let width = if matrix.strides()[1] == 1 { columns } else { SIDE };
        let parts = out.axis_chunks_iter_mut(Axis(0), split.size);
        self.each(parts.zip(matrix.axis_chunks_iter(Axis(0), split.size)), |(mut to, from)| {
            for rows in steps(0..to.nrows(), SIDE) {
                for columns in steps(0..columns, width) {
                    let square = s![rows.clone(), columns];
                    to.slice_mut(square).assign(&from.slice(square));
                }
            }
            Ok(())
        })?;
        Ok(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parallel::run;

    #[test]
    fn large_arrays_are_cleared_and_copied_whole_in_either_order() {
        let matrix = Array2::from_shape_fn((301, 333), |(i, j)| (1000 * i + j) as f64);
        for view in [matrix.view(), matrix.t()] {
            assert_eq!(run(f64::INFINITY, |cx| cx.copy(view)).unwrap(), view);
            let narrow = run(f64::INFINITY, |cx| cx.converted::<_, f32>(view)).unwrap();
            assert_eq!(narrow.mapv(f64::from), view);
            let ramp = run(f64::INFINITY, |cx| cx.vector(view.len(), |i| i as f64)).unwrap();
            assert!(ramp.into_iter().eq((0..view.len()).map(|i| i as f64)));
            let cleared = run(f64::INFINITY, |cx| cx.zeroed::<f64>(view.len())).unwrap();
            assert_eq!(cleared, vec![0.0; view.len()]);
        }
    }
}
