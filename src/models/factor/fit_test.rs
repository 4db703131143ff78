//! Likelihood ratio tests against the best of all Gaussians, with Bartlett's (1950) correction, and the
//! indices of fit that follow from them.

use crate::error::Result;
use crate::maps::chi_square::carried;
use crate::state::{Field, Reader, Slot, Writer};

/// How many more numbers a covariance has than a model with `count` factors.
pub fn freedom(columns: usize, count: usize) -> f64 {
    let (d, k) = (columns as f64, count as f64);
    ((d - k).powi(2) - d - k) / 2.0
}

/// A χ² test.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct ChiSquareTest {
    /// The test statistic.
    pub statistic: f64,
    /// The degrees of freedom.
    pub freedom: f64,
}

impl ChiSquareTest {
    /// The probability of so large a statistic, if the model holds.
    pub fn p_value(&self) -> f64 {
        // The upper tail of χ²(2) is `exp(−x/2)`.
        (-0.5 * carried(self.statistic, self.freedom as usize, 2)).exp()
    }
}

/// The size of a table, as its tests see it.
#[derive(Clone, Copy)]
pub struct Evidence {
    pub columns: usize,
    /// The effective number of rows.
    pub rows: f64,
    /// The rows that a typical pair of columns shares, and the pairs that share none.
    pub shared: (f64, usize),
}

impl Evidence {
    pub fn complete(rows: f64, columns: usize) -> Self {
        Self { columns, rows, shared: (rows, 0) }
    }

    /// The test of `count` factors, whose deviance per row exceeds the best Gaussian's by `discrepancy`.
    pub fn test(&self, count: usize, discrepancy: f64) -> ChiSquareTest {
        let lost = 1.0 + (2.0 * self.columns as f64 + 5.0) / 6.0 + 2.0 * count as f64 / 3.0;
        ChiSquareTest {
            statistic: self.rows * (1.0 - lost / self.shared.0) * discrepancy.max(0.0),
            freedom: freedom(self.columns, count) - self.shared.1 as f64,
        }
    }

    /// The test and the indices, from the discrepancies of `count` factors and of independent columns.
    pub fn fit_test(&self, count: usize, [discrepancy, independent]: [f64; 2]) -> Option<FitTest> {
        let test = self.test(count, discrepancy);
        // As in psych, the baseline has the correction of the model.
        let baseline = self.test(count, independent).statistic / self.test(0, 0.0).freedom;
        let ratio = test.statistic / test.freedom;
        (test.freedom > 0.0 && self.shared.0 > self.columns as f64).then(|| FitTest {
            test,
            // Misfit shows only in the rows that a pair of columns shares.
            rmsea: (ratio / self.shared.0 - (self.shared.0 - 1.0).recip()).max(0.0).sqrt(),
            tli: (baseline - ratio) / (baseline - 1.0),
        })
    }
}

/// How well factors reproduce the covariance.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct FitTest {
    /// The test that the factors suffice.
    pub test: ChiSquareTest,
    /// The root mean square error of approximation.
    pub rmsea: f64,
    /// The Tucker–Lewis index.
    pub tli: f64,
}

/// A test is stored as the vector of its four numbers.
impl Field<'_> for FitTest {
    const KIND: &'static str = "vector";

    fn read(slot: &Slot, from: &mut Reader) -> Result<Self> {
        let numbers = <[f64; 4]>::try_from(Vec::<f64>::read(slot, from)?);
        let [statistic, freedom, rmsea, tli] =
            numbers.map_err(|_| slot.refuse("must have 4 values"))?;
        Ok(Self { test: ChiSquareTest { statistic, freedom }, rmsea, tli })
    }

    fn write(self, slot: &Slot, to: &mut Writer) -> Result<()> {
        vec![self.test.statistic, self.test.freedom, self.rmsea, self.tli].write(slot, to)
    }
}
