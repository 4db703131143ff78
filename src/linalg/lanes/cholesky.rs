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
