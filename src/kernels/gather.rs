//! Copies entries of any type and layout into a block.

use pulp::{Simd, with_simd};

use super::block::{Block, width};
use super::simd::{Cpu, Float};
use super::view::{MatrixView, with_reader};

/// `block` must already have the shape of `entries`.
#[with_simd(gather = Cpu)]
#[inline(always)]
pub(crate) fn gather_on<S: Simd, T: Float>(
    _simd: S,
    block: &mut Block<T>,
    entries: MatrixView<'_>,
) {
    assert_eq!((block.lines, block.len), (entries.rows(), entries.columns()));
    let (lines, len, line_stride) = (block.lines, block.len, block.line_stride);
    let width = width::<T, S>();
    let [done_lines, done_len] = match widen_halves::<S, T>(block, entries) {
        0 => transpose_squares::<S, T>(block, entries),
        covered if covered == len => return,
        covered => [lines, covered],
    };
    let target = block.first_mut();
    let group = if entries.is_row_major() { 8 } else { lines.max(1) };
    let adjacent = entries.strides[1] == entries.kind.size() as isize;
    // SAFETY: every read is of an entry within the shape, and every write is of the element with
    // the same indices in a block of that shape.
    unsafe {
        with_reader!(entries.kind, read => for first in (0..lines).step_by(group) {
            for element in (0..len).step_by(width) {
                let to = target.add(block.offset::<S>(element));
                let skip = if element + width <= done_len { done_lines } else { 0 };
                for line in first.max(skip)..(first + group).min(lines) {
                    let (from, to) = (entries.address(line, element), to.add(line * line_stride));
                    if adjacent && element + width <= len {
                        let mut run = [T::zero(); 16];
                        for (lane, value) in run[..width].iter_mut().enumerate() {
                            *value = T::of(read(from.add(lane * entries.kind.size())));
                        }
                        to.copy_from_nonoverlapping(run.as_ptr(), width);
                    } else {
                        for lane in 0..width.min(len - element) {
                            *to.add(lane) = T::of(read(from.offset(lane as isize * entries.strides[1])));
                        }
                    }
                }
            }
        })
    }
}

/// Converts row-major 16-bit floats to float32 by the processor's own instructions, a whole number of
/// panels at a time. Returns how many elements of each line that covered.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn widen_halves<S: Simd, T: Float>(block: &mut Block<T>, entries: MatrixView) -> usize {
    use std::arch::x86_64::*;

    use super::Kind;

    /// Each panel is written this many lines at a time, and each line is read as a stream.
    const GROUP: usize = 8;

    #[target_feature(enable = "avx2,f16c")]
    unsafe fn convert<S: Simd, T: Float>(
        block: &mut Block<T>,
        entries: MatrixView,
        covered: usize,
    ) {
        let (target, stride) = (block.first_mut().cast::<f32>(), block.line_stride);
        for first in (0..block.lines).step_by(GROUP) {
            for element in (0..covered).step_by(width::<T, S>()) {
                for line in first..(first + GROUP).min(block.lines) {
                    for lane in (0..width::<T, S>()).step_by(8) {
                        // SAFETY: these eight entries are adjacent and within the shape, and their
                        // places lie in one panel of the block. The load and the store are unaligned.
                        unsafe {
                            let bits =
                                _mm_loadu_si128(entries.address(line, element + lane).cast());
                            let values = if entries.kind == Kind::F16 {
                                _mm256_cvtph_ps(bits)
                            } else {
                                _mm256_castsi256_ps(_mm256_slli_epi32(
                                    _mm256_cvtepu16_epi32(bits),
                                    16,
                                ))
                            };
                            let place = block.offset::<S>(element) + line * stride + lane;
                            _mm256_storeu_ps(target.add(place), values);
                        }
                    }
                }
            }
        }
    }

    let suitable = matches!(entries.kind, Kind::F16 | Kind::BF16)
        && size_of::<T>() == size_of::<f32>()
        && entries.strides[1] == 2
        && width::<T, S>().is_multiple_of(8)
        && is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("f16c");
    if !suitable {
        return 0;
    }
    let covered = block.len / width::<T, S>() * width::<T, S>();
    // SAFETY: AVX2 and F16C were detected, `T` is `f32`, and the block has the entries' shape.
    unsafe { convert::<S, T>(block, entries, covered) };
    covered
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn widen_halves<S: Simd, T: Float>(_: &mut Block<T>, _: MatrixView) -> usize {
    0
}

