//! A cache-sized piece of a matrix, converted, centred and laid out for the product kernels.
//!
//! A block has `lines` of `len` elements. Elements are grouped in panels one vector wide, and
//! element `e` of line `l` lies at `(e / width)·panel_stride + l·line_stride + e % width`. Lanes
//! past `len` hold leftovers, which reach only results that are thrown away.

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};
use pulp::{Simd, with_simd};

use super::simd::{Cpu, Float, MOST_LANES, lanes};
use crate::error::Result;
use crate::memory::zeroed;

/// The elements in one panel.
#[inline(always)]
pub(crate) const fn width<T: Float, S: Simd>() -> usize {
    if lanes::<T, S>() < 4 { 4 } else { lanes::<T, S>() }
}

#[with_simd(panel_width = Cpu)]
#[inline(always)]
fn panel_width_on<S: Simd, T: Float>(_simd: S, _of: T) -> usize {
    width::<T, S>()
}

pub struct Block<T> {
    entries: Vec<T>,
    /// Where the cache-line-aligned part of `entries` begins.
    start: usize,
    pub(super) capacity: [usize; 2],
    pub(crate) width: usize,
    pub(crate) panel_stride: usize,
    pub(crate) line_stride: usize,
    pub(crate) lines: usize,
    pub(crate) len: usize,
    /// The running totals of `Conversion::Summed`.
    pub sums: Vec<f64>,
    /// Running sums of squares in two terms, where rounding is measured.
    pub(crate) squares: Vec<[f64; 2]>,
}

impl<T: Float> Block<T> {
    /// A block whose panels are contiguous, which is the layout for the vector side of a product.
    pub fn panels(lines: usize, len: usize) -> Result<Self> {
        let width = panel_width(T::zero());
        Self::new([lines, len], width, Self::off_cache_period(lines * width), width)
    }

    /// A row-major block: its lines are contiguous, as in an ordinary matrix.
    pub fn flat(lines: usize, len: usize) -> Result<Self> {
        let width = panel_width(T::zero());
        Self::new([lines, len], width, width, Self::off_cache_period(len.next_multiple_of(width)))
    }

    /// Strides of a large power of two would map every line to the same few cache sets.
    fn off_cache_period(stride: usize) -> usize {
        stride + if (stride * size_of::<T>()).is_multiple_of(256) { 64 / size_of::<T>() } else { 0 }
    }

    fn new(
        capacity: [usize; 2],
        width: usize,
        panel_stride: usize,
        line_stride: usize,
    ) -> Result<Self> {
        let size = (capacity[1].div_ceil(width) * panel_stride).max(capacity[0] * line_stride);
        let entries: Vec<T> = zeroed(size + MOST_LANES)?;
        let start = entries.as_ptr().align_offset(64).min(MOST_LANES);
        let [lines, len] = capacity;
        let (sums, squares) = (Vec::new(), Vec::new());
        Ok(Self {
            entries,
            start,
            capacity,
            width,
            panel_stride,
            line_stride,
            lines,
            len,
            sums,
            squares,
        })
    }

    /// The lines of one panel, of a block in panels of this width.
    #[inline(always)]
    pub(crate) fn panel<const WIDTH: usize>(&self, index: usize) -> &[[T; WIDTH]] {
        assert_eq!(self.line_stride, WIDTH);
        &self.entries[self.start + index * self.panel_stride..].as_chunks().0[..self.lines]
    }

    /// Lets `fill` load further elements after the present ones, which must be whole panels.
    pub fn append(&mut self, fill: impl FnOnce(&mut Self)) {
        let (start, lines, before) = (self.start, self.lines, self.len);
        assert!(before.is_multiple_of(self.width));
        let later = self.sums.split_off(before.min(self.sums.len()));
        let mut sums = std::mem::replace(&mut self.sums, later);
        self.start += before / self.width * self.panel_stride;
        self.capacity[1] -= before;
        fill(self);
        self.start = start;
        self.capacity[1] += before;
        assert_eq!(self.lines, lines);
        sums.resize(before, 0.0);
        sums.append(&mut self.sums);
        (self.sums, self.len) = (sums, before + self.len);
    }

    pub fn resize(&mut self, lines: usize, len: usize) {
        assert!(lines <= self.capacity[0] && len <= self.capacity[1]);
        (self.lines, self.len) = (lines, len);
    }

    #[inline(always)]
    pub(crate) fn first(&self) -> *const T {
        self.entries[self.start..].as_ptr()
    }

    #[inline(always)]
    pub(crate) fn first_mut(&mut self) -> *mut T {
        self.entries[self.start..].as_mut_ptr()
    }

    /// The panels, one after another.
    #[inline(always)]
    pub(crate) fn panels_mut(&mut self) -> &mut [T] {
        &mut self.entries[self.start..]
    }

    /// The offset of an element in line 0.
    #[inline(always)]
    pub(crate) fn offset<S: Simd>(&self, element: usize) -> usize {
        element / width::<T, S>() * self.panel_stride + element % width::<T, S>()
    }

    /// The entries of a row-major block, as a matrix.
    pub fn view(&self) -> ArrayView2<'_, T> {
        assert_eq!(self.panel_stride, self.width);
        let shape = (self.lines, self.len).strides((self.line_stride, 1));
        ArrayView2::from_shape(shape, &self.entries[self.start..]).expect("within the capacity")
    }

    pub fn view_mut(&mut self) -> ArrayViewMut2<'_, T> {
        assert_eq!(self.panel_stride, self.width);
        let shape = (self.lines, self.len).strides((self.line_stride, 1));
        ArrayViewMut2::from_shape(shape, &mut self.entries[self.start..]).expect("within capacity")
    }

    /// One line of a row-major block.
    #[inline(always)]
    pub fn line(&self, line: usize) -> &[T] {
        &self.entries[self.start + line * self.line_stride..][..self.len]
    }

    #[inline(always)]
    pub fn line_mut(&mut self, line: usize) -> &mut [T] {
        &mut self.entries[self.start + line * self.line_stride..][..self.len]
    }

    /// Calls `visit(line, first element, values)` on every line of every panel.
    #[inline(always)]
    pub fn for_each_run(&mut self, mut visit: impl FnMut(usize, usize, &mut [T])) {
        for (panel, element) in (0..self.len).step_by(self.width).enumerate() {
            let count = self.width.min(self.len - element);
            for line in 0..self.lines {
                let at = self.start + panel * self.panel_stride + line * self.line_stride;
                visit(line, element, &mut self.entries[at..at + count]);
            }
        }
    }
}
