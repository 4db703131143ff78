//! Deflated float32 blocks, rounded to a grid and multiplied as 16-bit integers.
//!
//! Each entry of `[Y T]` goes to one of its two neighbouring multiples of a step, at random and
//! without bias. The products are then exactly those of the data plus noise whose entries are
//! independent, and have a standard deviation of at most half a step. `T` is too large for 16 bits,
//! and takes two digits. A block whose sums could overflow is multiplied as floats, unrounded.

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut2, s};

use super::isa::Isa;
use super::pack::Words;
use crate::error::Result;
use crate::kernels::cross::{ColumnTotals, Packed};
use crate::kernels::simd::{MOST_LANES, vectorized};
use crate::kernels::view::Lookahead;
use crate::kernels::{Block, DEPTH};
use crate::parallel::steps;
use crate::random::Random;

/// The float blocks that make one block of integers.
const PARTS: usize = 2;
/// Rows that are rounded at a time, few enough to stay in cache.
const PIECE: usize = 64;
/// The base of the two digits of `T`.
const BASE: f32 = 4096.0;
/// The largest entry and the longest column, in steps, that leave room for their rounding: entries
/// have 16 bits, and no sum of products exceeds the product of two lengths.
const LARGEST: f32 = 32_000.0;
const LONGEST: f32 = 46_000.0;

pub struct Grid {
    piece: Block<f32>,
    /// The rows as floats, where they do not fit.
    parts: Vec<Block<f32>>,
    /// How many of the float blocks hold rows: none if the words hold them.
    used: usize,
    words: Words,
    /// Each column's sum of squares in the blocks that were rounded.
    squares: Vec<f64>,
}

impl Grid {
    /// The least step for columns of `Y` and of `T` with these root mean squares. `None` where
    /// integers are no faster than floats.
    pub fn least_step(width: usize, [low, high]: [f64; 2]) -> Option<f64> {
        let levels = f64::from(LONGEST) / (Self::depth() as f64).sqrt();
        let suits = Isa::best().beats_floats() && Isa::best().lanes() == width;
        suits.then(|| low.max(high / f64::from(BASE)) / levels)
    }

    /// Takes some rows. `deflate` writes the `[Y T]` of a few of them, and `measure` sees the
    /// blocks that stay floats.
    pub fn load(
        &mut self,
        rows: Range<usize>,
        step: f32,
        deflate: impl Fn(Range<usize>, &mut Block<f32>) -> Lookahead,
        measure: impl Fn(&mut Block<f32>),
    ) -> Lookahead {
        let (mut random, sums) = (Random::new(rows.start as u64), self.piece.sums.clone());
        let (len, unit) = (self.words.len, f64::from(step).powi(2));
        self.words.start_pairs(rows.len(), unit);
        let mut rounder = Rounder {
            words: &mut self.words,
            first_line: 0,
            lengths: vec![0.0; len],
            squares: vec![0; len],
            noise: std::array::from_fn(|_| random.bits() as u32 | 1),
        };
        let mut ahead = Lookahead::none();
        let fits = steps(rows.clone(), PIECE).all(|piece| {
            rounder.first_line = (piece.start - rows.start) / 2;
            ahead = deflate(piece, &mut self.piece);
            vectorized(
                #[inline(always)]
                || match self.piece.width {
                    8 => rounder.round_block::<8>(&self.piece, step),
                    _ => rounder.round_block::<16>(&self.piece, step),
                },
            )
        });
        if fits {
            let totals = self.squares.iter_mut().zip(rounder.squares);
            totals.for_each(|(total, sum)| *total += f64::from(sum) * unit);
            self.used = 0;
            return ahead.longer(Self::depth() / PIECE);
        }
        (self.piece.sums, self.used) = (sums, rows.len().div_ceil(DEPTH));
        for (rows, part) in steps(rows, DEPTH).zip(&mut self.parts) {
            deflate(rows, part);
            measure(part);
        }
        Lookahead::none()
    }

    /// Joins the two digits of `T`, which has `count` columns, in a lower triangle of products.
    pub fn join_digits(total: &mut Array2<f64>, count: usize) {
        let (base, high) = (f64::from(BASE), total.nrows() - count);
        let low = high - count;
        let (mut lows, highs) = total.multi_slice_mut((s![low..high, ..low], s![high.., ..low]));
        lows.scaled_add(base, &highs);
        for (a, b) in (0..count).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            let across = total[[high + a, low + b]] + total[[high + b, low + a]];
            total[[low + a, low + b]] += base * (across + base * total[[high + a, high + b]]);
        }
    }
}

impl Packed for Grid {
    fn depth() -> usize {
        PARTS * DEPTH
    }

