//! A borrowed matrix of any number type, strides and alignment.

use std::marker::PhantomData;
use std::ops::Range;

use ndarray::{Array2, ArrayView2, ShapeBuilder};

use super::half::rounded;
use super::simd::{prefetch, vectorized};
use crate::error::Result;
use crate::memory::{collect, copy, zeroed, zeros};
use crate::real::{Precision, Real};

/// The number type of a matrix's entries, in native byte order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    F16,
    BF16,
    F32,
    F64,
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
}

/// Evaluates `$body` with `$read` bound to a function from an entry's address to its value.
macro_rules! with_reader {
    ($kind:expr, $read:ident => $body:expr) => {
        $crate::kernels::view::with_reader!(@ $kind, $read, $body,
            F32 f32, F64 f64, U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64)
    };
    (@ $kind:expr, $read:ident, $body:expr, $($name:ident $type:ty),*) => {
        match $kind {
            $($crate::kernels::Kind::$name => {
                let $read = |at: *const u8| at.cast::<$type>().read_unaligned() as f64;
                $body
            })*
            $crate::kernels::Kind::F16 => {
                let $read = |at: *const u8| f64::from($crate::kernels::half::from_f16(at.cast::<u16>().read_unaligned()));
                $body
            }
            $crate::kernels::Kind::BF16 => {
                let $read = |at: *const u8| f64::from($crate::kernels::half::from_bf16(at.cast::<u16>().read_unaligned()));
                $body
            }
            $crate::kernels::Kind::Bool => {
                let $read = |at: *const u8| f64::from(u8::from(at.read() != 0));
                $body
            }
        }
    };
}
pub(crate) use with_reader;

impl Kind {
    #[inline]
    pub fn of<T: Real>() -> Self {
        T::PRECISION.pick(Self::F32, Self::F64)
    }

    /// The precision of results for entries of this kind.
    pub fn precision(self) -> Precision {
        let narrow = matches!(self, Self::F16 | Self::BF16 | Self::F32);
        if narrow { Precision::Single } else { Precision::Double }
    }

    /// `value` as a float of this kind. For an integer kind, `value` is returned unchanged.
    pub fn round(self, value: f64) -> f64 {
        match self {
            Self::F16 => rounded(value, 11, -24),
            Self::BF16 => rounded(value, 8, -133),
            Self::F32 => f64::from(value as f32),
            Self::F64
            | Self::Bool
            | Self::U8
            | Self::U16
            | Self::U32
            | Self::U64
            | Self::I8
            | Self::I16
            | Self::I32
            | Self::I64 => value,
        }
    }

    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::F16 | Self::BF16 | Self::U16 | Self::I16 => 2,
            Self::F32 | Self::U32 | Self::I32 => 4,
            Self::F64 | Self::U64 | Self::I64 => 8,
        }
    }
}

/// A read-only matrix. Every entry within its shape is readable for `'a`.
#[derive(Clone, Copy)]
pub struct MatrixView<'a> {
    pub(crate) first: *const u8,
    pub(crate) kind: Kind,
    shape: [usize; 2],
    /// The strides in bytes.
    pub(crate) strides: [isize; 2],
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: this is a shared borrow of plain numbers, and nothing writes through it.
unsafe impl Send for MatrixView<'_> {}
// SAFETY: nothing writes through a view, so threads can read it at the same time.
unsafe impl Sync for MatrixView<'_> {}

impl<'a, T: Real> From<ArrayView2<'a, T>> for MatrixView<'a> {
    fn from(view: ArrayView2<'a, T>) -> Self {
        let strides = [0, 1].map(|axis| view.strides()[axis].wrapping_mul(size_of::<T>() as isize));
        // SAFETY: the view borrows exactly these entries for `'a`.
        unsafe { Self::new(view.as_ptr().cast(), Kind::of::<T>(), view.dim().into(), strides) }
    }
}

impl<'a> MatrixView<'a> {
    /// # Safety
    /// For `'a`, `first + i·strides[0] + j·strides[1]` must be readable as a `kind` for every
    /// `(i, j)` within `shape`. Nothing need be aligned.
    pub unsafe fn new(
        first: *const u8,
        kind: Kind,
        shape: [usize; 2],
        strides: [isize; 2],
    ) -> Self {
        Self { first, kind, shape, strides, borrow: PhantomData }
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.shape[0]
    }

