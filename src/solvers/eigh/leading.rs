//! A few eigenpairs of a tridiagonal matrix with entries of at most about 1: the values by
//! bisection, and the vectors by inverse iteration.

use ndarray::{Array2, Axis};

use crate::error::Result;
use crate::kernels::simd::{axpy, dot, vectorized};
use crate::memory::zeros;
use crate::parallel::{Ctx, Split};
use crate::random::Random;
use crate::real::largest;

/// Values bisected side by side, which hides the latency of a division.
const GROUP: usize = 16;
/// A vector is accepted with a residual of this fraction of the matrix's norm.
const RESIDUAL: f64 = 8.0 * f64::EPSILON;
/// One step nearly always suffices to find a vector, and a second to clean it.
const MOST_STEPS: usize = 5;
/// A unit vector that keeps this length under Gram–Schmidt needs no second round.
const UNCANCELLED: f64 = 0.9;
/// Added to each squared off-diagonal entry. A pivot of 0 then makes the next infinite, which
/// counts rightly.
const LEAST_SQUARE: f64 = 1e-290;
/// Bisection ends at this fraction of the norm, which is under the last place of the largest value.
const RESOLUTION: f64 = 0.125 * f64::EPSILON;
/// A pivot is raised to this fraction of the norm, since the shift is an eigenvalue and may leave
/// it 0.
const LEAST_PIVOT: f64 = 0.25 * f64::EPSILON;

pub struct Tridiagonal<'a> {
    diagonal: &'a [f64],
    off_diagonal: &'a [f64],
    /// A bound on the magnitude of every eigenvalue.
    norm: f64,
}

impl<'a> Tridiagonal<'a> {
    pub fn new(diagonal: &'a [f64], off_diagonal: &'a [f64]) -> Self {
        let norm = (largest(diagonal) + 2.0 * largest(off_diagonal)).max(f64::EPSILON);
        Self { diagonal, off_diagonal, norm }
    }

    /// The eigenvalues with these places, counted from the lowest. The negative pivots of `T − x`
    /// number the eigenvalues below `x`.
    pub fn values(&self, cx: &Ctx, places: &[usize]) -> Result<Vec<f64>> {
        let squares: Vec<_> =
            [0.0].iter().chain(self.off_diagonal).map(|e| e * e + LEAST_SQUARE).collect();
        let mut values = vec![0.0; places.len()];
        cx.each(places.chunks(GROUP).zip(values.chunks_mut(GROUP)), |(places, values)| {
            let (mut middle, mut reach) = ([0.0; GROUP], self.norm);
            vectorized(
                #[inline(always)]
                || {
                    while reach > RESOLUTION * self.norm {
                        let (mut pivots, mut below) = ([1.0; GROUP], [0; GROUP]);
                        for (entry, square) in self.diagonal.iter().zip(&squares) {
                            for i in 0..GROUP {
                                pivots[i] = (entry - middle[i]) - square / pivots[i];
                                below[i] += f64::to_bits(pivots[i]) >> 63;
                            }
                        }
                        reach *= 0.5;
                        for (i, (&place, below)) in
                            places.iter().zip(std::hint::black_box(below)).enumerate()
                        {
                            middle[i] += if below > place as u64 { -reach } else { reach };
                        }
                    }
                },
            );
            values.copy_from_slice(&middle[..values.len()]);
            Ok(())
        })?;
        Ok(values)
    }

    /// Orthonormal eigenvectors for eigenvalues in descending order. `None` if one misses
    /// [`RESIDUAL`], as can happen in a large cluster.
    pub fn vectors(&self, cx: &Ctx, values: &[f64]) -> Result<Option<Array2<f64>>> {
        let order = self.diagonal.len();
        let (mut vectors, split) =
            (zeros(values.len(), order)?, Split::new(values.len(), 300 * order, 1));
        // Apart from clusters, two steps find each vector without regard to the others.
        let parts = split.parts().zip(vectors.axis_chunks_iter_mut(Axis(0), split.size));
        cx.each(parts, |(indices, mut part)| {
            let mut steps = Vec::with_capacity(order);
            for (i, vector) in indices.zip(part.outer_iter_mut()) {
                let (vector, mut random) =
                    (vector.into_slice().expect("a row"), Random::new(i as u64));
                self.eliminate(values[i], &mut steps);
                vector.fill_with(|| random.signed());
                for _ in 0..2 {
                    solve(&steps, vector);
                    orthonormalize(vector, &[]);
                }
            }
            Ok(())
        })?;
        let (entries, mut steps) = (vectors.as_slice_mut().expect("row-major"), Vec::new());
        for (i, &value) in values.iter().enumerate() {
            let (earlier, vector) = entries[..(i + 1) * order].split_at_mut(i * order);
            let converged = |vector: &[f64]| self.residual(value, vector) <= RESIDUAL * self.norm;
            if orthonormalize(vector, earlier) > UNCANCELLED && converged(vector) {
                continue;
            }
            let mut random = Random::new((values.len() + i) as u64);
            self.eliminate(value, &mut steps);
            vector.fill_with(|| random.signed());
            let found = (0..MOST_STEPS).any(|step| {
                solve(&steps, vector);
                // A second round removes the rounding that the first leaves in a cluster.
                for _ in 0..1 + step.min(1) {
                    orthonormalize(vector, earlier);
                }
                step > 0 && converged(vector)
            });
            if !found {
                return Ok(None);
            }
            cx.check()?;
        }
        Ok(Some(vectors))
    }

