//! The options of a stream.

use crate::error::{Result, require};
use crate::memory::fits;
use crate::models::pca::{PcaOptions, Scaling};
use crate::spectrum::Count;
use crate::state::options;

/// Under this half-life, the newest row has over 99.9% of all weight.
const LEAST_HALFLIFE: f64 = 0.1;

options! {
    /// The options of an [`IncrementalPca`](crate::IncrementalPca).
    pub struct IncrementalOptions {
        /// How many components to keep. [`Count::Evidence`] is refused.
        pub count: Count = Count::All,
        /// Subtract the mean.
        pub center: bool = true,
        /// What to divide the columns by.
        pub scale: Scaling = Scaling::None,
        /// Divide scores by their standard deviations. Null components give zero.
        pub whiten: bool = false,
        /// Multiplies a row's weight by `0.5^(age / halflife)`, with its age in rows and 0 for the
        /// newest.
        pub halflife: Option<f64> = None,
        /// The most bytes that an exact stream may need, if as many are free.
        pub memory: f64 = f64::INFINITY,
    }
}

impl IncrementalOptions {
    pub(super) fn check(&self, columns: usize) -> Result<()> {
        require!(columns > 0, "the batch has no columns");
        require!(self.count != Count::Evidence, "a stream needs a count or a variance fraction");
        if let Count::Fixed(count) = self.count {
            require!(
                count <= columns,
                "n_components={count} invalid for n_features={columns}: there cannot be more \
                 components than columns."
            );
        }
        if let Count::Fraction(ratio) = self.count {
            require!(
                0.0 < ratio && ratio < 1.0,
                "a variance fraction must be in (0, 1), not {ratio}"
            );
        }
        let halflife = self.halflife.unwrap_or(f64::INFINITY);
        require!(
            halflife >= LEAST_HALFLIFE,
            "halflife must be at least {LEAST_HALFLIFE}, not {halflife}"
        );
        Ok(())
    }

    /// The options of the single fit that the stream equals.
    pub(super) fn of_pca(&self) -> PcaOptions {
        let Self { count, center, scale, whiten, .. } = self.clone();
        PcaOptions { count, center, scale, whiten, ..PcaOptions::default() }
    }

    /// The bytes for a factor, its copy while it is decomposed, and the eigensolver.
    pub(super) fn need(rows: usize, columns: usize) -> f64 {
        24.0 * rows as f64 * columns as f64 + 40.0 * (rows.min(columns) as f64).powi(2)
    }

    pub(super) fn has_room(&self, rows: usize, columns: usize) -> bool {
        Self::need(rows, columns) <= self.memory && fits(Self::need(rows, columns))
    }
}