    #[inline]
    pub fn columns(&self) -> usize {
        self.shape[1]
    }

    /// About the work of reading each entry and using it in `passes` multiply-adds.
    pub fn work(&self, passes: usize) -> f64 {
        self.rows() as f64 * self.columns() as f64 * (passes as f64 + 8.0)
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The precision of results for this input.
    pub fn precision(&self) -> Precision {
        self.kind.precision()
    }

    /// The transpose.
    #[inline]
    pub fn t(self) -> Self {
        let ([rows, columns], [down, across]) = (self.shape, self.strides);
        Self { shape: [columns, rows], strides: [across, down], ..self }
    }

    #[inline(always)]
    pub(crate) fn address(&self, row: usize, column: usize) -> *const u8 {
        let offset = |index: usize, axis: usize| (index as isize).wrapping_mul(self.strides[axis]);
        self.first.wrapping_offset(offset(row, 0)).wrapping_offset(offset(column, 1))
    }

    #[inline]
    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows() && columns.end <= self.columns());
        let first = self.address(rows.start, columns.start);
        Self { first, shape: [rows.len(), columns.len()], ..self }
    }

    /// The rows of `range` that exist.
    #[inline]
    pub fn row_range(self, range: Range<usize>) -> Self {
        self.part(range.start..range.end.min(self.rows()), 0..self.columns())
    }

    /// Whether walking along a row stays closer in memory than walking down a column.
    #[inline]
    pub fn is_row_major(&self) -> bool {
        self.rows() == 1 || (self.columns() > 1 && self.strides[1].abs() <= self.strides[0].abs())
    }

    pub fn get(&self, row: usize, column: usize) -> f64 {
        assert!(row < self.rows() && column < self.columns());
        // SAFETY: the entry is within the shape.
        unsafe { with_reader!(self.kind, read => read(self.address(row, column))) }
    }

    /// Writes one row to `out[0]`, `out[step]`, and so on.
    #[inline(always)]
    pub fn read_row(&self, row: usize, out: &mut [f64], step: usize) {
        assert!(row < self.rows());
        // SAFETY: every entry read is within the shape.
        unsafe {
            with_reader!(self.kind, read => {
                for column in 0..self.columns() {
                    out[column * step] = read(self.address(row, column));
                }
            })
        }
    }

    /// A row as a slice, if its entries are aligned `T`s that lie side by side.
    #[inline(always)]
    pub(crate) fn run<T: bytemuck::Pod>(&self, row: usize) -> Option<&'a [T]> {
        assert!(row < self.rows() && self.kind.size() == size_of::<T>());
        let first = self.address(row, 0).cast::<T>();
        let plain =
            self.strides[1] == size_of::<T>() as isize && first.is_aligned() && self.columns() > 0;
        // SAFETY: these are the row's entries, which are readable for `'a`, and any bits are a `T`.
        plain.then(|| unsafe { std::slice::from_raw_parts(first, self.columns()) })
    }

    /// Writes one row to `out`, quickly if it is a run of floats.
    pub fn read_run(&self, row: usize, out: &mut [f64]) {
        if self.kind == Kind::F64
            && let Some(run) = self.run(row)
        {
            out.copy_from_slice(run);
        } else if self.kind == Kind::F32
            && let Some(run) = self.run::<f32>(row)
        {
            vectorized(
                #[inline(always)]
                || out.iter_mut().zip(run).for_each(|(to, &from)| *to = f64::from(from)),
            );
        } else if self.strides[1] == self.kind.size() as isize {
            assert!(row < self.rows());
            let first = self.address(row, 0);
            // SAFETY: every entry read is within the shape.
            unsafe {
                with_reader!(self.kind, read => vectorized(
                    #[inline(always)]
                    || out[..self.columns()].iter_mut().enumerate().for_each(|(j, to)| *to = read(first.add(j * self.kind.size()))),
                ))
            }
        } else {
            self.read_row(row, out, 1);
        }
    }

    /// One row in float64: in place where it is stored so, and otherwise read into `buffer`.
    #[inline(always)]
    pub fn row_or_copy<'b>(&'b self, row: usize, buffer: &'b mut [f64]) -> &'b [f64] {
        (self.kind == Kind::F64).then(|| self.run(row)).flatten().unwrap_or_else(|| {
            self.read_run(row, buffer);
            buffer
        })
    }

    /// A float64 copy of one row.
    pub fn row_copy(&self, row: usize) -> Result<Vec<f64>> {
        if self.kind == Kind::F64
            && let Some(run) = self.run::<f64>(row)
        {
            return collect(run.iter().copied());
        }
        let mut values = zeroed(self.columns())?;
        self.read_run(row, &mut values);
        Ok(values)
    }

    /// Writes the first row to `out`, and says whether all of it is in `0..limit`, a range of
    /// `u32`.
    pub fn read_indices(&self, limit: usize, out: &mut [u32]) -> bool {
        if self.kind == Kind::I32
            && let Some(run) = self.run(0)
        {
            out.copy_from_slice(run);
            let limit = limit.min(1 << 31) as u32;
            return out.iter().fold(true, |all, &index| all & (index < limit));
        }
        assert!(self.rows() > 0);
        // SAFETY: every entry read is within the shape.
        unsafe {
            with_reader!(self.kind, read => out.iter_mut().zip(0..self.columns()).fold(true, |all, (to, j)| {
                let index = read(self.address(0, j));
                *to = index as u32;
                all & (0.0..limit as f64).contains(&index)
            }))
        }
    }

    /// A row-major float64 copy.
    pub fn to_array(self) -> Result<Array2<f64>> {
        if let Some(view) = self.view::<f64>() {
            return copy(view);
        }
        let mut out = zeros(self.rows(), self.columns())?;
        for (i, row) in out.outer_iter_mut().enumerate() {
            self.read_run(i, row.into_slice().expect("row-major"));
        }
        Ok(out)
    }

    /// The same entries as a typed view, if they are aligned `T`s at forward strides.
    pub fn view<T: Real>(&self) -> Option<ArrayView2<'a, T>> {
        let size = size_of::<T>();
        let plain = self.kind == Kind::of::<T>()
            && self.first.cast::<T>().is_aligned()
            && self.rows() * self.columns() > 0
            && self.strides.iter().all(|&stride| stride >= 0 && stride % size as isize == 0);
        let shape = self.shape.strides(self.strides.map(|stride| stride as usize / size));
        // SAFETY: type, alignment and strides were just checked, and the entries are readable for
        // `'a`.
        plain.then(|| unsafe { ArrayView2::from_shape_ptr(shape, self.first.cast()) })
    }

    /// The first entry, in row order, whose value is `unwanted`.
    pub fn find(&self, unwanted: impl Fn(f64) -> bool) -> Option<(usize, usize)> {
        (0..self.rows()).find_map(|row| {
            let column = (0..self.columns()).find(|&column| unwanted(self.get(row, column)))?;
            Some((row, column))
        })
    }
}

