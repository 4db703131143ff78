//! Symmetric eigenproblems, one per lane. Matrices are full and row-major, with a norm near 1, and
//! eigenvectors are in rows.

use super::{Lanes, dot};
use crate::linalg::cells::Lookahead;

const EPSILON: Lanes = Lanes::all(f64::EPSILON);
const ZERO: Lanes = Lanes::ZERO;
const ONE: Lanes = Lanes::ONE;
/// Both iterations converge at least quadratically, so only NaN could use up this many rounds.
const MOST_ROUNDS: usize = 60;
/// An entry whose square is under this is not worth a rotation, even beside a diagonal of zeros.
const NEGLIGIBLE_SQUARE: Lanes = Lanes::all(1e-70);
/// A tail whose square is under this gets no reflector, whose scale could overflow.
const NEGLIGIBLE_TAIL: Lanes = Lanes::all(1e-200);
/// An entry beside the diagonal under this is lost in the rounding of a matrix of norm 1.
const NEGLIGIBLE_LINK: Lanes = Lanes::all(0.25 * f64::EPSILON);
/// A shorter pair gives no rotation, since its squares are close to underflow.
const SHORTEST_PAIR: Lanes = Lanes::all(1e-140);

/// Rows `p < q` become `c·p − s·q` and `s·p + c·q`.
#[inline(always)]
fn rotate(matrix: &mut [Lanes], order: usize, (p, q): (usize, usize), c: Lanes, s: Lanes) {
    let (first, second) = matrix.split_at_mut(q * order);
    for (a, b) in first[p * order..][..order].iter_mut().zip(&mut second[..order]) {
        (*a, *b) = (c * *a - s * *b, s * *a + c * *b);
    }
}

/// The rotation that clears the entry `pq`: its cosine and sine, and the three entries after it.
/// `None` if that entry is negligible in every lane.
#[inline(always)]
fn clearing([pp, qq, pq]: [Lanes; 3]) -> Option<(Lanes, Lanes, [Lanes; 3])> {
    let (square, negligible) = (pq * pq, (EPSILON * EPSILON * pp * qq).abs() + NEGLIGIBLE_SQUARE);
    if !square.any_above(negligible) {
        return None;
    }
    let half_gap = Lanes::all(0.5) * (qq - pp);
    let reach = (half_gap * half_gap + square).sqrt().with_sign_of(half_gap);
    // The tangent is `pq / sum`. One division serves it, the cosine and the sine.
    let (sum, twice) = (half_gap + reach, reach + reach);
    let inverse = ONE / (twice * sum).sqrt().with_sign_of(sum);
    let c = square.if_above(negligible, sum * inverse, ONE);
    let s = square.if_above(negligible, pq * inverse, ZERO);
    let shift = square.if_above(negligible, s * (twice * inverse) * pq, ZERO);
    Some((c, s, [pp - shift, qq + shift, square.if_above(negligible, ZERO, pq)]))
}

/// Diagonalises `a` by Jacobi rotations, which are applied to the rows of `vectors` too. On a
/// matrix that is nearly diagonal, even the smallest eigenvalues keep their digits. Only the upper
/// triangle is kept up. The rotations wait on divisions, so `ahead` is fetched meanwhile.
#[inline(always)]
pub fn jacobi(a: &mut [Lanes], vectors: &mut [Lanes], order: usize, ahead: &mut Lookahead) {
    let (a, vectors, pace) =
        (&mut a[..order * order], &mut vectors[..order * order], ahead.pace(14).min(16));
    let at = |i: usize, j: usize| i.min(j) * order + i.max(j);
    macro_rules! turn {
        ($p:expr, $q:expr) => {{
            ahead.fetch(pace);
            let (p, q, places) = ($p, $q, [at($p, $p), at($q, $q), at($p, $q)]);
            let found = clearing([a[places[0]], a[places[1]], a[places[2]]]);
            if let Some((c, s, entries)) = found {
                [a[places[0]], a[places[1]], a[places[2]]] = entries;
                for r in 0..order {
                    if r != p && r != q {
                        let (x, y) = (a[at(r, p)], a[at(r, q)]);
                        (a[at(r, p)], a[at(r, q)]) = (c * x - s * y, s * x + c * y);
                    }
                }
                rotate(vectors, order, (p, q), c, s);
            }
            found.is_some()
        }};
    }
    for _ in 0..MOST_ROUNDS {
        let mut rotated = false;
        if order == 3 {
            // Points in space are the commonest batch. Written out, every index is a constant.
            rotated = turn!(0, 1) | turn!(0, 2) | turn!(1, 2);
        } else {
            for p in 0..order {
                for q in p + 1..order {
                    rotated |= turn!(p, q);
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
        let tail = dot(&v[1..], &v[1..]);
        let beta = -(v[0] * v[0] + tail).sqrt().with_sign_of(v[0]);
        let factor = tail.if_above(NEGLIGIBLE_TAIL, ONE / (beta * (beta - v[0])).sqrt(), ZERO);
        beside[j] = tail.if_above(NEGLIGIBLE_TAIL, beta, v[0]);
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
    for l in 0..order - 1 {
        for _ in 0..MOST_ROUNDS {
            if !e[l].abs().any_above(NEGLIGIBLE_LINK) {
                break;
            }
            // Each lane's unreduced block runs from `l` to its own `end`.
            let (mut end, mut last) = (Lanes::all((order - 1) as f64), d[order - 1]);
            for m in (l..order - 1).rev() {
                end = e[m].abs().if_above(NEGLIGIBLE_LINK, end, Lanes::all(m as f64));
                last = e[m].abs().if_above(NEGLIGIBLE_LINK, last, d[m]);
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
                let sine = r.if_above(SHORTEST_PAIR, f * inverse, ZERO);
                let cosine = r.if_above(SHORTEST_PAIR, g * inverse, ONE);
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
                    // Unless the old values are hidden, this becomes masked stores, which are slow.
                    let [x, y] = std::hint::black_box([*a, *b]);
                    (*a, *b) = (back.if_above(front, y, x), back.if_above(front, x, y));
                }
            }
        }
    }
}
