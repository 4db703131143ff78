//! The reduction of a matrix that stays in cache. One pass over both triangles applies a reflector
//! and multiplies by the next, with no ragged edges and no sums across a register.

use ndarray::ArrayViewMut2;
use pulp::{Simd, with_simd};

use crate::kernels::simd::{Cpu, Float, axpy, dot, lanes};
use crate::solvers::householder::reflector;

/// Registers in a strip of columns.
const VECTORS: usize = 3;

/// Reduces the upper triangle of `matrix`, and leaves reflector `j` in row `j`. Each step's
/// diagonal entry, off-diagonal entry and `τ` are appended to `steps`; the last has only the first.
#[with_simd(reduce = Cpu)]
#[inline(always)]
pub fn reduce_on<S: Simd, T: Float>(
    simd: S,
    matrix: ArrayViewMut2<'_, T>,
    steps: &mut Vec<[T; 3]>,
) {
    let (mut matrix, zero) = (matrix, T::splat(simd, T::zero()));
    let (order, width) = (matrix.nrows(), VECTORS * lanes::<T, S>());
    // Strips are stored whole, one after another. The padding comes before the first column.
    let (count, pad) = (order.div_ceil(width), order.next_multiple_of(width) - order);
    let mut strips = vec![[zero; VECTORS]; count * order];
    let entries: &mut [T] = bytemuck::cast_slice_mut(strips.as_flattened_mut());
    for (i, row) in matrix.outer_iter().enumerate() {
        for (j, &entry) in row.to_slice().expect("a row").iter().enumerate().skip(i) {
            entries[((pad + j) / width * order + i) * width + (pad + j) % width] = entry;
            entries[((pad + i) / width * order + j) * width + (pad + i) % width] = entry;
        }
    }
    // The pending update is `−v·wᵀ − w·vᵀ`. `x` is the next reflector, and `y` its image.
    let [mut v, mut w, mut x, mut y] = [(); 4].map(|()| vec![[zero; VECTORS]; count]);
    for j in 0..order {
        let first = (pad + j) / width;
        for strip in first..count {
            x[strip] = strips[strip * order + j];
        }
        let (vs, ws, xs) = (flat::<T, S>(&v), flat::<T, S>(&w), flat_mut::<T, S>(&mut x));
        let (vs, ws, row) = (&vs[pad + j..], &ws[pad + j..], &mut xs[pad + j..]);
        for ((entry, &v), &w) in row.iter_mut().zip(vs).zip(ws) {
            *entry -= vs[0] * w + ws[0] * v;
        }
        if j + 1 == order {
            return steps.push([row[0], T::zero(), T::zero()]);
        }
        let (beta, tau) = reflector(row[1], &mut row[2..]);
        steps.push([row[0], beta, tau]);
        row[1] = T::one();
        xs[..=pad + j].fill(T::zero());
        matrix.row_mut(j).into_slice().expect("a row").copy_from_slice(&xs[pad..]);
        let xs = &flat::<T, S>(&x)[pad + j + 1..];
        for strip in (pad + j + 1) / width..count {
            let (across_v, across_w, mut sums) = (v[strip], w[strip], [zero; VECTORS]);
            let lines = &mut strips[strip * order..][j + 1..order];
            for (line, ((&v, &w), &x)) in lines.iter_mut().zip(vs[1..].iter().zip(&ws[1..]).zip(xs))
            {
                let (v, w, x) = (T::splat(simd, -v), T::splat(simd, -w), T::splat(simd, x));
                for i in 0..VECTORS {
                    line[i] = T::fma(simd, v, across_w[i], T::fma(simd, w, across_v[i], line[i]));
                    sums[i] = T::fma(simd, x, line[i], sums[i]);
                }
            }
            y[strip] = sums;
        }
        let (before, image) = flat_mut::<T, S>(&mut y).split_at_mut(pad + j + 1);
        before[first * width..].fill(T::zero());
        image.iter_mut().for_each(|value| *value *= tau);
        axpy(image, T::of(-0.5) * tau * dot(image, xs), xs);
        (v, w, x, y) = (x, y, v, w);
    }
}

#[inline(always)]
fn flat<T: Float, S: Simd>(line: &[[T::Vector<S>; VECTORS]]) -> &[T] {
    bytemuck::cast_slice(line.as_flattened())
}

#[inline(always)]
fn flat_mut<T: Float, S: Simd>(line: &mut [[T::Vector<S>; VECTORS]]) -> &mut [T] {
    bytemuck::cast_slice_mut(line.as_flattened_mut())
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Array2};

    use super::*;
    use crate::kernels::testing::*;

    #[test]
    fn the_reflectors_take_the_matrix_to_its_tridiagonal_form() {
        fn check<T: Float>(order: usize, tolerance: f64) {
            let matrix = random_symmetric::<T>(order, 0);
            let probe = uniform::<f64>((1, order), 1).row(0).to_owned();
            let image = wide(&matrix).dot(&probe);
            on_each_instruction_set(|_| {
                let upper = |(i, j)| if i <= j { matrix[[i, j]] } else { T::nan() };
                let (mut reflectors, mut steps) =
                    (Array2::from_shape_fn(matrix.dim(), upper), Vec::new());
                reduce(reflectors.view_mut(), &mut steps);
                let [diagonal, off_diagonal, taus] = [0, 1, 2]
                    .map(|at| steps.iter().map(|step| step[at].wide()).collect::<Vec<_>>());
                let reflected = |x: &Array1<f64>| {
                    (0..order - 1).fold(x.clone(), |x, j| {
                        let v = wide(&reflectors.row(j));
                        &x - &v * (taus[j] * v.dot(&x))
                    })
                };
                let found =
                    tridiagonal(&diagonal, &off_diagonal[..order - 1]).dot(&reflected(&probe));
                assert_close(&found, &reflected(&image), tolerance);
            });
        }
        for order in [1, 2, 3, 24, 51] {
            check::<f32>(order, 2e-5);
            check::<f64>(order, 5e-14);
        }
    }
}
