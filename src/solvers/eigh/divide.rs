//! The tridiagonal eigenproblem by Cuppen's divide and conquer.
//!
//! Splitting the matrix in two leaves `diag(d) + ρ·z·zᵀ` in the halves' eigenvectors. `z` is then
//! recomputed from the roots, after Gu and Eisenstat, so that the new vectors come out orthogonal.

use ndarray::{Array2, ArrayView2, Axis, s};

use super::pairs::{Pairs, Wanted};
use super::ql;
use super::secular::Root;
use crate::error::Result;
use crate::kernels::gemm::{Update, gemm};
use crate::kernels::simd::{Float, dot, vectorized};
use crate::kernels::tuning::eigh::QL_ORDER;
use crate::memory::zeros;
use crate::order::{ascending, sorted};
use crate::parallel::{Ctx, Split};
use crate::real::{Precision, largest, unit_for};

/// A coupling of up to this many `eps` of the norm is no more than the matrix's own rounding.
const NEGLIGIBLE_COUPLING: f64 = 4.0;

pub fn solve<T: Float>(
    cx: &Ctx,
    mut diagonal: Vec<f64>,
    off_diagonal: &[f64],
    wanted: Wanted,
) -> Result<Pairs<T>> {
    cx.check()?;
    let order = diagonal.len();
    if order <= QL_ORDER {
        let unit = unit_for(largest(&diagonal).max(largest(off_diagonal)), Precision::Double);
        let scaled = |entries: &[f64]| entries.iter().map(|entry| entry * unit).collect();
        let (values, vectors) = ql::solve(scaled(&diagonal), scaled(off_diagonal));
        let mut pairs = Pairs::sorted(&values, vectors.view());
        pairs.values.iter_mut().for_each(|value| *value /= unit);
        pairs.keep_vectors(wanted(&pairs.values))?;
        return pairs.converted();
    }
    let half = order / 2;
    let coupling = off_diagonal[half - 1];
    diagonal[half - 1] -= coupling.abs();
    diagonal[half] -= coupling.abs();
    let lower = diagonal.split_off(half);
    let (first, second) = cx.join(
        || solve(cx, diagonal, &off_diagonal[..half - 1], &|all| all.len()),
        || solve(cx, lower, &off_diagonal[half..], &|all| all.len()),
    )?;
    RankOneUpdate::new(cx, first, second, coupling)?.solve(cx, wanted)
}

/// `diag(values) + ρ·z·zᵀ` in the basis of the rows of `basis`, all times `unit`.
struct RankOneUpdate<T> {
    values: Vec<f64>,
    z: Vec<f64>,
    rho: f64,
    unit: f64,
    basis: Array2<T>,
    half: usize,
    /// Whether each row of `basis` has anything in the first half of its columns, and the second.
    spans: Vec<[bool; 2]>,
}

impl<T: Float> RankOneUpdate<T> {
    fn new(cx: &Ctx, first: Pairs<T>, second: Pairs<T>, coupling: f64) -> Result<Self> {
        let (half, order) = (first.values.len(), first.values.len() + second.values.len());
        let mut basis = cx.zeros::<T>(order, order)?;
        cx.each_row(basis.view_mut(), &|i, row| {
            let (to, from) = match i.checked_sub(half) {
                None => (&mut row[..half], first.vectors.row(i)),
                Some(i) => (&mut row[half..], second.vectors.row(i)),
            };
            to.copy_from_slice(from.to_slice().expect("row-major"));
        })?;
        let edge = |i| {
            if i < half {
                basis[[i, half - 1]].wide()
            } else {
                coupling.signum() * basis[[i, half]].wide()
            }
        };
        let z = (0..order).map(|i| edge(i) * std::f64::consts::FRAC_1_SQRT_2).collect();
        let mut values = [first.values, second.values].concat();
        let unit = unit_for(largest(&values).max(coupling.abs()), Precision::Double);
        values.iter_mut().for_each(|value| *value *= unit);
        let spans = (0..order).map(|i| [i < half, i >= half]).collect();
        Ok(Self { values, z, rho: 2.0 * coupling.abs() * unit, unit, basis, half, spans })
    }

