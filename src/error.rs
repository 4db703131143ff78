//! The crate's one error type.

use std::fmt;

/// Why a computation was refused or stopped.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Error {
    /// An entry is NaN or infinite.
    #[non_exhaustive]
    NonFinite {
        /// The entry's row, counted from 0.
        row: usize,
        /// The entry's column, counted from 0.
        column: usize,
        /// What the entry holds.
        value: f64,
    },
    /// An entry holds the number that marks a missing value, where missing values are refused.
    #[non_exhaustive]
    Marked {
        /// The entry's row, counted from 0.
        row: usize,
        /// The entry's column, counted from 0.
        column: usize,
        /// What the entry holds.
        value: f64,
    },
    /// An entry is outside [0, 2], where the columns are scaled as genotypes.
    #[non_exhaustive]
    NotGenotype {
        /// The entry's row, counted from 0.
        row: usize,
        /// The entry's column, counted from 0.
        column: usize,
        /// What the entry holds.
        value: f64,
    },
    /// A count or a distance is negative.
    #[non_exhaustive]
    Negative {
        /// The entry's row, counted from 0.
        row: usize,
        /// The entry's column, counted from 0.
        column: usize,
        /// What the entry holds.
        value: f64,
    },
    /// A row of a table of counts is all zeros.
    #[non_exhaustive]
    EmptyRow {
        /// The row, counted from 0.
        row: usize,
    },
    /// A categorical column has another value in nearly every row, or more than 65,535 values.
    #[non_exhaustive]
    Identifier {
        /// The column, counted from 0.
        column: usize,
        /// The number of distinct values that were found.
        categories: usize,
        /// The number of rows that they were found in.
        rows: usize,
    },
    /// A shape or parameter is out of range; the text names it.
    Invalid(String),
    /// Every entry of a column is missing.
    #[non_exhaustive]
    EmptyColumn {
        /// The column, counted from 0.
        column: usize,
    },
    /// A column does not vary, where it must.
    #[non_exhaustive]
    ConstantColumn {
        /// The column, counted from 0.
        column: usize,
    },
    /// The covariance has no inverse.
    #[non_exhaustive]
    Singular {
        /// The columns that are constant or linearly dependent.
        columns: Vec<usize>,
    },
    /// A column has too many distinct values to be ordinal.
    #[non_exhaustive]
    NotOrdinal {
        /// The column, counted from 0.
        column: usize,
        /// The most distinct values that it may have.
        most: usize,
    },
    /// Two columns do not both vary in the rows where both are observed.
    #[non_exhaustive]
    NoOverlap {
        /// The two columns.
        columns: Vec<usize>,
    },
    /// Most rows lie on a hyperplane, so their robust covariance has no inverse.
    #[non_exhaustive]
    Hyperplane {
        /// The columns that are constant or linearly dependent in those rows.
        columns: Vec<usize>,
    },
    /// A method reads an attribute that the model does not have.
    #[non_exhaustive]
    Unset {
        /// The attribute's name.
        attribute: &'static str,
    },
    /// A result is too large for the type that it is returned in.
    Overflow,
    /// The work does not fit in memory.
    #[non_exhaustive]
    Memory {
        /// The size needed, or 0 if that is not known.
        bytes: u64,
        /// What to do instead.
        advice: &'static str,
    },
    /// One data set in a batch failed.
    #[non_exhaustive]
    Member {
        /// The data set's position in the batch.
        index: usize,
        /// The error of that data set's fit.
        cause: Box<Error>,
    },
    /// An iteration ran out of steps before it met its tolerance.
    NotConverged,
    /// The caller stopped the work.
    Interrupted,
}

/// The result of a fallible computation.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::Invalid(format!($($message)*)));
        }
    };
}
pub(crate) use require;

impl Error {
    /// The same error for a block of rows that starts at row `first` of its table.
    pub(crate) fn in_block(self, first: usize) -> Self {
        self.moved(|row| first + row)
    }

    /// The same error, with any entry's row at `place(row)`.
    pub(crate) fn moved(mut self, place: impl Fn(usize) -> usize) -> Self {
        if let Self::NonFinite { row, .. }
        | Self::Marked { row, .. }
        | Self::Negative { row, .. }
        | Self::EmptyRow { row }
        | Self::NotGenotype { row, .. } = &mut self
        {
            *row = place(*row);
        }
        self
    }