/// Prefetches the entries that will be needed next, a few cache lines at a time between arithmetic.
pub struct Lookahead {
    run: *const u8,
    stride: isize,
    runs: usize,
    run_bytes: usize,
    offset: usize,
}

// SAFETY: the address is only ever prefetched, never read.
unsafe impl Send for Lookahead {}

impl Lookahead {
    const LINE: usize = 64;

    #[inline]
    pub fn none() -> Self {
        Self { run: std::ptr::null(), stride: 0, runs: 0, run_bytes: 0, offset: 0 }
    }

    pub fn over(entries: MatrixView) -> Self {
        let entries = if entries.is_row_major() { entries } else { entries.t() };
        if entries.strides[1] != entries.kind.size() as isize {
            return Self::none();
        }
        let (bytes, stride) = (entries.columns() * entries.kind.size(), entries.strides[0]);
        let (runs, run_bytes) = if stride == bytes as isize {
            (1, bytes * entries.rows())
        } else {
            (entries.rows(), bytes + Self::LINE - 1)
        };
        Self { run: entries.first, stride, runs, run_bytes, offset: 0 }
    }

    /// The memory that follows contiguous `entries`, for `times` their size. It need not exist.
    pub fn after(entries: MatrixView, times: usize) -> Self {
        let bytes = entries.rows() * entries.columns() * entries.kind.size();
        Self {
            run: entries.first.wrapping_add(bytes),
            stride: 0,
            runs: 1,
            run_bytes: times * bytes,
            offset: 0,
        }
    }

