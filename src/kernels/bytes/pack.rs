//! Blocks of bytes, packed in 32-bit words for the integer tile.
//!
//! A word holds one column's entries in two successive rows, as 16-bit numbers. If every entry of
//! the block is small, as counts, flags and genotypes are, it holds those of four rows as bytes
//! instead. With VNNI it always does. The words of a panel of columns lie side by side, line after
//! line.

use super::isa::Isa;
use crate::error::Result;
use crate::kernels::simd::vectorized;
use crate::kernels::tuning::bytes::{DEPTH, QUAD_DEPTH};
use crate::kernels::view::{Kind, MatrixView};
use crate::memory::zeroed;

/// The largest small entry. Half a block's products of two such entries sum within a signed 16
/// bits.
const SMALL: u8 = 11;
/// A row of fewer bytes fills no register, so it is not worth packing as a run.
const LEAST_RUN: usize = 16;
const _: () = assert!(DEPTH / 2 * (SMALL as usize).pow(2) <= i16::MAX as usize);
const _: () = assert!(QUAD_DEPTH * 255 * 255 <= i32::MAX as usize);

/// Evaluates `$body` with `$value` bound to a function from a byte to the number it stands for.
macro_rules! with_value {
    ($kind:expr, $value:ident => $body:expr) => {
        match $kind {
            Kind::I8 => {
                let $value = |byte: u8| i32::from(byte as i8);
                $body
            }
            Kind::Bool => {
                let $value = |byte: u8| i32::from(byte.min(1));
                $body
            }
            _ => {
                let $value = |byte: u8| i32::from(byte);
                $body
            }
        }
    };
}

/// What a word holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Pairs,
    Small,
    Unsigned,
    Signed,
}

pub(super) struct Words {
    pub(super) isa: Isa,
    entries: Vec<u32>,
    /// Where the cache-line-aligned part of `entries` begins.
    start: usize,
    /// From one panel to the next. There are panels enough for a whole number of tiles.
    pub(super) panel_stride: usize,
    /// An even number, since the tile takes two at a time.
    pub(super) lines: usize,
    pub(super) len: usize,
    pub(super) format: Format,
    /// What a product of 1 stands for.
    pub(super) unit: f64,
    /// The sums of the columns in this block, if they are needed.
    pub(super) own_sums: Vec<i32>,
    /// One row of words, on its way to the panels.
    line: Vec<u32>,
    pub(super) sums: Vec<f64>,
}

/// A row of one-byte entries that lie side by side.
#[inline(always)]
fn run<'a>(entries: &MatrixView<'a>, row: usize) -> &'a [u8] {
    entries.run(row).expect("a contiguous row")
}

/// `ENTRIES` numbers in a word, the first lowest.
#[inline(always)]
fn word<const ENTRIES: usize>(entry: impl Fn(usize) -> i32) -> u32 {
    let bits = 32 / ENTRIES;
    (0..ENTRIES).fold(0, |word, i| word | (entry(i) as u32 & ((1 << bits) - 1)) << (bits * i))
}

/// Whether every entry is from 0 to [`SMALL`]. Entries in no contiguous run are not looked at.
#[inline(always)]
fn all_small(entries: MatrixView) -> bool {
    let entries = if entries.strides[1] == 1 { entries } else { entries.t() };
    if entries.kind == Kind::Bool || entries.strides[1] != 1 {
        return entries.kind == Kind::Bool;
    }
    for row in 0..entries.rows() {
        if run(&entries, row).iter().fold(0, |top, &byte| byte.max(top)) > SMALL {
            return false;
        }
    }
    true
}

impl Words {
    pub(super) fn holding(lines: usize, len: usize) -> Result<Self> {
        let isa = Isa::best();
        // The spare cache line keeps the panels out of each other's cache sets.
        let panel_stride = lines * isa.lanes() + 16;
        let padded = len.next_multiple_of(2 * isa.lanes());
        let entries: Vec<u32> = zeroed(padded / isa.lanes() * panel_stride + 16)?;
        Ok(Self {
            isa,
            start: entries.as_ptr().align_offset(64).min(16),
            entries,
            panel_stride,
            lines: 0,
            len,
            format: Format::Pairs,
            unit: 1.0,
            own_sums: zeroed(padded)?,
            line: zeroed(padded)?,
            sums: zeroed(padded)?,
        })
    }

