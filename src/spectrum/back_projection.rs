//! From the vectors on the short side of a matrix to the orthonormal ones on its long side.

use ndarray::{Array2, ArrayView1, s};

use super::dispatch::{Problem, Solution};
use super::rules::null_ratio;
use crate::error::Result;
use crate::kernels::{Floats, MatrixView, with_floats};
use crate::moments::Standardizer;
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::Precision;
use crate::solvers::{SETTLED, orthonormalize_after};
use crate::sources::{Dense, Operator, Side};

/// The vectors in a test of orthonormality.
const PROBES: usize = 16;
/// How many of the test vectors each measure a leading row's overlaps, which are the largest.
const LEADING: usize = 4;
/// With up to this many rows, measuring every overlap is no costlier than the test.
const FEW_ROWS: usize = 6 * PROBES;
/// A value under this fraction of the largest is scaled as if it were that, so that nothing overflows.
const LEAST_FRACTION: f64 = 1e-20;

/// Whether float32 rows are orthonormal to within half of the guarantee. Each row of `V·Vᵀ − I` is at
/// least as long as its largest entry, and its products with random vectors tell its length. The
/// chance that they halve both lengths that an overlap is part of is 2e-5.
fn seem_orthonormal(cx: &Ctx, rows: MatrixView) -> Result<bool> {
    /// Half of the guaranteed overlap.
    const ALLOWED: f64 = 1e-5 / 2.0;
    let mut random = Random::new(0);
    let probes = Array2::from_shape_fn((PROBES, rows.rows()), |(i, j)| match i.min(j) < LEADING {
        true => f64::from(i == j),
        false => f64::from(random.normal() as f32),
    });
    let standardizer = Standardizer::identity(rows.columns());
    let matrix = Dense::from(rows).standardized(&standardizer, Side::Rows);
    let errors = matrix.normal(cx, Precision::Single, probes.view())? - probes;
    let short = |error: ArrayView1<f64>| error.dot(&error) <= ALLOWED.powi(2) * error.len() as f64;
    Ok(errors.slice(s![..LEADING, ..]).iter().all(|error| error.abs() <= ALLOWED)
        && errors.slice(s![LEADING.., LEADING..]).columns().into_iter().all(short))
}

impl Problem<'_> {
    pub fn back_project(&self, solution: &Solution) -> Result<Floats> {
        let mut vectors = self.cx.copy(solution.pairs.vectors.view())?;
        let values = &solution.pairs.values[..vectors.nrows()];
        let (cx, compute) = (&self.cx.silent(), self.shape.cheapest());
        // For an eigenvalue below `noise`, float32 products give only rounding error. A row of zeros
        // becomes a random direction, which is quicker to make orthogonal to the others.
        let noise =
            compute.pick(LEAST_FRACTION, 0.0) * solution.pairs.values.first().unwrap_or(&0.0);
        self.cx.each_row(vectors.view_mut(), &|i, row| {
            let root = values[i].max(LEAST_FRACTION * values[0]).sqrt();
            let factor = if values[i] > noise { root.recip() } else { 0.0 };
            row.iter_mut().for_each(|entry| *entry *= factor);
        })?;
        let mut long = self.matrix()?.back_project(self.cx, compute, vectors.view())?;
        let above = |fraction: f64| values.partition_point(|&value| value > fraction * values[0]);
        let orthonormal = match (&long, compute, solution.compute) {
            // Two vectors overlap by about `eps·λ[0]` over the product of their singular values.
            (_, Precision::Double, Precision::Double) => above(SETTLED),
            (Floats::Single(rows), ..) if values.len() > FEW_ROWS => {
                let rank = above(null_ratio(Precision::Single));
                if rank > LEADING && seem_orthonormal(cx, rows.slice(s![..rank, ..]).into())? {
                    rank
                } else {
                    0
                }
            }
            _ => 0,
        };
        with_floats!(&mut long, rows => orthonormalize_after(cx, rows.view_mut(), orthonormal))?;
        Ok(long)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::testing::*;
    use crate::spectrum::testing::*;
    use crate::spectrum::{Count, Request, SolverKind};

    #[test]
    fn the_probes_notice_one_overlap_anywhere() {
        let orthonormal = orthonormal_rows(30, 50);
        let passes = |rows: &Array2<f64>| {
            seem_orthonormal(&Ctx::default(), rows.mapv(|x| x as f32).view().into()).unwrap()
        };
        assert!(passes(&orthonormal));
        for (i, j) in [(0, 1), (2, 25), (17, 29)] {
            let mut spoiled = orthonormal.clone();
            spoiled.row_mut(j).scaled_add(1.2e-5, &orthonormal.row(i));
            assert!(!passes(&spoiled), "rows {i} and {j}");
        }
    }

    #[test]
    fn axes_of_tiny_and_null_values_come_out_orthonormal() {
        let exact = geometric(7, 0.01);
        let table = with_singular_values((10, 40), &exact);
        let found = fit(&table, Request::centred(Count::All)).0;
        assert_eq!(found.solver, SolverKind::Gram);
        assert_spectrum(&table, &exact, &found, 10);
    }

    #[test]
    fn many_float32_axes_meet_the_guarantee_whether_or_not_they_pass_the_probes() {
        for ratio in [0.995, 0.92] {
            let exact = geometric(FEW_ROWS + 3, ratio);
            let table = with_singular_values((FEW_ROWS + 4, 2001), &exact).mapv(|x| x as f32);
            let found = fit(&table, Request::centred(Count::All)).0;
            assert_eq!(found.solver, SolverKind::Gram);
            let squares: Vec<_> =
                found.values.iter().map(|x| x / found.data.unit.powi(2)).collect();
            assert_guarantee(&table, &exact, &squares, &found.axes.into_array().unwrap());
        }
    }
}
