//! Where a field is stored, what it may hold, and what a type must do to be a field.

use std::fmt::Display;

use super::{Name, Reader, Writer};
use crate::error::{Error, Result};
use crate::kernels::vectorized;

/// The kind of method that a model is read for. A method reads only the attributes that it needs, so
/// that a call on one row is quick, and so that an edit of one attribute spoils no other method.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    /// From rows to scores.
    Transform,
    /// From scores to rows.
    Inverse,
    /// Densities, distances, imputation and sampling.
    Density,
    /// The covariance and its inverse.
    Covariance,
    /// Hotelling's T², the squared prediction error, and their contributions.
    Monitor,
    /// The variance of each component, and the loadings.
    Spectrum,
    /// In a declaration: every purpose.
    Any,
    /// In a call: every stored field, whatever its declaration says.
    Whole,
}

impl Purpose {
    pub fn covers(self, asked: Self) -> bool {
        self == asked || self == Self::Any
    }
}

/// The values that an attribute may hold.
#[derive(Clone, Copy, PartialEq)]
enum Allowed {
    Unchecked,
    Finite,
    FiniteOrNan,
    NonNegative,
    Positive,
}

/// The attribute of a field, its private twins, its shape and its rules.
#[derive(Clone, Copy)]
pub struct Slot {
    pub names: &'static [Name],
    /// The name of each dimension's length, as the attribute is stored. It may be left empty.
    pub dimensions: &'static [&'static str],
    allowed: Allowed,
    pub is_exact: bool,
    pub is_transposed: bool,
    pub is_parameter: bool,
    pub is_optional: bool,
    pub is_assigned: bool,
}

/// One attribute in a model's schema.
pub struct Attribute {
    pub name: &'static str,
    /// A [`Field::KIND`].
    pub kind: &'static str,
    pub optional: bool,
    pub may_hold_nan: bool,
}

/// A type that can be stored as attributes. Options, which are only read, implement only `read`.
pub trait Field<'a>: Sized {
    /// What a model file must hold in the attribute: "flag", "count", "number", "text", "flags",
    /// "indices", "vector", "matrix", "stack" or "matrices".
    const KIND: &'static str = "";

    fn read(slot: &Slot, from: &mut Reader<'a>) -> Result<Self>;

    fn write(self, slot: &Slot, _to: &mut Writer) -> Result<()> {
        Err(slot.refuse("is an option, and cannot be stored"))
    }

    /// Adds the field's attributes to a schema. By default its twins are of its own kind.
    fn describe(slot: &Slot, schema: &mut Vec<Attribute>) {
        schema.extend((0..slot.names.len()).map(|at| slot.column(at, Self::KIND)));
    }

    /// Converts any float32 matrix to float64, in which the public API offers it.
    fn widen(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Defines rules, each of which sets one field of a slot.
macro_rules! rules {
    ($($(#[$doc:meta])* $rule:ident: $field:ident = $value:expr;)*) => {$(
        $(#[$doc])*
        pub const fn $rule(mut self) -> Self {
            self.$field = $value;
            self
        }
    )*};
}

impl Slot {
    /// The slot of a whole model, or of a set of options.
    pub const NONE: Self = Self::new(&[], &[]);

    pub const fn new(names: &'static [Name], dimensions: &'static [&'static str]) -> Self {
        Self {
            names,
            dimensions,
            allowed: Allowed::Unchecked,
            is_exact: false,
            is_transposed: false,
            is_parameter: false,
            is_optional: false,
            is_assigned: false,
        }
    }

    rules! {
        /// Every value is finite. A matrix without this rule is multiplied without a check of its
        /// entries.
        finite: allowed = Allowed::Finite;
        /// NaN is allowed, and stands for a column with no observed value or a fit that failed.
        or_nan: allowed = Allowed::FiniteOrNan;
        /// Every value is finite and at least 0.
        non_negative: allowed = Allowed::NonNegative;
        /// Every value is finite and above 0.
        positive: allowed = Allowed::Positive;
        /// A public attribute keeps the field's own precision, and is not rounded to that of the data.
        exact: is_exact = true;
        /// The attribute is the transpose of the field.
        transposed: is_transposed = true;
        /// The attribute is a parameter of the estimator, which a fit does not write.
        parameter: is_parameter = true;
        /// A model may lack the attribute. The field then has its default value.
        optional: is_optional = true;
        /// Only an attribute that was stored counts, and not one that the estimator would compute.
        assigned: is_assigned = true;
    }

    pub fn name(&self) -> &'static str {
        self.names[0].text
    }

    /// The slot of the twin at position `at`, which has no shape and no rules.
    pub fn twin(&self, at: usize) -> Self {
        Self::new(&self.names[at..=at], &[])
    }

    pub fn refuse(&self, problem: impl Display) -> Error {
        Error::Invalid(format!("{} {problem}.", self.name()))
    }

    pub fn is_checked(&self) -> bool {
        self.allowed != Allowed::Unchecked
    }

    /// This slot, with the rule `finite` unless it has another rule on its values.
    pub fn checked(&self) -> Self {
        if self.is_checked() { *self } else { self.finite() }
    }

    /// Refuses the first value that the slot does not allow.
    pub fn check(&self, values: &[f64]) -> Result<()> {
        let (least, nan, rule) = match self.allowed {
            Allowed::Unchecked => return Ok(()),
            Allowed::Finite => (f64::MIN, false, "finite"),
            Allowed::FiniteOrNan => (f64::MIN, true, "finite"),
            Allowed::NonNegative => (0.0, false, "finite and at least 0"),
            Allowed::Positive => (f64::from_bits(1), false, "finite and above 0"),
        };
        let allowed =
            |value: f64| ((value >= least) & (value <= f64::MAX)) | (nan & value.is_nan());
        if vectorized(
            #[inline(always)]
            || values.iter().fold(true, |all, &value| all & allowed(value)),
        ) {
            return Ok(());
        }
        let at = values.iter().position(|&value| !allowed(value)).expect("one value is refused");
        Err(self.refuse(format!("must be {rule}, but has {} at position {at}", values[at])))
    }

    pub fn column(&self, at: usize, kind: &'static str) -> Attribute {
        let may_hold_nan = self.allowed == Allowed::FiniteOrNan;
        Attribute { name: self.names[at].text, kind, optional: self.is_optional, may_hold_nan }
    }

    /// Adds the attributes of a field of type `T` to a schema.
    pub fn describe<'a, T: Field<'a>>(&self, schema: &mut Vec<Attribute>) {
        if !self.is_parameter {
            T::describe(self, schema);
        }
    }
}