    fn new(rows: usize, order: usize) -> Result<Self> {
        let part = |_| Block::panels(rows.min(DEPTH), order);
        let parts = (0..rows.div_ceil(DEPTH)).map(part).collect::<Result<_>>()?;
        let words = Words::holding(rows.div_ceil(4) * 2, order)?;
        let piece = Block::panels(PIECE, order)?;
        Ok(Self { piece, parts, used: 0, words, squares: vec![0.0; order] })
    }

    fn add_cross(&self, columns: Range<usize>, mut out: ArrayViewMut2<f64>, ahead: Lookahead) {
        if self.used == 0 {
            return self.words.add_cross(columns, out, ahead);
        }
        for part in self.parts[..self.used].iter().filter(|part| columns.start < part.len) {
            let columns = columns.start..columns.end.min(part.len);
            let out = out.slice_mut(s![..part.len, ..columns.len()]);
            part.add_cross(columns, out, Lookahead::none());
        }
    }

    fn into_totals(self) -> ColumnTotals {
        let sums = vec![0.0; self.squares.len()];
        let own =
            ColumnTotals { sums, squares: self.squares.iter().map(|&sum| [sum, 0.0]).collect() };
        self.parts
            .into_iter()
            .chain([self.piece])
            .map(Packed::into_totals)
            .fold(own, ColumnTotals::merge)
    }
}

/// Writes float panels to some lines of the words.
struct Rounder<'a> {
    words: &'a mut Words,
    first_line: usize,
    /// Each column's squared length in steps so far, before and after rounding.
    lengths: Vec<f32>,
    squares: Vec<i32>,
    noise: [u32; MOST_LANES],
}

