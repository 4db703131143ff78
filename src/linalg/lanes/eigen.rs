//! Symmetric eigenproblems, one per lane. Matrices are full and row-major, with a norm near 1, and
//! eigenvectors are in rows.

use super::{Lanes, dot};

const EPSILON: Lanes = Lanes::all(f64::EPSILON);
const ZERO: Lanes = Lanes::ZERO;
const ONE: Lanes = Lanes::ONE;
/// Both iterations converge at least quadratically, so only NaN could use up this many rounds.
const MOST_ROUNDS: usize = 60;

/// Rows `p < q` become `c·p − s·q` and `s·p + c·q`.
#[inline(always)]
fn rotate(matrix: &mut [Lanes], order: usize, (p, q): (usize, usize), c: Lanes, s: Lanes) {
    let (first, second) = matrix.split_at_mut(q * order);
    for (a, b) in first[p * order..][..order].iter_mut().zip(&mut second[..order]) {
        (*a, *b) = (c * *a - s * *b, s * *a + c * *b);
    }
}

/// Diagonalises `a` by Jacobi rotations, which are applied to the rows of `vectors` too. On a
/// matrix that is nearly diagonal, even the smallest eigenvalues keep their digits.
#[inline(always)]
pub fn jacobi(a: &mut [Lanes], vectors: &mut [Lanes], order: usize) {
    for _ in 0..MOST_ROUNDS {
        let mut rotated = false;
        for p in 0..order {
            for q in p + 1..order {
                let (pp, qq, pq) = (a[p * order + p], a[q * order + q], a[p * order + q]);
                let negligible = (EPSILON * EPSILON * pp * qq).abs() + Lanes::all(1e-70);
                if !(pq * pq).any_above(negligible) {
                    continue;
                }
                rotated = true;
                let half_gap = Lanes::all(0.5) * (qq - pp);
                let reach = (half_gap * half_gap + pq * pq).sqrt().with_sign_of(half_gap);
                // The tangent is `pq / sum`. One division serves it, the cosine and the sine.
                let (sum, twice) = (half_gap + reach, reach + reach);
                let inverse = ONE / (twice * sum).sqrt().with_sign_of(sum);
                let c = (pq * pq).if_above(negligible, sum * inverse, ONE);
                let s = (pq * pq).if_above(negligible, pq * inverse, ZERO);
                let t = (pq * pq).if_above(negligible, s * (twice * inverse), ZERO);
                rotate(a, order, (p, q), c, s);
                rotate(vectors, order, (p, q), c, s);
                (a[p * order + p], a[q * order + q]) = (pp - t * pq, qq + t * pq);
                a[q * order + p] = (pq * pq).if_above(negligible, ZERO, pq);
                a[p * order + q] = a[q * order + p];
                for r in 0..order {
                    a[r * order + p] = a[p * order + r];
                    a[r * order + q] = a[q * order + r];
                }
            }
        }
        if !rotated {
            return;
        }
    }
}

