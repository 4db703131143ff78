//! `out += blockᵀ·block` for [`Words`], in tiles of a few rows by two or three registers.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::__m512i;
use std::ops::Range;

use bytemuck::{Pod, cast};
use ndarray::ArrayViewMut2;
#[cfg(target_arch = "x86_64")]
use pulp::Simd as _;

use super::isa::Isa;
#[cfg(target_arch = "x86_64")]
use super::isa::Vnni;
use super::pack::{Format, Words};
use crate::error::Result;
use crate::kernels::cross::{ColumnTotals, Packed};
use crate::kernels::simd::prefetch;
use crate::kernels::tuning::bytes::{DEPTH, QUAD_DEPTH};
use crate::kernels::view::Lookahead;

/// The integer instructions of a processor. A register holds 32-bit words.
trait Integers: Copy {
    type Register: Pod;
    /// The rows of a tile.
    const ROWS: usize;
    /// Whether `add_bytes` adds all four products of any bytes to the whole word.
    const QUADS: bool = false;
    fn splat(self, word: u32) -> Self::Register;
    /// Adds to each word the two products of the 16-bit halves of `a` and `b`.
    fn add_pairs(
        self,
        sums: Self::Register,
        a: Self::Register,
        b: Self::Register,
    ) -> Self::Register;
    /// Adds to each 16-bit half the two products of the unsigned bytes of `a` and the signed ones
    /// of `b`, which are small.
    fn add_bytes(
        self,
        sums: Self::Register,
        a: Self::Register,
        b: Self::Register,
    ) -> Self::Register;
    /// Adds each word times `unit` to `out`, which is as long as a register.
    #[inline(always)]
    fn add_to(self, out: &mut [f64], sums: Self::Register, unit: f64) {
        add_words(out, bytemuck::cast_slice(&[sums]), unit);
    }
}

#[inline(always)]
fn add_words(out: &mut [f64], words: &[i32], unit: f64) {
    out.iter_mut().zip(words).for_each(|(to, &word)| *to += f64::from(word) * unit);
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
        $a:ident $splat:ident $b:ident $add32:ident $c:ident $pairs:ident $d:ident $add16:ident $e:ident $bytes:ident
        $f:ident $widen:ident) => {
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

            #[inline(always)]
            fn add_to(self, out: &mut [f64], sums: Self::Register, unit: f64) {
                let (halves, unit): ([_; 2], _) = (cast(sums), self.splat_f64s(unit));
                let out = Self::as_mut_simd_f64s(out).0;
                for half in 0..2 {
                    out[half] = self.mul_add_f64s(cast(self.$f.$widen(halves[half])), unit, out[half]);
                }
            }
        }
    };
}
#[cfg(target_arch = "x86_64")]
x86!(V3, __m256i, 4: avx._mm256_set1_epi32, avx2._mm256_add_epi32, avx2._mm256_madd_epi16,
    avx2._mm256_add_epi16, avx2._mm256_maddubs_epi16, avx._mm256_cvtepi32_pd);
#[cfg(target_arch = "x86_64")]
x86!(V4, __m512i, 8: avx512f._mm512_set1_epi32, avx512f._mm512_add_epi32, avx512bw._mm512_madd_epi16,
    avx512bw._mm512_add_epi16, avx512bw._mm512_maddubs_epi16, avx512f._mm512_cvtepi32_pd);

#[cfg(target_arch = "x86_64")]
impl Vnni {
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,fma")]
    fn add_cross(
        self,
        block: &Words,
        columns: Range<usize>,
        out: ArrayViewMut2<f64>,
        ahead: Lookahead,
    ) {
        add_cross::<_, 3>(self, block, columns, out, ahead);
    }

    /// The compiler would split the intrinsic into a product and a sum, at half the rate.
    #[inline]
    #[target_feature(enable = "avx512f,avx512vnni")]
    fn dot_pairs(mut sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: the instruction touches only these registers, and its feature is enabled.
        unsafe {
            std::arch::asm!("vpdpwssd {}, {}, {}", inout(zmm_reg) sums, in(zmm_reg) a, in(zmm_reg) b,
                options(pure, nomem, nostack, preserves_flags));
        }
        sums
    }
}

#[cfg(target_arch = "x86_64")]
impl Integers for Vnni {
    type Register = __m512i;
    const ROWS: usize = 8;
    const QUADS: bool = true;

    #[inline(always)]
    fn splat(self, word: u32) -> __m512i {
        Integers::splat(self.0, word)
    }

    #[inline(always)]
    fn add_pairs(self, sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` shows that the processor has the features.
        unsafe { Self::dot_pairs(sums, a, b) }
    }

    #[inline(always)]
    fn add_bytes(self, sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` shows that the processor has the features.
        unsafe { std::arch::x86_64::_mm512_dpbusd_epi32(sums, a, b) }
    }

