//! Eight small data sets at once, one per lane, in float64.
//!
//! Where the covariance cannot resolve a value, the rows are rotated onto its axes and their
//! covariance is formed again. That covariance is nearly diagonal, and Jacobi rotations finish it exactly.

use super::results::{BatchRequest, Part, Results};
use super::running::{NOISE_RESOLVED, ORDINARY, Running};
use crate::kernels::lanes::{
    FEW, FewMoments, LANES, Lanes, few_moments, jacobi, per_lane, sort_falling, tridiagonal_ql,
};
use crate::kernels::{Lookahead, vectorized};
use crate::real::{Precision, Real, unit_for};
use crate::spectrum::{RESOLVED, rules};

/// The covariance tiles read up to this many columns past the end.
pub(super) const SPARE: usize = 3;

/// The scratch entries that [`Group::write`] divides among the results of data sets with `d` columns.
pub(super) const fn results_len(d: usize) -> usize {
    d * d + 6 * d + 2
}

const ZERO: Lanes = Lanes::ZERO;
const ONE: Lanes = Lanes::ONE;

/// What the lanes are given.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Given {
    Rows,
    /// A mean, and a scatter matrix that cannot be refined.
    Scatter,
    /// A mean, and a factor of the scatter matrix, whose rows stand in for the centred rows.
    Factor,
}

/// One group's state, carved from the scratch buffer.
pub(super) struct Group<'a> {
    d: usize,
    given: Given,
    rows: Lanes,
    data: &'a mut [Lanes],
    matrix: &'a mut [Lanes],
    vectors: &'a mut [Lanes],
    mean: &'a mut [Lanes],
    mean_low: &'a mut [Lanes],
    /// Each column's sum of squared deviations, and the factor that standardizes it.
    squares: &'a mut [Lanes],
    inverse_scale: &'a mut [Lanes],
    values: &'a mut [Lanes],
    work: &'a mut [Lanes],
    results: &'a mut [Lanes],
    ahead: Lookahead,
}

impl<'a> Group<'a> {
    #[inline(always)]
    pub fn new(
        d: usize,
        (given, rows): (Given, Lanes),
        data: &'a mut [Lanes],
        scratch: &'a mut [Lanes],
        ahead: Lookahead,
    ) -> Self {
        let (matrix, scratch) = scratch.split_at_mut(d * d);
        let (vectors, scratch) = scratch.split_at_mut(d * d);
        let (mean, scratch) = scratch.split_at_mut(d);
        let (mean_low, scratch) = scratch.split_at_mut(d);
        let (squares, scratch) = scratch.split_at_mut(d);
        let (inverse_scale, scratch) = scratch.split_at_mut(d);
        let (values, scratch) = scratch.split_at_mut(d);
        let (work, scratch) = scratch.split_at_mut(2 * d);
        Self {
            d,
            given,
            rows,
            data,
            matrix,
            vectors,
            mean,
            mean_low,
            squares,
            inverse_scale,
            values,
            work,
            results: &mut scratch[..results_len(d)],
            ahead,
        }
    }