/// Householder reduction, then implicit QL steps. `vectors` must hold the identity, `a` is used up,
/// and `scratch` holds two rows.
#[inline(always)]
pub fn tridiagonal_ql(
    a: &mut [Lanes],
    vectors: &mut [Lanes],
    values: &mut [Lanes],
    scratch: &mut [Lanes],
) {
    let order = values.len();
    let (beside, work) = scratch.split_at_mut(order);
    for j in 0..order {
        let (row, below) = a[j * order..].split_at_mut(order);
        values[j] = row[j];
        beside[j] = if j + 1 < order { row[j + 1] } else { ZERO };
        if j + 2 >= order {
            continue;
        }
        // The reflector is `I − v·vᵀ`, with `v` left in the row.
        let (v, w) = (&mut row[j + 1..], &mut work[j + 1..order]);
        let (tail, tiny) = (dot(&v[1..], &v[1..]), Lanes::all(1e-200));
        let beta = -(v[0] * v[0] + tail).sqrt().with_sign_of(v[0]);
        let factor = tail.if_above(tiny, ONE / (beta * (beta - v[0])).sqrt(), ZERO);
        beside[j] = tail.if_above(tiny, beta, v[0]);
        v[0] -= beta;
        for value in v.iter_mut() {
            *value *= factor;
        }
        for (w, line) in w.iter_mut().zip(below.chunks_exact(order)) {
            *w = dot(&line[j + 1..], v);
        }
        let half = Lanes::all(0.5) * dot(w, v);
        for (w, &v) in w.iter_mut().zip(&*v) {
            *w -= half * v;
        }
        for (i, line) in below.chunks_exact_mut(order).take(v.len()).enumerate() {
            for ((value, &vj), &wj) in line[j + 1..].iter_mut().zip(&*v).zip(&*w) {
                *value -= v[i] * wj + w[i] * vj;
            }
        }
    }
    for j in (0..order.saturating_sub(2)).rev() {
        let v = &a[j * order..][j + 1..order];
        for line in vectors.chunks_exact_mut(order).skip(j + 1) {
            let amount = dot(&line[j + 1..], v);
            for (value, &v) in line[j + 1..].iter_mut().zip(v) {
                *value -= amount * v;
            }
        }
    }
    ql(values, beside, vectors);
}

#[inline(always)]
fn ql(d: &mut [Lanes], e: &mut [Lanes], vectors: &mut [Lanes]) {
    let order = d.len();
    let negligible = Lanes::all(0.25 * f64::EPSILON);
    for l in 0..order - 1 {
        for _ in 0..MOST_ROUNDS {
            if !e[l].abs().any_above(negligible) {
                break;
            }
            // Each lane's unreduced block runs from `l` to its own `end`.
            let (mut end, mut last) = (Lanes::all((order - 1) as f64), d[order - 1]);
            for m in (l..order - 1).rev() {
                end = e[m].abs().if_above(negligible, end, Lanes::all(m as f64));
                last = e[m].abs().if_above(negligible, last, d[m]);
            }
            let ratio = (d[l + 1] - d[l]) / (e[l] + e[l]);
            let shift = d[l] - e[l] / (ratio + (ratio * ratio + ONE).sqrt().with_sign_of(ratio));
            let (mut g, mut s, mut c, mut p) = (last - shift, ONE, ONE, ZERO);
            for i in (l..order - 1).rev() {
                let at = Lanes::all(i as f64);
                if !end.any_above(at) {
                    continue;
                }
                let (f, b) = (s * e[i], c * e[i]);
                let r = (f * f + g * g).sqrt();
                let inverse = ONE / r;
                let sine = r.if_above(Lanes::all(1e-140), f * inverse, ZERO);
                let cosine = r.if_above(Lanes::all(1e-140), g * inverse, ONE);
                e[i + 1] = end.if_above(at + ONE, r, e[i + 1]);
                let lower = d[i + 1] - p;
                let r = (d[i] - lower) * sine + (cosine + cosine) * b;
                p = end.if_above(at, sine * r, p);
                d[i + 1] = end.if_above(at, lower + p, d[i + 1]);
                g = end.if_above(at, cosine * r - b, g);
                (s, c) = (end.if_above(at, sine, s), end.if_above(at, cosine, c));
                rotate(vectors, order, (i, i + 1), c, end.if_above(at, s, ZERO));
            }
            d[l] -= p;
            e[l] = end.if_above(Lanes::all(l as f64), g, e[l]);
        }
    }
}

/// Brings the `count` largest values, with their vectors, to the front in falling order.
#[inline(always)]
pub fn sort_falling(values: &mut [Lanes], vectors: &mut [Lanes], count: usize) {
    let order = values.len();
    for p in 0..count {
        for q in p + 1..order {
            let (front, back) = (values[p], values[q]);
            if back.any_above(front) {
                (values[p], values[q]) =
                    (back.if_above(front, back, front), back.if_above(front, front, back));
                let (first, second) = vectors.split_at_mut(q * order);
                for (a, b) in first[p * order..][..order].iter_mut().zip(&mut second[..order]) {
                    (*a, *b) = (back.if_above(front, *b, *a), back.if_above(front, *a, *b));
                }
            }
        }
    }
}