    fn residual(&self, value: f64, vector: &[f64]) -> f64 {
        let (mut squares, mut above) = (0.0, 0.0);
        for (j, (entry, x)) in self.diagonal.iter().zip(vector).enumerate() {
            let (coupling, next) =
                self.off_diagonal.get(j).map_or((0.0, 0.0), |&coupling| (coupling, vector[j + 1]));
            squares += (above + (entry - value) * x + coupling * next).powi(2);
            above = coupling * x;
        }
        squares.sqrt()
    }

    /// Gaussian elimination of `T − shift`, with exchanges of neighbouring rows.
    fn eliminate(&self, shift: f64, steps: &mut Vec<Step>) {
        let floor = LEAST_PIVOT * self.norm;
        let coupling = |j: usize| self.off_diagonal.get(j).copied().unwrap_or(0.0);
        let mut row = [self.diagonal[0] - shift, coupling(0), 0.0];
        steps.clear();
        for j in 0..self.diagonal.len() {
            let next = [
                coupling(j),
                self.diagonal.get(j + 1).map_or(0.0, |entry| entry - shift),
                coupling(j + 1),
            ];
            let exchanged = next[0].abs() > row[0].abs();
            let (upper, lower) = if exchanged { (next, row) } else { (row, next) };
            let inverse = upper[0].abs().max(floor).copysign(upper[0]).recip();
            let factor = lower[0] * inverse;
            steps.push(Step { exchanged, factor, inverse, right: [upper[1], upper[2]] });
            row = [lower[1] - factor * upper[1], lower[2] - factor * upper[2], 0.0];
        }
    }
}

/// Makes `vector` a unit vector orthogonal to the rows of `earlier`. Returns the length that was
/// left.
fn orthonormalize(vector: &mut [f64], earlier: &[f64]) -> f64 {
    vectorized(
        #[inline(always)]
        || {
            for other in earlier.chunks_exact(vector.len()) {
                axpy(vector, -dot(vector, other), other);
            }
            let length = dot(vector, vector).sqrt();
            let factor = length.recip();
            vector.iter_mut().for_each(|x| *x *= factor);
            length
        },
    )
}

/// One step of an elimination, and the row of the upper triangle that it leaves.
struct Step {
    exchanged: bool,
    factor: f64,
    /// The reciprocal of the pivot.
    inverse: f64,
    right: [f64; 2],
}

fn solve(steps: &[Step], vector: &mut [f64]) {
    let mut carried = vector[0];
    for (j, step) in steps.iter().enumerate() {
        let next = vector.get(j + 1).copied().unwrap_or(0.0);
        let (upper, lower) = if step.exchanged { (next, carried) } else { (carried, next) };
        (vector[j], carried) = (upper, lower - step.factor * upper);
    }
    let mut later = [0.0; 2];
    for (x, step) in vector.iter_mut().zip(steps).rev() {
        *x = ((*x - step.right[1] * later[1]) - step.right[0] * later[0]) * step.inverse;
        later = [*x, later[0]];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::testing::*;

    fn check(diagonal: &[f64], off_diagonal: &[f64], count: usize) {
        let (cx, order, matrix) =
            (&Ctx::default(), diagonal.len(), tridiagonal(diagonal, off_diagonal));
        let (solver, expected) = (Tridiagonal::new(diagonal, off_diagonal), eigenvalues(&matrix));
        let places: Vec<_> = (order - count..order).rev().collect();
        on_each_instruction_set(|_| {
            let values = solver.values(cx, &places).unwrap();
            assert_values(&values, &expected[..count], 1e-14);
            assert_eigenpairs(
                &matrix,
                &values,
                &solver.vectors(cx, &values).unwrap().unwrap(),
                1e-14,
            );
        });
    }

    #[test]
    fn more_pairs_than_a_group_are_found() {
        let entries = uniform::<f64>((2, 30), 0);
        check(&entries.row(0).to_vec(), &entries.row(1).to_vec()[1..], GROUP + 2);
    }

    #[test]
    fn exact_copies_and_zero_pivots_get_their_own_vectors() {
        check(&[0.0, 1.0, 0.5, 1.0, 0.0, -1.0, 1.0], &[0.0; 6], 6);
        check(&[0.0; 6], &[0.5, 0.0, 0.5, 0.0, 0.5], 4);
    }

    #[test]
    fn a_value_that_is_no_eigenvalue_gets_no_vector() {
        let solver = Tridiagonal::new(&[0.0, 0.0], &[1.0]);
        assert!(solver.vectors(&Ctx::default(), &[1.0]).unwrap().is_some());
        assert!(solver.vectors(&Ctx::default(), &[1.0 + 1e-12]).unwrap().is_none());
    }
}