/// Moves column-major entries of the block's own type by register shuffles, in squares of 32 bytes
/// a side. Returns how many lines and elements that covered.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn transpose_squares<S: Simd, T: Float>(block: &mut Block<T>, entries: MatrixView) -> [usize; 2] {
    use std::arch::x86_64::*;

    let side = 32 / size_of::<T>();
    let suitable = entries.kind == super::Kind::of::<T>()
        && entries.strides[0] == size_of::<T>() as isize
        && width::<T, S>() >= side
        && !S::IS_SCALAR
        && is_x86_feature_detected!("avx");
    if !suitable {
        return [0, 0];
    }
    let covered = [block.lines / side * side, block.len / side * side];
    let (target, stride) = (block.first_mut(), block.line_stride);
    for element in (0..covered[1]).step_by(side) {
        for line in (0..covered[0]).step_by(side) {
            // SAFETY: AVX was detected. The square lies within the entries and, as `side` divides
            // the panel width, within one panel of the block. The loads and stores are unaligned.
            unsafe {
                let to = target.add(block.offset::<S>(element) + line * stride);
                for half in [0, side / 2] {
                    // Half a square's worth of two columns, side by side in one register.
                    macro_rules! pair {
                        ($column:expr) => {
                            _mm256_loadu2_m128d(
                                entries.address(line + half, element + $column + side / 2).cast(),
                                entries.address(line + half, element + $column).cast(),
                            )
                        };
                    }
                    macro_rules! store {
                        ($line:expr, $a:expr, $b:expr) => {
                            let at = to.add((half + $line) * stride);
                            _mm256_storeu_pd(at.cast(), _mm256_unpacklo_pd($a, $b));
                            _mm256_storeu_pd(at.add(stride).cast(), _mm256_unpackhi_pd($a, $b));
                        };
                    }
                    let (a, b) = (pair!(0), pair!(1));
                    if side == 4 {
                        store!(0, a, b);
                    } else {
                        let (a, b) = (_mm256_castpd_ps(a), _mm256_castpd_ps(b));
                        let (c, d) = (_mm256_castpd_ps(pair!(2)), _mm256_castpd_ps(pair!(3)));
                        let ab = _mm256_castps_pd(_mm256_unpacklo_ps(a, b));
                        let cd = _mm256_castps_pd(_mm256_unpacklo_ps(c, d));
                        store!(0, ab, cd);
                        let ab = _mm256_castps_pd(_mm256_unpackhi_ps(a, b));
                        let cd = _mm256_castps_pd(_mm256_unpackhi_ps(c, d));
                        store!(2, ab, cd);
                    }
                }
            }
        }
    }
    covered
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn transpose_squares<S: Simd, T: Float>(_: &mut Block<T>, _: MatrixView) -> [usize; 2] {
    [0, 0]
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::kernels::Kind;
    use crate::kernels::testing::*;

    fn gathered<T: Float>(entries: MatrixView) -> Array2<T> {
        let mut block = Block::panels(entries.rows(), entries.columns()).unwrap();
        gather(&mut block, entries);
        contents(&mut block)
    }

    #[test]
    fn every_number_type_is_converted() {
        macro_rules! check {
            ($($kind:ident $type:ty),*) => {$(
                // The entries span the type's whole range, so a wrong sign or width shows.
                let a = uniform::<f64>((9, 19), 0).mapv(|x| (x * <$type>::MAX as f64) as $type);
                for layout in layouts(&a) {
                    let entries = entries_of(&layout, Kind::$kind);
                    on_each_instruction_set(|_| {
                        assert_eq!(gathered::<f64>(entries), a.mapv(|x| x as f64));
                        assert_eq!(gathered::<f32>(entries), a.mapv(|x| x as f64 as f32));
                    });
                }
            )*};
        }
        check!(U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64, F32 f32, F64 f64);
    }

    #[test]
    fn any_byte_but_zero_is_true() {
        let a = random_bytes((9, 19), 3);
        let expected = byte_values(&a, Kind::Bool);
        on_each_instruction_set(|_| {
            assert_eq!(gathered::<f64>(entries_of(&a, Kind::Bool)), expected)
        });
    }

    #[test]
    fn unaligned_columns_are_transposed_with_their_ragged_edges() {
        fn check<T: Float>() {
            for (rows, columns) in [(3, 3), (8, 8), (19, 13), (17, 43)] {
                let (a, size) = (uniform::<T>((columns, rows), 0), size_of::<T>() as isize);
                let bytes = [&[0u8], bytemuck::cast_slice(a.as_slice().unwrap())].concat();
                let (first, strides) = (bytes[1..].as_ptr(), [size, size * rows as isize]);
                // SAFETY: after its first byte, `bytes` holds these entries column by column.
                let entries =
                    unsafe { MatrixView::new(first, Kind::of::<T>(), [rows, columns], strides) };
                on_each_instruction_set(|_| assert_eq!(gathered::<T>(entries), a.t()));
            }
        }
        check::<f32>();
        check::<f64>();
    }
}