impl Rounder<'_> {
    /// Whether the block fits.
    #[inline(always)]
    fn round_block<const LANES: usize>(&mut self, block: &Block<f32>, step: f32) -> bool {
        let (last, gain) = (block.len / LANES - 1, step.recip());
        for index in 0..last {
            if !self.round::<LANES>(index, block.panel(index), gain, true) {
                return false;
            }
        }
        let (mut low, mut high) = ([[0.0; LANES]; PIECE], [[0.0; LANES]; PIECE]);
        for (line, entries) in block.panel::<LANES>(last).iter().enumerate() {
            for lane in 0..LANES {
                high[line][lane] = (entries[lane] * (gain / BASE)).round_ties_even();
                low[line][lane] = high[line][lane].mul_add(-BASE * step, entries[lane]);
            }
        }
        self.round(last, &low[..block.lines], gain, true)
            && self.round(last + 1, &high[..block.lines], 1.0, false)
    }

    /// Rounds `panel` times `gain`, if that fits. Without `dither`, it must be whole already.
    #[inline(always)]
    fn round<const LANES: usize>(
        &mut self,
        index: usize,
        panel: &[[f32; LANES]],
        gain: f32,
        dither: bool,
    ) -> bool {
        let held = &mut self.lengths.as_chunks_mut::<LANES>().0[index];
        let (mut lengths, mut tops) = ([*held, [0.0; LANES]], [0.0f32; LANES]);
        let (pairs, odd) = panel.as_chunks::<2>();
        let odd = odd.first().map(|&line| [line, [0.0; LANES]]);
        let parts = [pairs, odd.as_slice()];
        for part in parts {
            for pair in part {
                for half in 0..2 {
                    for lane in 0..LANES {
                        let entry = (pair[half][lane] * gain).abs();
                        lengths[half][lane] += entry * entry;
                        tops[lane] = if entry > tops[lane] { entry } else { tops[lane] };
                    }
                }
            }
        }
        *held = std::array::from_fn(|lane| lengths[0][lane] + lengths[1][lane]);
        // A NaN fails the test of the lengths.
        if !(0..LANES).all(|lane| held[lane] < LONGEST * LONGEST && tops[lane] < LARGEST) {
            return false;
        }
        let mut noise: [u32; LANES] =
            std::array::from_fn(|lane| if dither { self.noise[lane] } else { 0 });
        let (mut squares, gain) = ([0; LANES], gain * 65536.0);
        let mut lines = self.words.panel_mut::<LANES>(index)[self.first_line..].iter_mut();
        for part in parts {
            for (pair, line) in part.iter().zip(&mut lines) {
                for lane in 0..LANES {
                    // Marsaglia's xorshift gives 16 bits to each of the two entries.
                    noise[lane] ^= noise[lane] << 13;
                    noise[lane] ^= noise[lane] >> 17;
                    noise[lane] ^= noise[lane] << 5;
                    let whole = |half: usize, noise: u32| {
                        // SAFETY: the test above keeps the product finite and within 32 bits.
                        let fixed: i32 = unsafe { (pair[half][lane] * gain).to_int_unchecked() };
                        (fixed + noise as i32) >> 16
                    };
                    let (a, b) = (whole(0, noise[lane] & 0xffff), whole(1, noise[lane] >> 16));
                    line[lane] = (a as u32 & 0xffff) | (b as u32) << 16;
                    squares[lane] += a * a + b * b;
                }
            }
        }
        if dither {
            self.noise[..LANES].copy_from_slice(&noise);
        }
        if !panel.len().div_ceil(2).is_multiple_of(2) {
            lines.next().expect("the lines are even").fill(0);
        }
        self.squares[index * LANES..].iter_mut().zip(squares).for_each(|(sum, more)| *sum += more);
        true
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::kernels::testing::*;
    use crate::kernels::{Conversion, MatrixView};

    const STEP: f32 = 0.25;

    /// Calls `body` with the panel width, on the sets whose floats and words have the same one.
    fn on_each_grid(mut body: impl FnMut(usize)) {
        on_each_instruction_set(|name| {
            let width = Block::<f32>::panels(1, 1).unwrap().width;
            assert_eq!(
                width == Isa::best().lanes(),
                name.contains("AVX") || name == "emulated 512"
            );
            if width == Isa::best().lanes() {
                body(width);
            }
        });
    }

    /// The lower products in steps of `[Y T]`, given in steps, and how many blocks stayed floats.
    fn products(grid: &mut Grid, in_steps: &Array2<f32>) -> (Array2<f64>, usize) {
        let ((rows, len), order) = (in_steps.dim(), grid.squares.len());
        let (table, floats) = (in_steps * STEP, Cell::new(0));
        let fill = |rows, block: &mut Block<f32>| {
            block.load(MatrixView::from(table.view()).row_range(rows), Conversion::Copy);
            Lookahead::none()
        };
        grid.load(0..rows, STEP, fill, |_| floats.set(floats.get() + 1));
        let mut total = Array2::zeros((order, order));
        grid.add_cross(0..order, total.view_mut(), Lookahead::none());
        Grid::join_digits(&mut total, order - len);
        (lower(&total.slice(s![..len, ..len])) / f64::from(STEP * STEP), floats.get())
    }

    #[test]
    fn entries_on_the_grid_are_multiplied_exactly_in_two_digits() {
        on_each_grid(|width| {
            let mut grid = Grid::new(Grid::depth(), 3 * width).unwrap();
            let mut squares = 0.0;
            // Later blocks are shorter, and end on each remainder of four rows.
            for rows in [PIECE + 8, PIECE + 3, 6, 1] {
                let mut table = uniform::<f32>((rows, 2 * width), rows as u64) * 2000.0;
                table.slice_mut(s![.., width..]).mapv_inplace(|x| x * 1000.0);
                let table = table.round();
                let expected = lower(&plain_cross(&table));
                squares += expected[[0, 0]] * f64::from(STEP * STEP);
                assert_eq!(products(&mut grid, &table), (expected, 0));
            }
            assert_eq!(grid.into_totals().squares[0], [squares, 0.0]);
        });
    }

    #[test]
    fn rounding_is_unbiased_and_independent() {
        on_each_grid(|width| {
            let (rows, len) = (Grid::depth(), 2 * width);
            let mut table = Array2::from_elem((rows, len), 0.3);
            table.column_mut(0).fill(1.0);
            let (found, floats) = products(&mut Grid::new(rows, 3 * width).unwrap(), &table);
            assert_eq!(floats, 0);
            // Each entry becomes 1 with a chance of 0.3, so the sums are binomial.
            let is_likely = |count: f64, trials: usize, chance: f64| {
                let mean = trials as f64 * chance;
                (count - mean).abs() < 5.0 * (mean * (1.0 - chance)).sqrt()
            };
            assert!(is_likely(found.slice(s![1.., 0]).sum(), rows * (len - 1), 0.3));
            for i in 1..len {
                assert_eq!(found[[i, i]], found[[i, 0]]);
                assert!((1..i).all(|j| is_likely(found[[i, j]], rows, 0.09)), "column {i}");
            }
        });
    }

    #[test]
    fn a_block_that_could_overflow_stays_in_floats() {
        on_each_grid(|width| {
            // One entry past 16 bits, and a column whose squares pass 31 only in its second piece.
            for (rows, value) in [(1, 33_000.0), (PIECE + 6, 5600.0)] {
                let mut table = Array2::from_elem((PIECE + 6, 2 * width), 0.5);
                table.slice_mut(s![..rows, 1]).fill(value);
                let (found, floats) =
                    products(&mut Grid::new(PIECE + 6, 3 * width).unwrap(), &table);
                assert_eq!(floats, 1);
                let expected = lower(&plain_cross(&table));
                assert_relative(found.as_slice().unwrap(), expected.as_slice().unwrap(), 1e-6);
            }
        });
    }
}
