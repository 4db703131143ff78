//! `out += blockᵀ·block` for [`Words`], in tiles of a few rows by two registers.

use std::ops::Range;

use bytemuck::{Pod, cast};
use ndarray::ArrayViewMut2;

use super::pack::Words;
use crate::linalg::cells::Lookahead;
use crate::linalg::simd::prefetch;

/// The integer instructions of a processor. A register holds 32-bit words.
trait Integers: Copy {
    type Register: Pod;
    /// The rows of a tile.
    const ROWS: usize;
    fn splat(self, word: u32) -> Self::Register;
    /// Adds to each word the two products of the 16-bit halves of `a` and `b`.
    fn add_pairs(
        self,
        sums: Self::Register,
        a: Self::Register,
        b: Self::Register,
    ) -> Self::Register;
    /// Adds to each 16-bit half the two products of the bytes of `a` and `b`, which are small.
    fn add_bytes(
        self,
        sums: Self::Register,
        a: Self::Register,
        b: Self::Register,
    ) -> Self::Register;
}

/// Plain loops over `LANES` words, which the compiler vectorises as it can.
#[derive(Clone, Copy)]
struct Portable<const LANES: usize>;

impl<const LANES: usize> Integers for Portable<LANES> {
    type Register = [u32; LANES];
    const ROWS: usize = LANES / 2;

    #[inline(always)]
    fn splat(self, word: u32) -> Self::Register {
        [word; LANES]
    }

    #[inline(always)]
    fn add_pairs(
        self,
        sums: Self::Register,
        a: Self::Register,
        b: Self::Register,
    ) -> Self::Register {
        let half = |word: u32, shift: u32| i32::from((word >> shift) as i16);
        let product = |i: usize, shift: u32| half(a[i], shift) * half(b[i], shift);
        std::array::from_fn(|i| sums[i].wrapping_add_signed(product(i, 0) + product(i, 16)))
    }

    #[inline(always)]
    fn add_bytes(
        self,
        sums: Self::Register,
        a: Self::Register,
        b: Self::Register,
    ) -> Self::Register {
        let products = |a: u16, b: u16| (a & 0xff) * (b & 0xff) + (a >> 8) * (b >> 8);
        std::array::from_fn(|i| {
            let [sums, a, b]: [[u16; 2]; 3] = cast([sums[i], a[i], b[i]]);
            cast([sums[0] + products(a[0], b[0]), sums[1] + products(a[1], b[1])])
        })
    }
}

/// Implements [`Integers`] for a token of pulp's, from the intrinsics that it holds.
#[cfg(target_arch = "x86_64")]
macro_rules! x86 {
    ($token:ident, $register:ident, $rows:literal: $($set:ident.$name:ident),*) => {
        x86!(@ $token, $register, $rows, $($set $name)*);
    };
    (@ $token:ident, $register:ident, $rows:literal,
        $a:ident $splat:ident $b:ident $add32:ident $c:ident $pairs:ident $d:ident $add16:ident $e:ident $bytes:ident) => {
        impl Integers for pulp::x86::$token {
            type Register = std::arch::x86_64::$register;
            const ROWS: usize = $rows;

            #[inline(always)]
            fn splat(self, word: u32) -> Self::Register {
                self.$a.$splat(word as i32)
            }

            #[inline(always)]
            fn add_pairs(self, sums: Self::Register, a: Self::Register, b: Self::Register) -> Self::Register {
                self.$b.$add32(sums, self.$c.$pairs(a, b))
            }

            #[inline(always)]
            fn add_bytes(self, sums: Self::Register, a: Self::Register, b: Self::Register) -> Self::Register {
                self.$d.$add16(sums, self.$e.$bytes(a, b))
            }
        }
    };
}
#[cfg(target_arch = "x86_64")]
x86!(V3, __m256i, 4: avx._mm256_set1_epi32, avx2._mm256_add_epi32, avx2._mm256_madd_epi16,
    avx2._mm256_add_epi16, avx2._mm256_maddubs_epi16);
#[cfg(target_arch = "x86_64")]
x86!(V4, __m512i, 8: avx512f._mm512_set1_epi32, avx512f._mm512_add_epi32, avx512bw._mm512_madd_epi16,
    avx512bw._mm512_add_epi16, avx512bw._mm512_maddubs_epi16);

/// Which implementation runs.
#[derive(Clone, Copy)]
pub(super) enum Isa {
    Portable,
    /// The layout and the tile of AVX-512, on any processor.
    #[cfg(test)]
    Emulated,
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
}