    /// The error's kind, as Python knows it, and the row and the columns that Python adds labels to.
    #[cfg(feature = "python")]
    pub(crate) fn kind_and_place(self) -> (&'static str, Option<usize>, Vec<usize>) {
        match self {
            Self::NonFinite { row, column, value } => {
                (if value.is_nan() { "NaN" } else { "infinity" }, Some(row), vec![column])
            }
            Self::Marked { row, column, .. } => ("marked", Some(row), vec![column]),
            Self::NotGenotype { row, column, .. } => ("genotype", Some(row), vec![column]),
            Self::Negative { row, column, .. } => ("negative", Some(row), vec![column]),
            Self::EmptyRow { row } => ("empty row", Some(row), Vec::new()),
            Self::Identifier { column, .. } => ("identifier", None, vec![column]),
            Self::EmptyColumn { column }
            | Self::ConstantColumn { column }
            | Self::NotOrdinal { column, .. } => ("column", None, vec![column]),
            Self::NoOverlap { columns } => ("column", None, columns),
            Self::Hyperplane { columns } => ("hyperplane", None, columns),
            Self::Singular { columns } => ("singular", None, columns),
            Self::Overflow => ("overflow", None, Vec::new()),
            Self::Invalid(_)
            | Self::Member { .. }
            | Self::Memory { .. }
            | Self::Unset { .. }
            | Self::NotConverged
            | Self::Interrupted => ("invalid", None, Vec::new()),
        }
    }

    /// Whether the cause is a missing entry.
    pub(crate) fn is_missing(&self) -> bool {
        matches!(self, Self::NonFinite { value, .. } if value.is_nan())
            || matches!(self, Self::Marked { .. })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NonFinite { row, column, value } => {
                let what = if value.is_nan() { "NaN" } else { "infinity" };
                write!(f, "input contains {what} at row {row}, column {column}")
            }
            Self::Marked { row, column, value } => {
                write!(f, "input contains the missing value {value} at row {row}, column {column}")
            }
            Self::NotGenotype { row, column, value } => {
                write!(
                    f,
                    "input contains {value} at row {row}, column {column}; genotypes lie in [0, 2]"
                )
            }
            Self::Negative { row, column, value } => {
                write!(f, "input contains the negative value {value} at row {row}, column {column}")
            }
            Self::EmptyRow { row } => write!(f, "row {row} is empty: it has no counts"),
            Self::Identifier { column, categories, rows } => {
                write!(f, "column {column} has {categories} different values in {rows} rows")
            }
            Self::Invalid(message) => f.write_str(message),
            Self::EmptyColumn { column } => write!(f, "column {column} has no observed value"),
            Self::ConstantColumn { column } => {
                write!(f, "correlations are undefined, because column {column} is constant")
            }
            Self::Singular { columns } => write!(
                f,
                "the covariance is singular: columns {columns:?} are constant or linearly dependent"
            ),
            Self::NotOrdinal { column, most } => write!(
                f,
                "polychoric correlations are for ordinal answers, but there are over {most} distinct values in column {column}"
            ),
            Self::NoOverlap { columns } => write!(
                f,
                "a correlation is undefined, because the rows that observe both are too few, or do not vary, for columns {columns:?}"
            ),
            Self::Hyperplane { columns } => write!(
                f,
                "most rows lie on a hyperplane: in them, columns {columns:?} are constant or linearly dependent"
            ),
            Self::Unset { attribute } => {
                write!(f, "This method reads {attribute}, which is not set.")
            }
            Self::Overflow => {
                f.write_str("the result is too large for the data's dtype; rescale the data")
            }
            Self::Memory { bytes: 0, advice } => write!(f, "memory ran out; {advice}"),
            Self::Memory { bytes, advice } => {
                let size = (*bytes as f64 / f64::from(1 << 30) * 100.0).ceil() / 100.0;
                write!(f, "this needs {size:.2} GiB, more memory than is available; {advice}")
            }
            Self::Member { index, cause } => write!(f, "data set {index}: {cause}"),
            Self::NotConverged => f.write_str("the iteration did not converge"),
            Self::Interrupted => f.write_str("interrupted"),
        }
    }
}

impl std::error::Error for Error {}