    #[inline(always)]
    fn add_to(self, out: &mut [f64], sums: __m512i, unit: f64) {
        self.0.add_to(out, sums, unit);
    }
}

impl Packed for Words {
    fn depth() -> usize {
        if Isa::best().has_quads() { QUAD_DEPTH } else { DEPTH }
    }

    fn new(rows: usize, len: usize) -> Result<Self> {
        Self::holding(rows.div_ceil(if Isa::best().has_quads() { 8 } else { 4 }) * 2, len)
    }

    fn add_cross(&self, columns: Range<usize>, out: ArrayViewMut2<f64>, ahead: Lookahead) {
        let block = self;
        match self.isa {
            Isa::Portable => add_cross::<_, 2>(Portable::<8>, block, columns, out, ahead),
            #[cfg(test)]
            Isa::Emulated => add_cross::<_, 3>(Portable::<16>, block, columns, out, ahead),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(token) => token.vectorize(
                #[inline(always)]
                || add_cross::<_, 2>(token, block, columns, out, ahead),
            ),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(token) => token.vectorize(
                #[inline(always)]
                || add_cross::<_, 3>(token, block, columns, out, ahead),
            ),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: the token shows that the processor has the features.
            Isa::Vnni(token) => unsafe { token.add_cross(block, columns, out, ahead) },
        }
    }

    fn into_totals(self) -> ColumnTotals {
        ColumnTotals { sums: self.sums, squares: Vec::new() }
    }
}

/// The most rows that a tile has.
const MOST_ROWS: usize = 8;
/// Pairs of lines between requests for the data ahead. More requests at once would stall the
/// products.
const BURST: usize = 8;

/// The sums for the words `first..` of each line of `a`, times those of the panels `b`.
///
/// An instruction multiplies unsigned bytes by signed ones. So the panels' bytes move by 128 to the
/// other kind, and the sums start without what that adds, which the columns' `totals` tell.
#[inline(always)]
fn tile<I: Integers, const WIDE: usize>(
    isa: I,
    format: Format,
    (a, first): (&[I::Register], usize),
    b: [&[I::Register]; WIDE],
    totals: &[i32],
    next: *const I::Register,
    mut between: impl FnMut(usize),
) -> [[I::Register; WIDE]; MOST_ROWS] {
    let mut sums = [[isa.splat(0); WIDE]; MOST_ROWS];
    if matches!(format, Format::Unsigned | Format::Signed) {
        let moved = if format == Format::Signed { 128 } else { -128 };
        for i in 0..I::ROWS {
            sums[i] = [isa.splat((-moved * totals[i]) as u32); WIDE];
        }
    }
    assert!(first + I::ROWS <= size_of::<I::Register>() / 4);
    let a = a.as_chunks::<2>().0;
    for v in 0..WIDE {
        assert!(b[v].len() >= 2 * a.len());
    }
    for (at, lines) in a.iter().enumerate() {
        if at % BURST == 0 {
            between(at / BURST);
        }
        // These instructions outrun the outer caches.
        if I::QUADS {
            prefetch(next.wrapping_add(at));
        }
        for half in 0..2 {
            let words: &[u32] = &bytemuck::cast_slice(&lines[half..=half])[first..][..I::ROWS];
            let mut others = [isa.splat(0); WIDE];
            for v in 0..WIDE {
                // SAFETY: each panel was checked to have as many pairs of lines as `a`.
                others[v] = unsafe { *b[v].get_unchecked(2 * at + half) };
            }
            if matches!(format, Format::Unsigned | Format::Signed) {
                let words: &mut [u32] = bytemuck::cast_slice_mut(&mut others);
                words.iter_mut().for_each(|word| *word ^= 0x8080_8080);
            }
            for i in 0..I::ROWS {
                let word = isa.splat(words[i]);
                for v in 0..WIDE {
                    let (sum, other) = (&mut sums[i][v], others[v]);
                    *sum = match format {
                        Format::Pairs => isa.add_pairs(*sum, word, other),
                        Format::Small | Format::Unsigned => isa.add_bytes(*sum, word, other),
                        Format::Signed => isa.add_bytes(*sum, other, word),
                    };
                }
            }
        }
    }
    if format == Format::Small && !I::QUADS {
        let (zero, ones) = (isa.splat(0), isa.splat(0x0001_0001));
        for i in 0..I::ROWS {
            for sum in &mut sums[i] {
                *sum = isa.add_pairs(zero, *sum, ones);
            }
        }
    }
    sums
}