    /// Extends a contiguous range to `times` its length.
    pub fn longer(self, times: usize) -> Self {
        match self.runs {
            1 => Self { run_bytes: times * self.run_bytes, ..self },
            _ => self,
        }
    }

    /// Divides the range into its first and its second half.
    pub fn halves(self) -> [Self; 2] {
        if self.runs == 1 {
            let half = self.run_bytes / 2;
            let rest =
                Self { run: self.run.wrapping_add(half), run_bytes: self.run_bytes - half, ..self };
            return [Self { run_bytes: half, ..self }, rest];
        }
        let half = self.runs / 2;
        let run = self.run.wrapping_offset(half as isize * self.stride);
        [Self { runs: half, ..self }, Self { run, runs: self.runs - half, ..self }]
    }

    /// How many cache lines to prefetch at a time so as to finish in `turns` calls of `fetch`.
    #[inline]
    pub(crate) fn pace(&self, turns: usize) -> usize {
        (self.runs * self.run_bytes.div_ceil(Self::LINE)).div_ceil(turns.max(1))
    }

    #[inline(always)]
    pub(crate) fn fetch(&mut self, lines: usize) {
        for _ in 0..lines {
            if self.runs == 0 {
                return;
            }
            prefetch(self.run.wrapping_add(self.offset));
            self.offset += Self::LINE;
            if self.offset >= self.run_bytes {
                (self.run, self.offset) = (self.run.wrapping_offset(self.stride), 0);
                self.runs -= 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{array, s};

    use super::*;
    use crate::kernels::testing::{entries_of, layouts, on_each_instruction_set, uniform, wide};

    #[test]
    fn parts_and_transposes_keep_their_entries_in_every_layout() {
        let a = uniform::<f32>((5, 21), 0);
        on_each_instruction_set(|_| {
            for layout in layouts(&a) {
                let entries = MatrixView::from(layout.view());
                assert_eq!(entries.to_array().unwrap(), wide(&a));
                let part = entries.part(1..4, 2..9).t().to_array().unwrap();
                assert_eq!(part, wide(&a.slice(s![1..4, 2..9]).t()));
                assert_eq!(
                    entries.row_range(3..99).to_array().unwrap(),
                    wide(&a.slice(s![3.., ..]))
                );
            }
        });
    }

    #[test]
    fn a_view_needs_its_own_type_and_forward_strides() {
        let a = uniform::<f64>((3, 4), 0);
        let viewed =
            layouts(&a).map(|layout| MatrixView::from(layout.view()).view::<f64>().map(|v| v == a));
        assert_eq!(viewed, [Some(true), Some(true), None, Some(true)]);
        assert!(MatrixView::from(a.view()).view::<f32>().is_none());
    }

    #[test]
    fn indices_outside_the_limit_are_reported() {
        for (last, within) in [(4, true), (5, false), (-1, false)] {
            let (narrow, long) = (array![[0i32, 2, last]], array![[0i64, 2, last.into()]]);
            for entries in [entries_of(&narrow, Kind::I32), entries_of(&long, Kind::I64)] {
                let mut out = [9; 3];
                assert_eq!(entries.read_indices(5, &mut out), within);
                assert_eq!(out[..2], [0, 2]);
            }
        }
    }

    #[test]
    fn the_first_unwanted_entry_is_found_in_row_order() {
        for layout in layouts(&array![[0.0, 1.0, f64::NAN], [f64::NAN, 2.0, 3.0]]) {
            assert_eq!(MatrixView::from(layout.view()).find(f64::is_nan), Some((0, 2)));
            assert_eq!(MatrixView::from(layout.view()).find(f64::is_infinite), None);
        }
    }
}
