//! From the vectors on the short side of a matrix to the orthonormal ones on its long side.

use ndarray::{Array2, s};

use super::routes::{Problem, Solution};
use super::rules::null_share;
use crate::data::{Dense, Frame, Matrix, Side};
use crate::error::Result;
use crate::linalg::{Cells, Floats, SETTLED, orthonormalize_after, with_floats};
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::Precision;

/// Random vectors in a test of orthonormality. The chance that they put a length at under a third
/// of its size is below 1e-5.
const PROBES: usize = 16;

/// Whether float32 rows are orthonormal to within a third of the promise. Each row of `V·Vᵀ − I` is
/// at least as long as its largest entry, and its products with random vectors tell its length.
fn seem_orthonormal(cx: &Ctx, rows: Cells) -> Result<bool> {
    let mut random = Random::new(0);
    let probes =
        Array2::from_shape_simple_fn((PROBES, rows.rows()), || f64::from(random.normal() as f32));
    let frame = Frame::identity(rows.columns());
    let images = Dense::from(rows).framed(&frame, Side::Rows).normal(
        cx,
        Precision::Single,
        probes.view(),
    )?;
    let errors = images - probes;
    Ok(errors
        .columns()
        .into_iter()
        .all(|error| (error.dot(&error) / PROBES as f64).sqrt() <= 1e-5 / 3.0))
}

impl Problem<'_> {
    pub fn lift(&self, solution: &Solution) -> Result<Floats> {
        let (mut vectors, values) = (solution.pairs.vectors.clone(), &solution.pairs.values);
        let values = &values[..vectors.nrows()];
        for (mut row, value) in vectors.outer_iter_mut().zip(values) {
            row *= if *value > 0.0 { value.max(1e-20 * values[0]).sqrt().recip() } else { 0.0 };
        }
        let (cx, compute) = (&self.cx.silent(), self.shape.cheapest());
        let mut lifted = self.matrix()?.lift(self.cx, compute, vectors.view())?;
        let above = |share: f64| values.partition_point(|&value| value > share * values[0]);
        let sound = match (&lifted, compute, solution.compute) {
            // Two of them overlap by about `eps·λ[0]` over the product of their singular values.
            (_, Precision::Double, Precision::Double) => above(SETTLED),
            // With few rows, measuring every overlap is no dearer than the test.
            (Floats::Single(rows), ..) if values.len() > 6 * PROBES => {
                let rank = above(null_share(Precision::Single));
                if rank > 0 && seem_orthonormal(cx, rows.slice(s![..rank, ..]).into())? {
                    rank
                } else {
                    0
                }
            }
            _ => 0,
        };
        with_floats!(&mut lifted, rows => orthonormalize_after(cx, rows.view_mut(), sound))?;
        Ok(lifted)
    }
}
