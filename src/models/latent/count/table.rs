//! The standardized table on which components are counted.

use ndarray::{Array1, Array2, Axis};

use super::duplicates::without_duplicates;
use crate::error::{Result, require};
use crate::memory::{collect, ensure, select, tabulate, zeroed, zeros};
use crate::models::latent::observed::Observed;
use crate::parallel::Ctx;
use crate::random::spread;
use crate::real::Precision;
use crate::solvers::triangular_factor_of;
use crate::sources::{Blocks, each_dense, refuse_non_finite};

/// A taller table is sampled down to about this many entries.
const MOST_ENTRIES: usize = 1 << 24;
/// With missing values each row needs a system of equations, so this many observed entries are kept.
const MOST_OBSERVED: usize = 1 << 19;
/// A sample keeps at least this many rows for each column.
const ROWS_PER_COLUMN: usize = 10;
/// A column's noise variance is estimated only from this many degrees of freedom or more.
pub const LEAST_FREEDOM: usize = 3;

pub struct CountedTable {
    /// Centred columns of unit variance, with zeros for missing values.
    pub values: Array2<f64>,
    /// 1 for an observed entry and 0 for a missing one, if any is missing.
    pub observed: Option<Array2<f64>>,
    /// The number of observed entries in each column.
    pub counts: Array1<f64>,
    /// Each column's standard deviation, over the largest of them.
    pub deviations: Array1<f64>,
    /// For tall, complete data: a square matrix with the same cross products as `values`.
    pub condensed: Option<Array2<f64>>,
}

/// Evenly spread positions among `rows`, which leave at least `most` of the `entries`.
fn sampled((rows, columns): (usize, usize), entries: usize, most: usize) -> Result<Vec<usize>> {
    let stride = (entries / most).min(rows / (ROWS_PER_COLUMN * columns)).max(1);
    let (mut positions, spread) = (zeroed(rows / stride)?, spread(rows, rows / stride));
    positions.iter_mut().zip(spread).for_each(|(position, row)| *position = row);
    Ok(positions)
}

/// Reads all rows once, and keeps a sample of them that is small enough to work on.
fn read(cx: &Ctx, source: &dyn Blocks) -> Result<Array2<f64>> {
    let (rows, columns) = source.shape();
    require!(rows > 1, "found {rows} sample(s) (n_samples = {rows}), and 2 are needed");
    require!(columns > 0, "the data has {rows} rows and 0 columns");
    let positions = sampled((rows, columns), rows.saturating_mul(columns), MOST_ENTRIES)?;
    let advice = "counting components works on dense copies, so give it fewer rows or columns";
    ensure(40.0 * positions.len() as f64 * columns as f64, advice)?;
    let (mut sample, mut next) = (zeros::<f64>(positions.len(), columns)?, 0);
    each_dense(cx, source, |first, entries| {
        refuse_non_finite(cx, entries, f64::is_infinite)?;
        while let Some(row) = positions.get(next).filter(|&&row| row < first + entries.rows()) {
            entries.read_run(row - first, sample.row_mut(next).into_slice().expect("row-major"));
            next += 1;
        }
        Ok(())
    })?;
    let observed = sample.iter().filter(|value| !value.is_nan()).count();
    require!(observed > 0, "every entry of X is missing");
    if observed == sample.len() || observed < 2 * MOST_OBSERVED {
        return Ok(sample);
    }
    select(sample.view(), &sampled(sample.dim(), observed, MOST_OBSERVED)?)
}

/// Drops the columns that are constant up to rounding or nearly empty, and then the empty rows.
fn informative(sample: Array2<f64>, stored: Precision) -> Result<Array2<f64>> {
    let mut ranges = collect((0..sample.ncols()).map(|_| (f64::NAN, f64::NAN, 0)))?;
    for row in sample.outer_iter() {
        for ((low, high, count), &value) in ranges.iter_mut().zip(row) {
            (*low, *high) = (low.min(value), high.max(value));
            *count += usize::from(!value.is_nan());
        }
    }
    let rounding = stored.storage_ratio(sample.nrows() as f64, sample.ncols()).sqrt();
    let varies = |&j: &usize| {
        let (low, high, count) = ranges[j];
        0.5 * high - 0.5 * low > rounding * low.abs().max(high.abs()) && count > LEAST_FREEDOM
    };
    let columns: Vec<_> = (0..sample.ncols()).filter(varies).collect();
    let mut rows = collect(0..sample.nrows())?;
    rows.retain(|&i| columns.iter().any(|&j| !sample[[i, j]].is_nan()));
    if (rows.len(), columns.len()) == sample.dim() {
        return Ok(sample);
    }
    tabulate((rows.len(), columns.len()), |(i, j)| sample[[rows[i], columns[j]]])
}

impl CountedTable {
    /// `None` if fewer than two columns vary, so that there is nothing for columns to have in common.
    pub fn of(cx: &Ctx, source: &dyn Blocks) -> Result<Option<Self>> {
        Self::standardized(cx, without_duplicates(cx, read(cx, source)?)?, source.precision())
    }

    /// Each complete row less `correlation` times the one before it. The rows keep their components,
    /// and noise with that autocorrelation becomes independent.
    pub fn prewhitened(&self, cx: &Ctx, correlation: f64) -> Result<Option<Self>> {
        let (values, (rows, columns)) = (&self.values, self.values.dim());
        let innovation = |(i, j): (usize, usize)| values[[i + 1, j]] - correlation * values[[i, j]];
        Self::standardized(cx, tabulate((rows - 1, columns), innovation)?, Precision::Double)
    }

    fn standardized(cx: &Ctx, sample: Array2<f64>, stored: Precision) -> Result<Option<Self>> {
        let mut values = informative(sample, stored)?;
        let (rows, columns) = values.dim();
        if columns < 2 {
            return Ok(None);
        }
        let Observed { standardizer, counts, density, .. } =
            Observed::new(cx, values.view().into(), true)?;
        let flags = || tabulate((rows, columns), |at| f64::from(!values[at].is_nan()));
        let observed = (density < 1.0).then(flags).transpose()?;
        for row in values.axis_iter_mut(Axis(0)) {
            let row = row.into_slice().expect("row-major");
            standardizer.apply_to_row(row);
            row.iter_mut().for_each(|value| *value = if value.is_nan() { 0.0 } else { *value });
        }
        let condense = || triangular_factor_of(cx, values.view().into());
        let condensed = (observed.is_none() && rows > 2 * columns).then(condense).transpose()?;
        let factors = Array1::from(standardizer.inverse_scale) * Array1::from(standardizer.unit);
        let deviations = factors.fold(f64::INFINITY, |least, &factor| least.min(factor)) / factors;
        Ok(Some(Self { values, observed, counts: counts.into(), deviations, condensed }))
    }
}
