//! A covariance matrix that a user holds, which rounding or pairwise deletion may have made indefinite.

use ndarray::{Array1, Array2, Axis};

use super::eigen::{ASYMMETRY, read_symmetric};
use crate::error::{Result, require};
use crate::kernels::{MatrixView, product};
use crate::memory::{copy, tabulate};
use crate::parallel::Ctx;
use crate::real::largest;
use crate::solvers::eigh;
use crate::spectrum::{INDEFINITE, check_negative_part};

/// Neither rounding nor pairwise deletion explains a correlation beyond this.
const WILDEST_CORRELATION: f64 = 1.5;

pub(crate) struct GivenCovariance {
    /// The covariance times `unit`, a power of two that brings its largest entry near 1.
    pub matrix: Array2<f64>,
    pub unit: f64,
    /// Whether its correlations have a negative eigenvalue beyond the rounding of its type.
    pub indefinite: bool,
    /// How far printing it with few digits can have moved an eigenvalue of its correlations.
    pub printing_error: f64,
}

impl GivenCovariance {
    /// Reads a matrix that is symmetric in each column's own units, but for the rounding of its largest
    /// entry.
    pub fn read(cx: &Ctx, entries: MatrixView) -> Result<Self> {
        let ((matrix, unit), precision) = (read_symmetric(cx, entries)?, entries.precision());
        let matrix = matrix.to_full::<f64>(cx, 1.0)?;
        for (j, line) in matrix.outer_iter().enumerate() {
            require!(
                line[j] > 0.0 || line.iter().all(|&entry| entry == 0.0),
                "the covariance is indefinite: column {j} has the variance {}",
                line[j] / unit
            );
        }
        let rounding = (2.0 * precision.epsilon() * largest(matrix.diag())).max(f64::MIN_POSITIVE);
        let roots = (&matrix.diag() + rounding).sqrt();
        for ((i, j), entry) in matrix.indexed_iter().filter(|((i, j), _)| i < j) {
            require!(
                0.5 * (entry - entries.get(i, j) * unit).abs()
                    <= ASYMMETRY.at(precision) * roots[i] * roots[j] + rounding,
                "the matrix is not symmetric: it has {} at row {i}, column {j}, and {} across the diagonal",
                entries.get(i, j),
                entries.get(j, i)
            );
            let correlation = entry / roots[i] / roots[j];
            require!(
                correlation.abs() <= WILDEST_CORRELATION,
                "the covariance is indefinite: columns {i} and {j} have the correlation \
                 {correlation:.3}. Check those entries"
            );
        }
        let values = eigh(cx, correlations(&matrix, &roots)?, &|_| 0)?.values;
        let indefinite = values[values.len() - 1] < -INDEFINITE.at(precision) * values[0];
        // Independent errors, uniform within a step, move an eigenvalue by about twice a row's length.
        let printing_error = printed_steps(entries).map_or(0.0, |step| {
            let own = |i: usize, j: usize| match matrix[[i, i]] * matrix[[j, j]] {
                0.0 => 0.0,
                _ => step(entries.get(i, j)) * unit / roots[i] / roots[j],
            };
            let length = |i| (0..roots.len()).fold(0.0, |length, j| own(i, j).hypot(length));
            (0..roots.len()).map(length).fold(0.0, f64::max) / 3f64.sqrt()
        });
        Ok(Self { matrix, unit, indefinite, printing_error })
    }

    /// The matrix and its unit, for a model of `kept` factors that does not depend on the columns' units.
    /// Indefinite correlations are replaced by their positive part, and the variances stay.
    pub fn positive(self, cx: &Ctx, kept: usize) -> Result<(Array2<f64>, f64)> {
        if !self.indefinite {
            return Ok((self.matrix, self.unit));
        }
        let roots = self.matrix.diag().sqrt();
        let pairs = eigh(cx, correlations(&self.matrix, &roots)?, &|all| all.len())?;
        check_negative_part(&pairs.values, kept)?;
        let lengths = Array1::from(pairs.values).mapv(|value| value.max(0.0).sqrt());
        let mut factor = copy(pairs.vectors.view())? * lengths.insert_axis(Axis(1));
        factor *= &(roots / factor.map_axis(Axis(0), |column| column.dot(&column).sqrt()));
        Ok((product(cx, factor.t(), factor.view())?, self.unit))
    }
}

/// The place value of an entry's last digit, if the matrix was printed to a few decimals or a few
/// significant digits.
fn printed_steps(entries: MatrixView) -> Option<impl Fn(f64) -> f64> {
    let (precision, mut digits, mut finest) = (entries.precision(), 0, i32::MAX);
    let lower = (0..entries.rows()).flat_map(|i| (0..=i).map(move |j| entries.get(i, j).abs()));
    for entry in lower.filter(|&entry| entry != 0.0) {
        let text = precision.pick(format!("{:e}", entry as f32), format!("{entry:e}"));
        let (mantissa, exponent) = text.split_once('e')?;
        let own = mantissa.replace('.', "").len() as i32;
        (digits, finest) = (digits.max(own), finest.min(exponent.parse::<i32>().ok()? + 1 - own));
        if digits > precision.pick(6, 14) {
            return None;
        }
    }
    Some(move |entry: f64| {
        10f64.powf((entry.abs().log10().floor() + f64::from(1 - digits)).max(finest.into()))
    })
}

fn correlations(matrix: &Array2<f64>, roots: &Array1<f64>) -> Result<Array2<f64>> {
    tabulate(matrix.dim(), |(i, j)| match matrix[[i, j]] {
        _ if i == j => 1.0,
        0.0 => 0.0,
        entry => entry / roots[i] / roots[j],
    })
}