    /// The same group, for a step that is compiled once and not for each constant order.
    #[inline(always)]
    fn reborrowed(&mut self) -> Group<'_> {
        Group {
            data: self.data,
            matrix: self.matrix,
            vectors: self.vectors,
            mean: self.mean,
            mean_low: self.mean_low,
            squares: self.squares,
            inverse_scale: self.inverse_scale,
            values: self.values,
            work: self.work,
            results: self.results,
            ahead: Lookahead::none(),
            ..*self
        }
    }

    #[inline(always)]
    fn longest(&self) -> usize {
        (self.data.len() - SPARE) / self.d
    }

    #[inline(always)]
    fn adopt_products(&mut self, moments: &FewMoments) {
        for p in 0..self.d {
            for q in 0..self.d {
                self.matrix[p * self.d + q] = moments.products[p.max(q)][p.min(q)];
            }
        }
    }

    /// Takes moments in place of rows.
    pub fn adopt(&mut self, all: &[&Running; LANES]) {
        let square = if self.given == Given::Factor { &mut *self.data } else { &mut *self.matrix };
        for (lane, moments) in all.iter().enumerate() {
            square.iter_mut().zip(&moments.matrix).for_each(|(to, &entry)| to.0[lane] = entry);
            for j in 0..self.d {
                (self.mean[j].0[lane], self.mean_low[j].0[lane]) = moments.mean(j);
            }
        }
    }

    /// Subtracts `mean`, and leaves in `mean_low` what is still left of it. Rows past a data set's end
    /// become zeros.
    #[inline(always)]
    fn centre(&mut self) {
        let (d, longest, inverse_rows) = (self.d, self.longest(), ONE / self.rows.max(ONE));
        let (mean, mean_low) = (&mut self.mean[..d], &mut self.mean_low[..d]);
        mean.fill(ZERO);
        mean_low.fill(ZERO);
        let ((first, later), mut index) = (self.data[..longest * d].split_at(d), ZERO);
        for row in later.chunks_exact(d) {
            index += ONE;
            for j in 0..d {
                mean[j] += self.rows.if_above(index, row[j] - first[j], ZERO);
            }
        }
        for j in 0..d {
            mean[j] = first[j] + mean[j] * inverse_rows;
        }
        index = ZERO;
        for row in self.data[..longest * d].chunks_exact_mut(d) {
            for j in 0..d {
                row[j] = self.rows.if_above(index, row[j] - mean[j], ZERO);
                mean_low[j] += row[j];
            }
            index += ONE;
        }
        for mean_low in mean_low {
            *mean_low *= inverse_rows;
        }
    }

    /// `matrix = dataᵀ·data`.
    #[inline(always)]
    fn cross(&mut self) {
        let (d, longest) = (self.d, self.longest());
        self.matrix.fill(ZERO);
        for rows in crate::parallel::steps(0..longest, (512 / d).max(16)) {
            for (p, q) in (0..d).step_by(4).flat_map(|p| (0..=p).step_by(4).map(move |q| (p, q))) {
                let mut sums = [[ZERO; 4]; 4];
                for i in rows.clone() {
                    let (a, b) = (&self.data[i * d + p..][..4], &self.data[i * d + q..][..4]);
                    for x in 0..4 {
                        for y in 0..4 {
                            sums[x][y] += a[x] * b[y];
                        }
                    }
                }
                for x in 0..4 {
                    for y in 0..4 {
                        if p + x < d && q + y <= p + x {
                            self.matrix[(p + x) * d + q + y] += sums[x][y];
                        }
                    }
                }
            }
        }
        for p in 0..d {
            for q in 0..p {
                self.matrix[q * d + p] = self.matrix[p * d + q];
            }
        }
    }

    /// Scales the covariance to a norm near 1. Returns the unit, and 1 for ordinary data sets.
    #[inline(always)]
    fn standardize(&mut self, scale: bool, precision: Precision) -> (Lanes, Lanes) {
        let (d, small, large) = (self.d, Lanes::all(ORDINARY.0), Lanes::all(ORDINARY.1));
        let (mut sum, mut ordinary) = (ZERO, ONE);
        for j in 0..d {
            self.squares[j] =
                self.matrix[j * d + j] - self.rows * self.mean_low[j] * self.mean_low[j];
            sum += self.squares[j];
            if scale {
                // A column that may vary by rounding alone is left to the single fit.
                let level = Lanes::all(precision.storage_ratio(1.0, d));
                let rounding = level * self.rows * self.mean[j] * self.mean[j];
                ordinary = self.squares[j].if_above(small + rounding, ordinary, ZERO);
            }
        }
        let ordinary = sum.if_above(small, large.if_above(sum, ordinary, ZERO), ZERO);
        // The value is hidden from the compiler, which would otherwise take the root lane by lane.
        let widest = std::hint::black_box(sum.sqrt());
        let mut unit = per_lane!(i => unit_for(widest.0[i], Precision::Double));
        if scale {
            unit = ONE / (self.rows - ONE).sqrt();
        }
        for j in 0..d {
            let inverse_scale = if scale { ONE / self.squares[j].sqrt() } else { unit };
            self.inverse_scale[j] = self.squares[j].if_above(ZERO, inverse_scale, ZERO);
        }
        for p in 0..d {
            for q in 0..d {
                let centred =
                    self.matrix[p * d + q] - self.rows * (self.mean_low[p] * self.mean_low[q]);
                let standardized = centred * (self.inverse_scale[p] * self.inverse_scale[q]);
                self.matrix[p * d + q] = ordinary.if_above(ZERO, standardized, ZERO);
                self.vectors[p * d + q] = if p == q { ONE } else { ZERO };
            }
        }
        (unit, ordinary)
    }

    #[inline(always)]
    fn finish_by_jacobi(&mut self) {
        jacobi(self.matrix, self.vectors, self.d, &mut self.ahead);
        for j in 0..self.d {
            self.values[j] = self.matrix[j * self.d + j];
        }
    }

    /// Solves again, from the rotated rows, in the lanes where `wanted` is 1.
    #[inline(never)]
    fn refine(mut self, wanted: Lanes, moments: &mut FewMoments, sorted: usize) {
        vectorized(
            #[inline(always)]
            || {
                self.rotate_rows(wanted, moments);
                self.finish_by_jacobi();
                sort_falling(self.values, self.vectors, sorted);
            },
        )
    }

    /// Rotates the rows of the `wanted` lanes onto their axes, and forms their products again.
    #[inline(always)]
    fn rotate_rows(&mut self, wanted: Lanes, moments: &mut FewMoments) {
        let (d, longest) = (self.d, self.longest());
        for (i, row) in self.data[..longest * d].chunks_exact_mut(d).enumerate() {
            let live = wanted * self.rows;
            for j in 0..d {
                let centred = match self.given {
                    Given::Rows if d <= FEW => (row[j] - self.mean[j]) - self.mean_low[j],
                    Given::Rows => row[j] - self.mean_low[j],
                    Given::Scatter | Given::Factor => row[j],
                };
                self.work[j] =
                    live.if_above(Lanes::all(i as f64), centred * self.inverse_scale[j], ZERO);
            }
            for (score, axis) in row.iter_mut().zip(self.vectors.chunks_exact(d)) {
                *score = crate::kernels::lanes::dot(axis, self.work);
            }
        }
        if d <= FEW && self.given == Given::Rows {
            // The rows are rotated about their mean, and lanes that are not wanted are all zeros.
            few_moments(&self.data[..longest * d], (self.rows, d), moments, &mut Lookahead::none());
            self.adopt_products(moments);
        } else {
            self.cross();
        }
        for j in 0..d {
            self.matrix[j * d + j] = wanted.if_above(ZERO, self.matrix[j * d + j], self.values[j]);
        }
    }

    /// Fills `matrix` with the products about the mean's first term.
    #[inline(never)]
    fn form_products(mut self) {
        vectorized(
            #[inline(always)]
            || {
                if self.given == Given::Rows {
                    self.centre();
                }
                if self.given != Given::Scatter {
                    self.cross();
                }
                if self.given != Given::Rows {
                    for (line, &low) in self.matrix.chunks_exact_mut(self.d).zip(&*self.mean_low) {
                        for (sum, &other) in line.iter_mut().zip(&*self.mean_low) {
                            *sum += self.rows * (low * other);
                        }
                    }
                }
            },
        )
    }

    /// With few columns, `moments` are the data sets' own, and the data has not been centred.
    #[inline(always)]
    pub fn run<T: Real>(
        mut self,
        moments: &mut FewMoments,
        request: BatchRequest,
        out: &mut Part<T>,
        at: usize,
    ) -> [bool; LANES] {
        let (d, k, rows) = (self.d, request.count, self.rows);
        if self.given == Given::Rows && d <= FEW {
            self.mean.copy_from_slice(&moments.mean[..d]);
            self.mean_low.copy_from_slice(&moments.mean_low[..d]);
            self.adopt_products(moments);
        } else {
            self.reborrowed().form_products();
        }
        let (unit, mut ordinary) = self.standardize(request.scale, T::PRECISION);
        let mut total = ZERO;
        for j in 0..d {
            total += self.matrix[j * d + j];
        }
        if d <= FEW {
            self.finish_by_jacobi();
        } else {
            tridiagonal_ql(self.matrix, self.vectors, self.values, self.work);
        }
        sort_falling(self.values, self.vectors, (k + 1).min(d));
        if T::PRECISION == Precision::Double {
            let mut wanted = ZERO;
            for i in 1..(k + 1).min(d) {
                let floor =
                    self.values[0] * Lanes::all(if i < k { RESOLVED } else { NOISE_RESOLVED });
                wanted = floor.if_above(
                    self.values[i],
                    rows.if_above(Lanes::all((i + 1) as f64), ordinary, wanted),
                    wanted,
                );
            }
            if self.given == Given::Scatter {
                ordinary = wanted.if_above(ZERO, ZERO, ordinary);
            } else if wanted.any_above(ZERO) {
                self.reborrowed().refine(wanted, moments, (k + 1).min(d));
            }
        }
        self.write(request, (unit, total), out, at);
        ordinary.0.map(|flag| flag > 0.0)
    }

    #[inline(always)]
    fn write<T: Real>(
        &mut self,
        request: BatchRequest,
        (unit, total): (Lanes, Lanes),
        out: &mut Part<T>,
        at: usize,
    ) {
        let (d, k, rows, precision) = (self.d, request.count, self.rows, T::PRECISION);
        let (divisor, inverse_total) = (rows - ONE, ONE / total);
        let to_variance = ONE / (divisor * unit * unit);
        let mut free = &mut *self.results;
        let mut carve = |len: usize| free.split_off_mut(..len).expect("within `results_len`");
        let found = Results {
            mean: carve(d),
            mean_low: carve(d),
            sizes: carve(1),
            scale: carve(d),
            axes: carve(d * d),
            variances: carve(d),
            ratios: carve(d),
            deviations: carve(d + 1),
        };
        found.sizes[0] = rows;
        for j in 0..d {
            let mean = self.mean[j] + self.mean_low[j];
            found.mean[j] = mean;
            found.mean_low[j] = (self.mean[j] - mean) + self.mean_low[j];
            if request.scale {
                found.scale[j] = (self.squares[j] / divisor).sqrt();
            }
            let (inverse_scale, standardized) =
                (self.inverse_scale[j], mean * self.inverse_scale[j]);
            self.work[j] = self.squares[j] / rows * inverse_scale * inverse_scale
                + standardized * standardized;
        }
        let stored = per_lane!(i => precision.storage_ratio(rows.0[i], d)) * divisor;
        let least = self.values[0] * Lanes::all(rules::null_ratio(precision));
        for (i, axis) in self.vectors.chunks_exact(d).take(k).enumerate() {
            let value = divisor.if_above(Lanes::all(i as f64), self.values[i].max(ZERO), ZERO);
            let (mut top, mut along, mut deciding) = (ZERO, ZERO, ONE);
            for j in 0..d {
                top = top.max(axis[j].abs());
                along += axis[j] * axis[j] * self.work[j];
            }
            let tied = top * Lanes::all(rules::tie(precision));
            for &entry in axis.iter().rev() {
                deciding = tied.if_above(entry.abs(), deciding, entry);
            }
            let sign = ONE.with_sign_of(deciding);
            for (j, &entry) in axis.iter().enumerate() {
                found.axes[i * d + j] = entry * sign + ZERO;
            }
            let deviation = (value * to_variance).sqrt();
            found.variances[i] = deviation * deviation;
            found.ratios[i] = value * inverse_total;
            found.deviations[i] = value.if_above(least.max(stored * along), deviation, -deviation);
        }
        let mut remainder = ZERO;
        for &value in &self.values[k..] {
            remainder += value;
        }
        let others = Lanes::all((d - k).max(1) as f64);
        let noise = (remainder.max(ZERO) / others * to_variance).sqrt();
        found.deviations[k] = divisor.if_above(Lanes::all(k as f64), noise, ZERO);
        // A lane that is not done is written too, and replaced by the caller.
        out.put_lanes(&found, at);
    }
}