    /// Deflation: sets aside the rows that are eigenvectors already: those with a negligible `z`,
    /// and one of each two with all but equal values. Returns the others, in ascending order of
    /// their values, and then the deflated rows.
    fn deflate(&mut self) -> (Vec<usize>, Vec<usize>) {
        let tolerance =
            NEGLIGIBLE_COUPLING * T::PRECISION.epsilon() * largest(&self.values).max(self.rho);
        let order = ascending(self.values.len(), &|i| self.values[i]);
        let (mut active, mut deflated) = (Vec::<usize>::new(), Vec::new());
        for i in order {
            if self.rho * self.z[i].abs() <= tolerance {
                deflated.push(i);
                continue;
            }
            if let Some(&p) = active.last() {
                let length = self.z[p].hypot(self.z[i]);
                let (c, s) = (self.z[i] / length, self.z[p] / length);
                let gap = self.values[i] - self.values[p];
                if (gap * c * s).abs() <= tolerance {
                    let (mut a, mut b) = self.basis.multi_slice_mut((s![p, ..], s![i, ..]));
                    ndarray::azip!((a in &mut a, b in &mut b) {
                        (*a, *b) = (T::of(c) * *a - T::of(s) * *b, T::of(s) * *a + T::of(c) * *b);
                    });
                    self.values[p] += s * s * gap;
                    self.values[i] -= s * s * gap;
                    self.z[i] = length;
                    self.spans[i] = [0, 1].map(|side| self.spans[i][side] || self.spans[p][side]);
                    deflated.extend(active.pop());
                }
            }
            active.push(i);
        }
        (active, deflated)
    }

    /// The roots for the `active` rows, and the `z` for which they are exact.
    fn roots(&self, cx: &Ctx, active: &[usize], poles: &[f64]) -> Result<(Vec<Root>, Vec<f64>)> {
        let count = active.len();
        let weights: Vec<_> = active.iter().map(|&i| self.rho * self.z[i] * self.z[i]).collect();
        let split = Split::new(count, 32 * count, 1);
        let (mut roots, mut z) = (vec![Root::default(); count], vec![1.0; count]);
        cx.each(split.parts().zip(roots.chunks_mut(split.size)), |(part, roots)| {
            vectorized(
                #[inline(always)]
                || {
                    for (j, root) in part.zip(roots) {
                        *root = Root::find(poles, &weights, j);
                    }
                },
            );
            Ok(())
        })?;
        let split = Split::new(count, 8 * count, 64);
        cx.each(split.parts().zip(z.chunks_mut(split.size)), |(part, z)| {
            vectorized(
                #[inline(always)]
                || {
                    for (root, &own) in roots.iter().zip(poles) {
                        for (z, &pole) in z.iter_mut().zip(&poles[part.clone()]) {
                            *z *= root.below(pole) / if pole == own { 1.0 } else { pole - own };
                        }
                    }
                },
            );
            for (z, &i) in z.iter_mut().zip(&active[part]) {
                *z = z.abs().sqrt().copysign(self.z[i]);
            }
            Ok(())
        })?;
        Ok((roots, z))
    }

    fn solve(mut self, cx: &Ctx, wanted: Wanted) -> Result<Pairs<T>> {
        let (active, deflated) = self.deflate();
        let poles: Vec<_> = active.iter().map(|&i| self.values[i]).collect();
        let (roots, z) = self.roots(cx, &active, &poles)?;
        // Each eigenvalue with its root, or with the row that is its vector.
        let mut found: Vec<(f64, std::result::Result<Root, usize>)> =
            roots.iter().map(|&root| (root.value(), Ok(root))).collect();
        found.extend(deflated.iter().map(|&i| (self.values[i], Err(i))));
        let found = sorted(found, |pair| -pair.0);
        let values: Vec<_> = found.iter().map(|(value, _)| value / self.unit).collect();
        let (count, order) = (wanted(&values), values.len());

        // Ordered first-half-only, both, second-half-only, each half's rows form one range.
        let halves =
            |[first, second]: [bool; 2]| f64::from(2 * u8::from(second) + u8::from(!first));
        let places = ascending(active.len(), &|p| halves(self.spans[active[p]]));
        let reaching = |side: usize| active.iter().filter(|&&i| self.spans[i][side]).count();
        let ranges = [0..reaching(0), active.len() - reaching(1)..active.len()];
        let halves = [0..self.half, self.half..order];
        let gather = |side: usize| {
            let mut rows = cx.zeros(ranges[side].len(), halves[side].len())?;
            cx.each_row(rows.view_mut(), &|i, row| {
                let from = self.basis.row(active[places[ranges[side].start + i]]);
                row.copy_from_slice(&from.to_slice().expect("row-major")[halves[side].clone()]);
            })?;
            Ok(rows)
        };
        let (first, second) = cx.join(|| gather(0), || gather(1))?;
        let (poles, z): (Vec<_>, Vec<_>) = places.iter().map(|&p| (poles[p], z[p])).unzip();

        let mut vectors = cx.zeros(count, order)?;
        let size =
            Split::new(count, order * active.len() / 2, (count / 16).clamp(24, 96)).size.min(256);
        let parts = found.chunks(size).zip(vectors.axis_chunks_iter_mut(Axis(0), size));
        cx.each(parts, |(found, mut out)| {
            let found = &found[..out.nrows()];
            let roots: Vec<_> = found.iter().filter_map(|(_, source)| source.ok()).collect();
            let mixing = mixing(&roots, &poles, &z)?;
            for (side, rows) in [first.view(), second.view()].into_iter().enumerate() {
                let out = out.slice_mut(s![..roots.len(), halves[side].clone()]);
                let mixing: ArrayView2<T> = mixing.slice(s![.., ranges[side].clone()]);
                gemm(out, Update::Replace, mixing, rows);
            }
            // The products sit at the top; move them down to their places among the deflated rows.
            let (entries, mut next) = (out.as_slice_mut().expect("row-major"), roots.len());
            for (row, (_, source)) in found.iter().enumerate().rev() {
                if let Err(i) = *source {
                    let vector = self.basis.row(i).to_slice().expect("row-major");
                    entries[row * order..][..order].copy_from_slice(vector);
                } else {
                    next -= 1;
                    entries.copy_within(next * order..(next + 1) * order, row * order);
                }
            }
            Ok(())
        })?;
        Ok(Pairs { values, vectors })
    }
}

