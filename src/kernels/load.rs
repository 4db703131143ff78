//! Packs entries into a [`Block`], filling, centring and scaling them on the way.

use pulp::{Simd, with_simd};

use super::affine::Affine;
use super::block::Block;
use super::gather::gather;
use super::simd::{Cpu, Float, MOST_LANES, lanes, load, prefetch, values};
use super::tuning::load::{LONG_LINE, SHORT_LINE};
use super::view::{Kind, MatrixView};
use crate::error::Result;
use crate::real::Precision;

/// What happens to entries on their way into a block. The number is the first column's index.
#[derive(Clone, Copy)]
pub enum Conversion<'a, T> {
    Copy,
    /// Elements are columns.
    Elements(&'a Affine<T>, usize),
    /// Elements are columns, and each one's values are also added to `Block::sums`. Gain and bias
    /// must be 1 and 0.
    Summed(&'a Affine<T>, usize),
    /// Lines are columns.
    Lines(&'a Affine<T>, usize),
}

impl<T: Float> Block<T> {
    /// Packs all of `entries` into panels.
    pub fn of(entries: MatrixView) -> Result<Self> {
        let mut block = Self::panels(entries.rows(), entries.columns())?;
        block.load(entries, Conversion::Copy);
        Ok(block)
    }

    /// Replaces the contents with `entries`, a line per row.
    pub fn load(&mut self, entries: MatrixView, conversion: Conversion<T>) {
        self.resize(entries.rows(), entries.columns());
        let direct = entries.kind == Kind::of::<T>()
            && entries.strides[1] == size_of::<T>() as isize
            && entries.first.cast::<T>().is_aligned()
            && entries.strides[0] % size_of::<T>() as isize == 0;
        if !direct {
            gather(self, entries);
        }
        match conversion {
            Conversion::Copy if !direct => return,
            Conversion::Copy => {}
            Conversion::Lines(affine, first) => {
                assert!(first + self.lines <= affine.terms[0].len())
            }
            Conversion::Elements(affine, first) | Conversion::Summed(affine, first) => {
                assert!(first + self.len + MOST_LANES <= affine.terms[0].len());
            }
        }
        if matches!(conversion, Conversion::Summed(..)) {
            self.sums.resize(self.capacity[1] + MOST_LANES, 0.0);
        }
        apply(self, direct.then_some(entries), conversion);
    }
}

/// Converts `source`, or else the block's own contents, into the block.
#[with_simd(apply = Cpu)]
#[inline(always)]
fn apply_on<S: Simd, T: Float>(
    simd: S,
    block: &mut Block<T>,
    source: Option<MatrixView<'_>>,
    conversion: Conversion<'_, T>,
) {
    // Each kind of conversion gets loops of its own, with no choice left inside them.
    match conversion {
        Conversion::Elements(affine, _)
        | Conversion::Summed(affine, _)
        | Conversion::Lines(affine, _)
            if affine.missing_values.is_some() =>
        {
            walk::<S, T, true>(simd, block, source, conversion);
        }
        Conversion::Copy => walk::<S, T, false>(simd, block, source, Conversion::Copy),
        Conversion::Elements(affine, first) => {
            walk::<S, T, false>(simd, block, source, Conversion::Elements(affine, first))
        }
        Conversion::Summed(affine, first) => {
            walk::<S, T, false>(simd, block, source, Conversion::Summed(affine, first))
        }
        Conversion::Lines(affine, first) => {
            walk::<S, T, false>(simd, block, source, Conversion::Lines(affine, first))
        }
    }
}

#[inline(always)]
fn walk<S: Simd, T: Float, const MISSING: bool>(
    simd: S,
    block: &mut Block<T>,
    source: Option<MatrixView>,
    conversion: Conversion<T>,
) {
    let lanes = lanes::<T, S>();
    // Few enough lines at a time that the hardware follows each as a stream.
    let group = match block.len * size_of::<T>() {
        0..=SHORT_LINE => 32,
        bytes if bytes <= LONG_LINE => 16,
        _ => 8,
    };
    let (lines, len, line_stride) = (block.lines, block.len, block.line_stride);
    let target = block.first_mut();
    for first_line in (0..lines).step_by(group) {
        let count = group.min(lines - first_line);
        for element in (0..len).step_by(lanes) {
            let to = target.wrapping_add(block.offset::<S>(element) + first_line * line_stride);
            let (from, stride, readable) = match &source {
                Some(entries) => (
                    entries.address(first_line, element).cast::<T>(),
                    entries.strides[0] / size_of::<T>() as isize,
                    len - element,
                ),
                None => (to.cast_const(), line_stride as isize, lanes),
            };
            let column = VectorColumn { from, stride, readable, to, line_stride, count };
            // SAFETY: `load` checked that the source's rows are aligned runs of `T`, that they fit
            // the block, whose panels are whole vectors, and that the conversion covers them with
            // padding.
            unsafe {
                if readable >= lanes {
                    column.map::<S, true, MISSING>(
                        simd,
                        conversion,
                        first_line,
                        element,
                        &mut block.sums,
                    );
                } else {
                    column.map::<S, false, MISSING>(
                        simd,
                        conversion,
                        first_line,
                        element,
                        &mut block.sums,
                    );
                }
            }
        }
    }
}

/// One vector's worth of elements, down `count` lines.
struct VectorColumn<T> {
    from: *const T,
    stride: isize,
    readable: usize,
    to: *mut T,
    line_stride: usize,
    count: usize,
}

impl<T: Float> VectorColumn<T> {
    /// # Safety
    /// Each line must be readable for a vector (or `readable` values, unless `WHOLE`) and writable
    /// for a vector, and `map` must cover the lines and a vector of elements.
    #[inline(always)]
    unsafe fn map<S: Simd, const WHOLE: bool, const MISSING: bool>(
        &self,
        simd: S,
        conversion: Conversion<T>,
        first_line: usize,
        element: usize,
        sums: &mut [f64],
    ) {
        macro_rules! each_line {
            (|$line:ident, $x:ident| $value:expr) => {
                for $line in 0..self.count {
                    let from = self.from.offset($line as isize * self.stride);
                    let $x = if WHOLE {
                        load::<T, S>(from)
                    } else {
                        T::load_some(simd, std::slice::from_raw_parts(from, self.readable))
                    };
                    let $x = match conversion {
                        Conversion::Elements(
                            Affine { missing_values: Some([marker, fill]), .. },
                            first,
                        )
                        | Conversion::Summed(
                            Affine { missing_values: Some([marker, fill]), .. },
                            first,
                        ) if MISSING => {
                            let at = |term: &[T]| load::<T, S>(term.as_ptr().add(first + element));
                            T::filled(simd, $x, at(marker), at(fill))
                        }
                        Conversion::Lines(
                            Affine { missing_values: Some([marker, fill]), .. },
                            first,
                        ) if MISSING => {
                            let at = |term: &[T]| *term.get_unchecked(first + first_line + $line);
                            T::filled(
                                simd,
                                $x,
                                T::splat(simd, at(marker)),
                                T::splat(simd, at(fill)),
                            )
                        }
                        _ => $x,
                    };
                    let to = self.to.add($line * self.line_stride);
                    to.cast::<T::Vector<S>>().write_unaligned($value);
                }
            };
        }
        // SAFETY: the caller's guarantee covers every access.
        unsafe {
            match conversion {
                Conversion::Copy => each_line!(|line, x| x),
                Conversion::Elements(Affine { terms: [unit, shift, gain, bias], .. }, first) => {
                    let at = |term: &[T]| load::<T, S>(term.as_ptr().add(first + element));
                    let (unit, shift, gain, bias) = (at(unit), at(shift), at(gain), at(bias));
                    each_line!(|line, x| T::fma(simd, T::fma(simd, x, unit, shift), gain, bias));
                }
                Conversion::Lines(Affine { terms: [unit, shift, gain, bias], .. }, first) => {
                    each_line!(|line, x| {
                        let at = |term: &[T]| *term.get_unchecked(first + first_line + line);
                        let y =
                            T::fma(simd, x, T::splat(simd, at(unit)), T::splat(simd, at(shift)));
                        T::fma(simd, y, T::splat(simd, at(gain)), T::splat(simd, at(bias)))
                    })
                }
                Conversion::Summed(Affine { terms: [unit, shift, ..], .. }, first) => {
                    let at = |term: &[T]| load::<T, S>(term.as_ptr().add(first + element));
                    let (unit, shift) = (at(unit), at(shift));
                    // A float32 difference is rounded, so there the raw values are summed instead.
                    let raw = T::PRECISION == Precision::Single;
                    let mut totals = [0.0; MOST_LANES];
                    each_line!(|line, x| {
                        // This is a first reading, so the next group of lines is far away.
                        prefetch(
                            self.from.wrapping_offset((line + self.count) as isize * self.stride),
                        );
                        let y = T::fma(simd, x, unit, shift);
                        let terms = values::<T, S>(if raw { &x } else { &y });
                        for lane in 0..lanes::<T, S>() {
                            totals[lane] += terms[lane].wide();
                        }
                        y
                    });
                    let (unit, shift) = (values::<T, S>(&unit), values::<T, S>(&shift));
                    let sums = &mut sums[element..element + lanes::<T, S>()];
                    for lane in 0..lanes::<T, S>() {
                        sums[lane] += if raw {
                            totals[lane] * unit[lane].wide()
                                + self.count as f64 * shift[lane].wide()
                        } else {
                            totals[lane]
                        };
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Axis, s};

    use super::*;
    use crate::kernels::testing::*;

    /// Terms that differ in every column, and keep whole numbers exact.
    fn terms(j: usize) -> [f64; 4] {
        [[0.5, 1.0, 4.0][j % 3], -(j as f64), 1.0 + (j % 5) as f64, 0.25 * j as f64]
    }

    fn mapped(x: f64, j: usize) -> f64 {
        let [unit, shift, gain, bias] = terms(j);
        (x * unit + shift) * gain + bias
    }

    /// Loads `a` from each layout, into both kinds of block, on each instruction set.
    fn check_loads<T: Float>(a: &Array2<f64>, conversion: Conversion<T>, expected: &Array2<f64>) {
        let (layouts, (lines, len)) = (layouts(&a.mapv(T::of)), a.dim());
        on_each_instruction_set(|_| {
            for new in [Block::<T>::panels, Block::<T>::flat] {
                for layout in &layouts {
                    let mut block = new(lines + 2, len + 3).unwrap();
                    block.load(layout.view().into(), conversion);
                    assert_close(&contents(&mut block), expected, 0.0);
                }
            }
        });
    }

    fn whole_numbers(shape: (usize, usize)) -> Array2<f64> {
        (uniform::<f64>(shape, 0) * 1000.0).round()
    }

    #[test]
    fn every_layout_loads_as_it_is() {
        for shape in [(1, 1), (35, 3), (19, 21), (9, 131)] {
            let a = whole_numbers(shape);
            check_loads::<f32>(&a, Conversion::Copy, &a);
            check_loads::<f64>(&a, Conversion::Copy, &a);
        }
    }

    #[test]
    fn an_affine_map_applies_to_entries_from_its_first_column() {
        let a = whole_numbers((19, 21));
        let expected = Array2::from_shape_fn(a.dim(), |(i, j)| mapped(a[[i, j]], j + 2));
        check_loads::<f32>(
            &a,
            Conversion::Elements(&Affine::new(&Default::default(), 23, terms).unwrap(), 2),
            &expected,
        );
        check_loads::<f64>(
            &a,
            Conversion::Elements(&Affine::new(&Default::default(), 23, terms).unwrap(), 2),
            &expected,
        );
    }

    #[test]
    fn an_affine_map_applies_to_lines_from_its_first_column() {
        let a = whole_numbers((35, 17));
        let expected = Array2::from_shape_fn(a.dim(), |(i, j)| mapped(a[[i, j]], i + 2));
        check_loads::<f32>(
            &a,
            Conversion::Lines(&Affine::new(&Default::default(), 37, terms).unwrap(), 2),
            &expected,
        );
        check_loads::<f64>(
            &a,
            Conversion::Lines(&Affine::new(&Default::default(), 37, terms).unwrap(), 2),
            &expected,
        );
    }

    #[test]
    fn sums_run_on_over_several_loads() {
        fn check<T: Float>() {
            let a = whole_numbers((50, 19));
            let shifted = |j| [terms(j)[0], terms(j)[1], 1.0, 0.0];
            let affine = Affine::<T>::new(&Default::default(), 20, shifted).unwrap();
            let expected = Array2::from_shape_fn(a.dim(), |(i, j)| {
                a[[i, j]] * terms(j + 1)[0] + terms(j + 1)[1]
            });
            on_each_instruction_set(|_| {
                for layout in layouts(&a.mapv(T::of)) {
                    let mut block = Block::panels(37, 19).unwrap();
                    block.load(layout.slice(s![..37, ..]).into(), Conversion::Summed(&affine, 1));
                    block.load(layout.slice(s![37.., ..]).into(), Conversion::Summed(&affine, 1));
                    assert_close(&contents(&mut block), &expected.slice(s![37.., ..]), 0.0);
                    assert_eq!(block.sums[..19], expected.sum_axis(Axis(0)).to_vec());
                }
            });
        }
        check::<f32>();
        check::<f64>();
    }

    #[test]
    fn a_mean_that_float32_cannot_hold_is_removed_in_full() {
        let (a, mean) = (whole_numbers((3, 5)) + 8e6, 8e6 + 0.125);
        let affine =
            Affine::<f32>::new(&Default::default(), 5, |_| [1.0, -mean, 2.0, 0.0]).unwrap();
        check_loads(&a, Conversion::Elements(&affine, 0), &((&a - mean) * 2.0));
    }

    #[test]
    fn a_flat_block_is_an_ordinary_matrix() {
        // Lines of 256 bytes get padding between them.
        let a = whole_numbers((5, 32));
        on_each_instruction_set(|_| {
            let mut block = Block::<f64>::flat(5, 32).unwrap();
            block.load(a.view().into(), Conversion::Copy);
            assert_eq!(block.view(), a);
            assert_eq!(block.line(3), a.row(3).to_vec());
        });
    }

    #[test]
    #[should_panic(expected = "self.capacity")]
    fn entries_that_do_not_fit_are_refused() {
        Block::<f64>::panels(2, 3)
            .unwrap()
            .load(whole_numbers((3, 3)).view().into(), Conversion::Copy);
    }
}