    /// Prepares for rows that the caller writes as pairs.
    pub(super) fn start_pairs(&mut self, rows: usize, unit: f64) {
        (self.lines, self.format, self.unit) = (rows.div_ceil(4) * 2, Format::Pairs, unit);
    }

    #[inline(always)]
    pub(super) fn panel_mut<const LANES: usize>(&mut self, index: usize) -> &mut [[u32; LANES]] {
        &mut self.entries[self.start + index * self.panel_stride..].as_chunks_mut().0[..self.lines]
    }

    #[inline(always)]
    pub(super) fn panels(&self) -> &[u32] {
        &self.entries[self.start..]
    }

    /// Replaces the contents with `entries`, and with `summed` adds up each column.
    pub(super) fn load(&mut self, entries: MatrixView, summed: bool) {
        assert!(entries.kind.size() == 1 && entries.columns() == self.len);
        vectorized(
            #[inline(always)]
            || {
                self.format = match (all_small(entries), self.isa.has_quads()) {
                    (true, _) => Format::Small,
                    (false, false) => Format::Pairs,
                    (false, true) if entries.kind == Kind::I8 => Format::Signed,
                    (false, true) => Format::Unsigned,
                };
                macro_rules! pack {
                    ($entries:literal, $lanes:literal) => {{
                        with_value!(entries.kind, value => self.pack::<$entries, $lanes>(entries, value));
                        if summed || matches!(self.format, Format::Unsigned | Format::Signed) {
                            self.add_sums::<$entries, $lanes>();
                        }
                    }};
                }
                match (self.format != Format::Pairs, self.isa.lanes()) {
                    (true, 8) => pack!(4, 8),
                    (false, 8) => pack!(2, 8),
                    (true, _) => pack!(4, 16),
                    (false, _) => pack!(2, 16),
                }
            },
        );
    }

    #[inline(always)]
    fn pack<const ENTRIES: usize, const LANES: usize>(
        &mut self,
        entries: MatrixView,
        value: impl Fn(u8) -> i32,
    ) {
        let (rows, len, stride) = (entries.rows(), self.len, self.panel_stride);
        let (whole, panels) = (rows / ENTRIES, &mut self.entries[self.start..]);
        self.lines = rows.div_ceil(2 * ENTRIES) * 2;
        assert!(self.lines * LANES <= stride);
        let done = if entries.strides[1] == 1 && len >= LEAST_RUN {
            for line in 0..whole {
                let mut runs: [&[u8]; ENTRIES] = [&[]; ENTRIES];
                for i in 0..ENTRIES {
                    runs[i] = &run(&entries, ENTRIES * line + i)[..len];
                }
                for (j, to) in self.line[..len].iter_mut().enumerate() {
                    *to = word::<ENTRIES>(|i| value(runs[i][j]));
                }
                for (panel, words) in self.line.as_chunks::<LANES>().0.iter().enumerate() {
                    panels[panel * stride + line * LANES..][..LANES].copy_from_slice(words);
                }
            }
            whole
        } else if entries.strides[0] == 1 {
            for j in 0..len {
                let to = panels[j / LANES * stride..][..whole * LANES].as_chunks_mut::<LANES>().0;
                for (to, bytes) in to.iter_mut().zip(run(&entries.t(), j).as_chunks::<ENTRIES>().0)
                {
                    to[j % LANES] = word::<ENTRIES>(|i| value(bytes[i]));
                }
            }
            whole
        } else {
            0
        };
        for j in 0..len {
            let entry = |row: usize| {
                // SAFETY: `j` and each row that is read are within the shape, and entries are
                // bytes.
                if row < rows { value(unsafe { entries.address(row, j).read() }) } else { 0 }
            };
            for line in done..self.lines {
                panels[j / LANES * stride + line * LANES + j % LANES] =
                    word::<ENTRIES>(|i| entry(ENTRIES * line + i));
            }
        }
    }

