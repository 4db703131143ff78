//! Positive definite systems, one per lane, on a lower triangle packed by rows.

use super::{Lanes, dot};

/// Where row `i` of a packed triangle starts, and so the size of one of order `i`.
#[inline(always)]
pub const fn packed(i: usize) -> usize {
    i * (i + 1) / 2
}

/// Replaces `A` with the `L` of `A = L·Lᵀ`, but with reciprocals on the diagonal. A pivot that
/// rounding has pushed under `floor`, or under its own rounding error, is raised to that.
#[inline(always)]
pub fn cholesky(a: &mut [Lanes], order: usize, floor: Lanes) {
    for i in 0..order {
        let (earlier, row) = a[..packed(i + 1)].split_at_mut(packed(i));
        for j in 0..i {
            let other = &earlier[packed(j)..packed(j + 1)];
            row[j] = (row[j] - dot(&row[..j], other)) * other[j];
        }
        let floor = floor.max(row[i] * Lanes::all(f64::EPSILON));
        row[i] = Lanes::ONE / (row[i] - dot(&row[..i], &row[..i])).max(floor).sqrt();
    }
}

/// `x ← A⁻¹·x`, given the result of [`cholesky`].
#[inline(always)]
pub fn solve(factor: &[Lanes], x: &mut [Lanes]) {
    for i in 0..x.len() {
        let row = &factor[packed(i)..packed(i + 1)];
        x[i] = (x[i] - dot(&x[..i], row)) * row[i];
    }
    for i in (0..x.len()).rev() {
        let row = &factor[packed(i)..packed(i + 1)];
        let value = x[i] * row[i];
        x[i] = value;
        for (x, &entry) in x[..i].iter_mut().zip(row) {
            *x -= entry * value;
        }
    }
}

/// Replaces the result of [`cholesky`] with `A⁻¹ = L⁻ᵀ·L⁻¹`.
#[inline(always)]
pub fn invert(a: &mut [Lanes], order: usize) {
    for i in 0..order {
        let (earlier, row) = a[..packed(i + 1)].split_at_mut(packed(i));
        for j in 0..i {
            let (factor, other) = (-row[j] * row[i], &earlier[packed(j)..packed(j + 1)]);
            row[j] = Lanes::ZERO;
            for (to, &from) in row.iter_mut().zip(other) {
                *to += factor * from;
            }
        }
    }
    for i in 0..order {
        let (earlier, row) = a[..packed(i + 1)].split_at_mut(packed(i));
        for j in 0..i {
            for (to, &from) in earlier[packed(j)..packed(j + 1)].iter_mut().zip(&*row) {
                *to += row[j] * from;
            }
        }
        let last = row[i];
        row.iter_mut().for_each(
            #[inline(always)]
            |value| *value *= last,
        );
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::{DMatrix, DVector};

    use super::*;
    use crate::kernels::lanes::LANES;
    use crate::kernels::testing::*;
    use crate::kernels::vectorized;

    #[test]
    fn each_lane_solves_and_inverts_its_own_system() {
        for order in [1, 2, 6] {
            let systems: [_; LANES] = std::array::from_fn(|lane| {
                let matrix = plain_cross(&uniform::<f64>((order + 9, order), lane as u64));
                let right = DVector::from_fn(order, |i, _| (i + lane) as f64 - 2.5);
                (DMatrix::from_fn(order, order, |i, j| matrix[[i, j]]), right)
            });
            let places: Vec<_> = (0..order).flat_map(|i| (0..=i).map(move |j| (i, j))).collect();
            on_each_instruction_set(|_| {
                let mut a: Vec<_> =
                    places.iter().map(|&at| Lanes(systems.each_ref().map(|s| s.0[at]))).collect();
                let mut x: Vec<_> =
                    (0..order).map(|i| Lanes(systems.each_ref().map(|s| s.1[i]))).collect();
                vectorized(
                    #[inline(always)]
                    || {
                        cholesky(&mut a, order, Lanes::ZERO);
                        solve(&a, &mut x);
                        invert(&mut a, order);
                    },
                );
                for (lane, (matrix, right)) in systems.iter().enumerate() {
                    let of_lane = |all: &[Lanes]| all.iter().map(|x| x.0[lane]).collect::<Vec<_>>();
                    let inverse = matrix.clone().try_inverse().unwrap();
                    assert_values(&of_lane(&x), (&inverse * right).as_slice(), 1e-12);
                    let expected: Vec<_> = places.iter().map(|&at| inverse[at]).collect();
                    assert_values(&of_lane(&a), &expected, 1e-13);
                }
            });
        }
    }

    #[test]
    fn a_lost_pivot_is_raised_to_the_floor_or_to_its_rounding() {
        let (mut singular, mut floor) = ([Lanes::ONE; 3], Lanes::ZERO);
        floor.0[1] = 0.25;
        cholesky(&mut singular, 2, floor);
        assert_eq!(singular[2].0[..2], [f64::EPSILON.sqrt().recip(), 2.0]);
    }
}