impl Isa {
    pub(super) fn best() -> Self {
        #[cfg(test)]
        match crate::linalg::simd::EMULATED.get() {
            0 => {}
            512 => return Self::Emulated,
            _ => return Self::Portable,
        }
        match pulp::Arch::new() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(token) => Self::Avx512(token),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3(token) => Self::Avx2(token),
            _ => Self::Portable,
        }
    }

    /// The words in a register, and so in a line of a panel.
    pub(super) fn lanes(self) -> usize {
        match self {
            #[cfg(test)]
            Self::Emulated => 16,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => 16,
            _ => 8,
        }
    }

    pub(super) fn add_cross(
        self,
        block: &Words,
        columns: Range<usize>,
        out: ArrayViewMut2<f64>,
        ahead: Lookahead,
    ) {
        match self {
            Self::Portable => add_cross(Portable::<8>, block, columns, out, ahead),
            #[cfg(test)]
            Self::Emulated => add_cross(Portable::<16>, block, columns, out, ahead),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(token) => token.vectorize(
                #[inline(always)]
                || add_cross(token, block, columns, out, ahead),
            ),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(token) => token.vectorize(
                #[inline(always)]
                || add_cross(token, block, columns, out, ahead),
            ),
        }
    }
}

/// The most rows that a tile has.
const MOST_ROWS: usize = 8;

/// The sums for the words `first..` of each line of `a`, times those of the two panels `b`.
#[inline(always)]
fn tile<I: Integers, const SMALL: bool>(
    isa: I,
    (a, first): (&[I::Register], usize),
    [left, right]: [&[I::Register]; 2],
) -> [[I::Register; 2]; MOST_ROWS] {
    let mut sums = [[isa.splat(0); 2]; MOST_ROWS];
    assert!(first + I::ROWS <= size_of::<I::Register>() / 4);
    let (a, left, right) =
        (a.as_chunks::<2>().0, left.as_chunks::<2>().0, right.as_chunks::<2>().0);
    for (lines, (left, right)) in a.iter().zip(left.iter().zip(right)) {
        for half in 0..2 {
            let words: &[u32] = &bytemuck::cast_slice(&lines[half..=half])[first..][..I::ROWS];
            for i in 0..I::ROWS {
                let word = isa.splat(words[i]);
                for (sum, other) in sums[i].iter_mut().zip([left[half], right[half]]) {
                    *sum = if SMALL {
                        isa.add_bytes(*sum, word, other)
                    } else {
                        isa.add_pairs(*sum, word, other)
                    };
                }
            }
        }
    }
    if SMALL {
        let (zero, ones) = (isa.splat(0), isa.splat(0x0001_0001));
        for i in 0..I::ROWS {
            sums[i] =
                [isa.add_pairs(zero, sums[i][0], ones), isa.add_pairs(zero, sums[i][1], ones)];
        }
    }
    sums
}

#[inline(always)]
fn add_cross<I: Integers>(
    isa: I,
    block: &Words,
    columns: Range<usize>,
    mut out: ArrayViewMut2<f64>,
    mut ahead: Lookahead,
) {
    let (lanes, len) = (size_of::<I::Register>() / 4, block.len);
    assert!(out.dim() == (len, columns.len()) && columns.start.is_multiple_of(lanes));
    let panel = |entry: usize| -> &[I::Register] {
        bytemuck::cast_slice(
            &block.panels()[entry / lanes * block.panel_stride..][..block.lines * lanes],
        )
    };
    let tiles = columns.len().div_ceil(2 * lanes) * (len - columns.start).div_ceil(I::ROWS);
    let pace = ahead.pace(tiles.div_ceil(2));
    for entry in columns.clone().step_by(2 * lanes) {
        let (at, count) = (entry - columns.start, (2 * lanes).min(columns.end - entry));
        let b = [panel(entry), panel(if count > lanes { entry + lanes } else { entry })];
        for row in (entry..len).step_by(I::ROWS) {
            let height = I::ROWS.min(len - row);
            ahead.fetch(pace);
            for i in 0..height {
                let to = out.as_ptr().wrapping_offset((row + i) as isize * out.strides()[0]);
                (0..=lanes / 4).for_each(|line| prefetch(to.wrapping_add(at + 8 * line)));
            }
            let sums = match block.small {
                true => tile::<I, true>(isa, (panel(row), row % lanes), b),
                false => tile::<I, false>(isa, (panel(row), row % lanes), b),
            };
            for i in 0..height {
                let to =
                    &mut out.row_mut(row + i).into_slice().expect("contiguous")[at..at + count];
                let from: &[i32] = bytemuck::cast_slice(&sums[i]);
                if count == 2 * lanes {
                    (0..2 * lanes).for_each(|lane| to[lane] += f64::from(from[lane]));
                } else {
                    to.iter_mut().zip(from).for_each(|(to, &sum)| *to += f64::from(sum));
                }
            }
        }
    }
}