    #[inline(always)]
    fn add_sums<const ENTRIES: usize, const LANES: usize>(&mut self) {
        let (panels, bits) = (self.entries[self.start..].chunks(self.panel_stride), 32 / ENTRIES);
        let mask = if self.format == Format::Unsigned { 0xff } else { -1 };
        for (panel, totals) in panels.zip(self.own_sums.as_chunks_mut::<LANES>().0) {
            let mut sums = [0; LANES];
            for words in &panel.as_chunks::<LANES>().0[..self.lines] {
                for i in 0..ENTRIES {
                    for lane in 0..LANES {
                        sums[lane] += ((words[lane] << (bits * i)) as i32 >> (32 - bits)) & mask;
                    }
                }
            }
            *totals = sums;
        }
        self.sums.iter_mut().zip(&self.own_sums).for_each(|(total, &sum)| *total += f64::from(sum));
    }
}

/// Each column's sum and sum of squares, for at most 2¹⁵ contiguous rows.
pub(super) fn sums_and_squares(entries: MatrixView) -> [Vec<i32>; 2] {
    assert!(entries.rows() <= 1 << 15);
    let (mut sums, mut squares) = (vec![0; entries.columns()], vec![0; entries.columns()]);
    vectorized(
        #[inline(always)]
        || {
            with_value!(entries.kind, value => for row in 0..entries.rows() {
                for ((sum, square), &byte) in sums.iter_mut().zip(&mut squares).zip(run(&entries, row)) {
                    *sum += value(byte);
                    *square += value(byte) * value(byte);
                }
            })
        },
    );
    [sums, squares]
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Axis};

    use super::*;
    use crate::kernels::cross::Packed;
    use crate::kernels::testing::*;

    fn packed(entries: MatrixView) -> Words {
        let mut words = Words::new(entries.rows(), entries.columns()).unwrap();
        words.load(entries, true);
        words
    }

    /// Every row that the tile reads, the padding too.
    fn unpacked(words: &Words) -> Array2<f64> {
        let (lanes, each) = (words.isa.lanes(), if words.format == Format::Pairs { 2 } else { 4 });
        Array2::from_shape_fn((words.lines * each, words.len), |(row, j)| {
            let at = j / lanes * words.panel_stride + row / each * lanes + j % lanes;
            let bits = words.panels()[at] >> (32 / each * (row % each));
            match words.format {
                Format::Pairs => f64::from(bits as i16),
                Format::Signed => f64::from(bits as i8),
                Format::Small | Format::Unsigned => f64::from(bits as u8),
            }
        })
    }

    #[test]
    fn words_hold_the_entries_and_then_zeros_from_every_layout() {
        for (kind, levels) in [(Kind::U8, 12), (Kind::U8, 256), (Kind::I8, 256), (Kind::Bool, 3)] {
            for shape in [(1, 1), (13, 5), (10, 35)] {
                let (bytes, before) =
                    (random_bytes(shape, levels), random_bytes((16, shape.1), 255));
                let (layouts, expected) = (layouts(&bytes), byte_values(&bytes, kind));
                on_each_instruction_set(|_| {
                    for layout in &layouts {
                        // What an earlier, longer block left must not show through.
                        let mut words = packed(entries_of(&before, Kind::U8));
                        words.load(entries_of(layout, kind), true);
                        let found = unpacked(&words);
                        let (entries, padding) = found.view().split_at(Axis(0), shape.0);
                        assert_eq!(entries, expected);
                        assert!(words.lines.is_multiple_of(2) && padding.iter().all(|&x| x == 0.0));
                        let sums = expected.sum_axis(Axis(0))
                            + byte_values(&before, Kind::U8).sum_axis(Axis(0));
                        assert_eq!(words.sums[..shape.1], sums.to_vec());
                    }
                });
            }
        }
    }

    #[test]
    fn one_large_entry_decides_the_format() {
        on_each_instruction_set(|name| {
            let large = |quads| if name == "AVX-512 VNNI" { quads } else { Format::Pairs };
            for (kind, last, expected) in [
                (Kind::U8, SMALL, Format::Small),
                (Kind::I8, SMALL, Format::Small),
                (Kind::Bool, 255, Format::Small),
                (Kind::U8, SMALL + 1, large(Format::Unsigned)),
                (Kind::I8, 255, large(Format::Signed)),
            ] {
                let mut bytes = Array2::ones((9, 20));
                bytes[[8, 19]] = last;
                for layout in &layouts(&bytes)[..2] {
                    assert!(packed(entries_of(layout, kind)).format == expected, "{kind:?} {last}");
                }
            }
        });
    }
}