#[inline(always)]
fn add_cross<I: Integers, const WIDE: usize>(
    isa: I,
    block: &Words,
    columns: Range<usize>,
    mut out: ArrayViewMut2<f64>,
    mut ahead: Lookahead,
) {
    let (lanes, len, unit) = (size_of::<I::Register>() / 4, block.len, block.unit);
    assert!(out.dim() == (len, columns.len()) && columns.start.is_multiple_of(lanes));
    let panel = |element: usize| -> &[I::Register] {
        bytemuck::cast_slice(
            &block.panels()[element / lanes * block.panel_stride..][..block.lines * lanes],
        )
    };
    let tiles = columns.len().div_ceil(WIDE * lanes)
        * (len - columns.start - columns.len() / 2).div_ceil(I::ROWS);
    let pace = ahead.pace(tiles * block.lines.div_ceil(2 * BURST));
    for element in columns.clone().step_by(WIDE * lanes) {
        let (at, count) = (element - columns.start, (WIDE * lanes).min(columns.end - element));
        let b: [_; WIDE] = std::array::from_fn(|v| panel(element + (v * lanes).min(count - 1)));
        for row in (element..len).step_by(I::ROWS) {
            let height = I::ROWS.min(len - row);
            let totals = out.as_ptr().wrapping_add(at);
            let stride = out.strides()[0];
            let fetch = |turn: usize| {
                ahead.fetch(pace);
                if turn < I::ROWS {
                    let to = totals.wrapping_offset((row + turn) as isize * stride);
                    (0..=WIDE * lanes / 8).for_each(|line| prefetch(to.wrapping_add(8 * line)));
                }
            };
            let a = (panel(row), row % lanes);
            // Each of the two tiles of a panel fetches half of the next.
            let ahead = block.panel_stride / lanes + row % lanes / I::ROWS * block.lines / 2;
            let next = a.0.as_ptr().wrapping_add(ahead);
            let own = &block.own_sums[row..];
            let sums = match block.format {
                Format::Pairs => tile(isa, Format::Pairs, a, b, own, next, fetch),
                Format::Unsigned if I::QUADS => tile(isa, Format::Unsigned, a, b, own, next, fetch),
                Format::Signed if I::QUADS => tile(isa, Format::Signed, a, b, own, next, fetch),
                _ => tile(isa, Format::Small, a, b, own, next, fetch),
            };
            for i in 0..height {
                let to =
                    &mut out.row_mut(row + i).into_slice().expect("contiguous")[at..at + count];
                if count == WIDE * lanes {
                    for v in 0..WIDE {
                        isa.add_to(&mut to[v * lanes..][..lanes], sums[i][v], unit);
                    }
                } else {
                    add_words(to, bytemuck::cast_slice(&sums[i]), unit);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, s};

    use super::*;
    use crate::kernels::Kind;
    use crate::kernels::testing::*;
    use crate::kernels::tuning::cross::STRIP;

    fn check_exact(bytes: &Array2<u8>, kind: Kind) {
        let (rows, len) = bytes.dim();
        let (mut words, mut out) = (Words::new(rows, len).unwrap(), Array2::ones((len, len)));
        words.load(entries_of(bytes, kind), false);
        for columns in crate::parallel::steps(0..len, STRIP) {
            words.add_cross(columns.clone(), out.slice_mut(s![.., columns]), Lookahead::none());
        }
        assert_eq!(lower(&out), lower(&(plain_cross(&byte_values(bytes, kind)) + 1.0)));
    }

    #[test]
    fn the_switch_reaches_each_integer_kernel() {
        on_each_instruction_set(|name| {
            let sets: &[_] = match Isa::best() {
                Isa::Portable => &["scalar", "emulated 128", "NEON"],
                Isa::Emulated => &["emulated 512"],
                #[cfg(target_arch = "x86_64")]
                Isa::Avx2(_) => &["AVX2"],
                #[cfg(target_arch = "x86_64")]
                Isa::Avx512(_) => &["AVX-512"],
                #[cfg(target_arch = "x86_64")]
                Isa::Vnni(_) => &["AVX-512 VNNI"],
            };
            assert!(sets.contains(&name), "{name} runs the kernel of {sets:?}");
        });
    }

    #[test]
    fn whole_and_ragged_tiles_are_exact_in_every_format() {
        for (kind, levels) in [(Kind::U8, 12), (Kind::U8, 256), (Kind::I8, 256)] {
            for shape in [(1, 1), (37, 19), (9, STRIP + 5)] {
                on_each_instruction_set(|_| check_exact(&random_bytes(shape, levels), kind));
            }
        }
    }

    #[test]
    fn a_full_block_of_extreme_entries_does_not_overflow() {
        let cases = [
            (Kind::U8, [11, 1]),
            (Kind::U8, [12, 1]),
            (Kind::U8, [255, 0]),
            (Kind::I8, [128, 127]),
        ];
        for (kind, entries) in cases {
            on_each_instruction_set(|_| {
                check_exact(&Array2::from_shape_fn((Words::depth(), 2), |(_, j)| entries[j]), kind);
            });
        }
    }
}