/// The unit eigenvectors `z / (poles − root)` of the rank-one update, in rows.
fn mixing<T: Float>(roots: &[Root], poles: &[f64], z: &[f64]) -> Result<Array2<T>> {
    let (mut vectors, mut row) = (zeros(roots.len(), poles.len())?, vec![0.0; poles.len()]);
    vectorized(
        #[inline(always)]
        || {
            for (root, out) in roots.iter().zip(vectors.outer_iter_mut()) {
                for ((value, &pole), z) in row.iter_mut().zip(poles).zip(z) {
                    *value = z / root.below(pole);
                }
                let (factor, out) =
                    (dot(&row, &row).sqrt().recip(), out.into_slice().expect("row-major"));
                out.iter_mut().zip(&row).for_each(|(to, value)| *to = T::of(value * factor));
            }
        },
    );
    Ok(vectors)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::testing::*;

    fn check<T: Float>(diagonal: &[f64], off_diagonal: &[f64], expected: &[f64], tolerance: f64) {
        let pairs =
            solve::<T>(&Ctx::default(), diagonal.to_vec(), off_diagonal, &|all| all.len()).unwrap();
        assert_eq!(pairs.vectors.nrows(), diagonal.len());
        assert_values(&pairs.values, expected, tolerance);
        assert_eigenpairs(
            &tridiagonal(diagonal, off_diagonal),
            &pairs.values,
            &pairs.vectors,
            tolerance,
        );
    }

    #[test]
    fn a_random_matrix_is_solved_on_every_instruction_set() {
        let entries = uniform::<f64>((2, QL_ORDER + 3), 0);
        let (diagonal, off_diagonal) = (entries.row(0).to_vec(), &entries.row(1).to_vec()[1..]);
        let expected = eigenvalues(&tridiagonal(&diagonal, off_diagonal));
        on_each_instruction_set(|_| {
            check::<f32>(&diagonal, off_diagonal, &expected, 5e-6);
            check::<f64>(&diagonal, off_diagonal, &expected, 2e-14);
        });
    }

    #[test]
    fn halves_with_equal_values_are_joined() {
        // The second difference, whose two halves mirror each other.
        let value = |k: i32| 2.0 * (f64::from(k) * std::f64::consts::PI / 71.0).cos();
        check::<f64>(&[0.0; 70], &[-1.0; 69], &(1..=70).map(value).collect::<Vec<_>>(), 2e-14);
    }

    #[test]
    fn tight_clusters_get_orthogonal_vectors() {
        // Copies of Wilkinson's matrix, joined weakly or not at all.
        let diagonal: Vec<_> = (0..66).map(|i| f64::from(i % 11 - 5).abs() / 5.0).collect();
        for glue in [1e-9, 0.0] {
            let off_diagonal: Vec<_> =
                (1..66).map(|i| if i % 11 == 0 { glue } else { 0.2 }).collect();
            check::<f64>(
                &diagonal,
                &off_diagonal,
                &eigenvalues(&tridiagonal(&diagonal, &off_diagonal)),
                2e-14,
            );
        }
    }
}
