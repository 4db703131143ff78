//! Symmetric eigenproblems, one per lane. Matrices are full and row-major, with a norm near 1, and
//! eigenvectors are in rows.

use super::{Lanes, dot};
use crate::kernels::view::Lookahead;

const EPSILON: Lanes = Lanes::all(f64::EPSILON);
const ZERO: Lanes = Lanes::ZERO;
const ONE: Lanes = Lanes::ONE;
/// Both iterations converge at least quadratically, so only NaN could use up this many rounds.
const MOST_ROUNDS: usize = 60;
/// An element whose square is under this is not worth a rotation, even beside a diagonal of zeros.
const NEGLIGIBLE_SQUARE: Lanes = Lanes::all(1e-70);
/// A tail whose square is under this gets no reflector, whose scale could overflow.
const NEGLIGIBLE_TAIL: Lanes = Lanes::all(1e-200);
/// An off-diagonal element under this is lost in the rounding of a matrix of norm 1.
const NEGLIGIBLE_OFF_DIAGONAL: Lanes = Lanes::all(0.25 * f64::EPSILON);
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

/// The rotation that clears the element `pq`: its cosine and sine, and the three elements after it.
/// `None` if that element is negligible in every lane.
#[inline(always)]
fn jacobi_rotation([pp, qq, pq]: [Lanes; 3]) -> Option<(Lanes, Lanes, [Lanes; 3])> {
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
    macro_rules! annihilate {
        ($p:expr, $q:expr) => {{
            ahead.fetch(pace);
            let (p, q, places) = ($p, $q, [at($p, $p), at($q, $q), at($p, $q)]);
            let found = jacobi_rotation([a[places[0]], a[places[1]], a[places[2]]]);
            if let Some((c, s, elements)) = found {
                [a[places[0]], a[places[1]], a[places[2]]] = elements;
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
            rotated = annihilate!(0, 1) | annihilate!(0, 2) | annihilate!(1, 2);
        } else {
            for p in 0..order {
                for q in p + 1..order {
                    rotated |= annihilate!(p, q);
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
    let (off_diagonal, work) = scratch.split_at_mut(order);
    for j in 0..order {
        let (row, below) = a[j * order..].split_at_mut(order);
        values[j] = row[j];
        off_diagonal[j] = if j + 1 < order { row[j + 1] } else { ZERO };
        if j + 2 >= order {
            continue;
        }
        // The reflector is `I − v·vᵀ`, with `v` left in the row.
        let (v, w) = (&mut row[j + 1..], &mut work[j + 1..order]);
        let tail = dot(&v[1..], &v[1..]);
        let beta = -(v[0] * v[0] + tail).sqrt().with_sign_of(v[0]);
        let factor = tail.if_above(NEGLIGIBLE_TAIL, ONE / (beta * (beta - v[0])).sqrt(), ZERO);
        off_diagonal[j] = tail.if_above(NEGLIGIBLE_TAIL, beta, v[0]);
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
    ql(values, off_diagonal, vectors);
}

#[inline(always)]
fn ql(d: &mut [Lanes], e: &mut [Lanes], vectors: &mut [Lanes]) {
    let order = d.len();
    for l in 0..order - 1 {
        for _ in 0..MOST_ROUNDS {
            if !e[l].abs().any_above(NEGLIGIBLE_OFF_DIAGONAL) {
                break;
            }
            // Each lane's unreduced block runs from `l` to its own `end`.
            let (mut end, mut last) = (Lanes::all((order - 1) as f64), d[order - 1]);
            for m in (l..order - 1).rev() {
                end = e[m].abs().if_above(NEGLIGIBLE_OFF_DIAGONAL, end, Lanes::all(m as f64));
                last = e[m].abs().if_above(NEGLIGIBLE_OFF_DIAGONAL, last, d[m]);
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

/// Brings the `count` largest values, with their vectors, to the front in descending order.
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

#[cfg(test)]
mod tests {
    use ndarray::{Array2, array};

    use super::*;
    use crate::kernels::lanes::LANES;
    use crate::kernels::testing::*;
    use crate::kernels::vectorized;

    #[derive(Clone, Copy)]
    enum Method {
        Jacobi,
        Ql,
    }

    /// Each lane's eigenvalues in descending order, and its eigenvectors.
    fn solved(matrices: &[Array2<f64>; LANES], method: Method) -> [(Vec<f64>, Array2<f64>); LANES] {
        let order = matrices[0].nrows();
        let entry = |at| Lanes(matrices.each_ref().map(|matrix| matrix[[at / order, at % order]]));
        let mut a: Vec<_> = (0..order * order).map(entry).collect();
        let mut vectors: Vec<_> = Array2::eye(order).into_iter().map(Lanes::all).collect();
        let (mut values, mut scratch) = (vec![ZERO; order], vec![ZERO; 2 * order]);
        vectorized(
            #[inline(always)]
            || {
                match method {
                    Method::Jacobi => {
                        jacobi(&mut a, &mut vectors, order, &mut Lookahead::none());
                        values = a.iter().copied().step_by(order + 1).collect();
                    }
                    Method::Ql => tridiagonal_ql(&mut a, &mut vectors, &mut values, &mut scratch),
                }
                sort_falling(&mut values, &mut vectors, order);
            },
        );
        std::array::from_fn(|lane| {
            let vectors =
                Array2::from_shape_fn((order, order), |(i, j)| vectors[i * order + j].0[lane]);
            (values.iter().map(|value| value.0[lane]).collect(), vectors)
        })
    }

    /// Matrices that take different numbers of steps, or none.
    fn unlike(order: usize) -> [Array2<f64>; LANES] {
        let rising: Vec<_> = (0..order).map(|i| i as f64 / order as f64).collect();
        let broken: Vec<_> = (1..order).map(|i| 0.3 * (i % 2) as f64).collect();
        [
            random_symmetric(order, 0),
            Array2::zeros((order, order)),
            Array2::eye(order),
            tridiagonal(&rising, &[]),
            tridiagonal(&rising, &broken),
            with_eigenvalues(order, &vec![1.0; order - 1]),
            with_eigenvalues(order, &geometric(order, -1e-3)),
            random_symmetric(order, 1),
        ]
    }

    fn check(method: Method) {
        for order in [1, 2, 3, 6] {
            let matrices = unlike(order);
            let expected = matrices.each_ref().map(|matrix| eigenvalues(matrix));
            on_each_instruction_set(|_| {
                for (lane, (values, vectors)) in solved(&matrices, method).iter().enumerate() {
                    assert_values(values, &expected[lane], 1e-14);
                    assert_eigenpairs(&matrices[lane], values, vectors, 1e-14);
                }
            });
        }
    }

    #[test]
    fn jacobi_solves_every_lane() {
        check(Method::Jacobi);
    }

    #[test]
    fn ql_solves_every_lane() {
        check(Method::Ql);
    }

    #[test]
    fn no_lane_depends_on_its_neighbours() {
        let matrices = unlike(5);
        for method in [Method::Jacobi, Method::Ql] {
            for (matrix, together) in matrices.iter().zip(solved(&matrices, method)) {
                assert_eq!(solved(&std::array::from_fn(|_| matrix.clone()), method)[0], together);
            }
        }
    }

    #[test]
    fn jacobi_keeps_the_digits_of_a_tiny_value() {
        // The values multiply to the determinant, 0.75e-40.
        let graded = array![[1.0, 0.5e-20], [0.5e-20, 1e-40]];
        let found = solved(&std::array::from_fn(|_| graded.clone()), Method::Jacobi);
        assert_relative(&found[0].0, &[1.0, 0.75e-40], 1e-15);
    }
}
