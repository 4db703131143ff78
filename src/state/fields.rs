//! The types that a field or an option can have, apart from matrices.

use std::borrow::Cow;
use std::ops::Deref;

use ndarray::{Array1, Array2, Array3};

use super::{Attribute, Field, Function, Item, Reader, Slot, Value, Writer, as_fitted};
use crate::error::Result;
use crate::kernels::{Kind, MatrixView, vectorized};
use crate::memory::{collect, tabulate, zeroed};
use crate::parallel::steps;
use crate::real::Precision;

/// Implements [`Field`] by a kind, an expression that reads the type, and one that stores it.
macro_rules! plain_fields {
    ($($Type:ty, $kind:literal: |$slot:ident, $from:ident| $read:expr, |$own:ident| $value:expr;)*) => {$(
        impl Field<'_> for $Type {
            const KIND: &'static str = $kind;

            fn read($slot: &Slot, $from: &mut Reader) -> Result<Self> {
                $read
            }

            fn write(self, slot: &Slot, to: &mut Writer) -> Result<()> {
                let $own = self;
                to.put(slot, $value)
            }
        }
    )*};
}

plain_fields! {
    bool, "flag": |slot, from| Ok(number(slot, from)? != 0.0), |flag| Value::Flag(flag);
    usize, "count": |slot, from| count(slot, from), |count| Value::Count(count as u64);
    u64, "count": |slot, from| count(slot, from), |count| Value::Count(count);
    f64, "number":
        |slot, from| number(slot, from).and_then(|value| slot.check(&[value]).map(|()| value)),
        |value| Value::Number(value);
    String, "text": |slot, from| text(slot, from), |text| Value::Text(text);
    Vec<f64>, "vector": |slot, from| vector(slot, from), |values| Value::Vector(values);
    Array1<f64>, "vector":
        |slot, from| vector(slot, from).map(Array1::from), |values| Value::Vector(values.to_vec());
    Vec<bool>, "flags":
        |slot, from| collect(vector(slot, from)?.into_iter().map(|flag| flag != 0.0)),
        |flags| Value::Flags(flags);
    Vec<usize>, "indices":
        |slot, from| collect(vector(&slot.non_negative(), from)?.into_iter().map(|at| at as usize)),
        |indices| Value::Indices(indices);
    Array3<f64>, "stack": |slot, from| stack(slot, from), |stack| Value::Stack(stack);
    Vec<Array2<f64>>, "matrices":
        |slot, from| matrices(slot, from),
        |all| Value::List(all.into_iter().map(|matrix| Value::Matrix(matrix.into())).collect());
}

fn number(slot: &Slot, from: &mut Reader) -> Result<f64> {
    match from.require(slot)? {
        Item::Flag(flag) => Ok(flag.into()),
        Item::Integer(value) => Ok(value as f64),
        Item::Number(value) => Ok(value),
        _ => Err(slot.refuse("must be a number")),
    }
}

fn count<T: TryFrom<i128>>(slot: &Slot, from: &mut Reader) -> Result<T> {
    let value = match from.require(slot)? {
        Item::Integer(value) => T::try_from(value).ok(),
        Item::Flag(flag) => T::try_from(flag.into()).ok(),
        _ => None,
    };
    value.ok_or_else(|| slot.refuse("must be an integer of at least 0"))
}

fn text(slot: &Slot, from: &mut Reader) -> Result<String> {
    match from.require(slot)? {
        Item::Text(text) => Ok(text.into()),
        _ => Err(slot.refuse("must be a string")),
    }
}

fn vector(slot: &Slot, from: &mut Reader) -> Result<Vec<f64>> {
    let values = from.array(slot, 1)?.layer(0).row_copy(0)?;
    slot.check(&values)?;
    Ok(values)
}

/// The values of the twin at position `at`, in place where they are float64. An absent twin has none.
fn twin_values<'a>(slot: &Slot, at: usize, from: &mut Reader<'a>) -> Result<Cow<'a, [f64]>> {
    if !from.has(&slot.twin(at))? {
        return Ok(Cow::default());
    }
    let row = from.array(&slot.twin(at), 1)?.layer(0);
    let run = if row.kind() == Kind::F64 { row.run(0) } else { None };
    run.map_or_else(|| row.row_copy(0).map(Cow::from), |run| Ok(run.into()))
}

fn stack(slot: &Slot, from: &mut Reader) -> Result<Array3<f64>> {
    let array = from.array(slot, 3)?;
    let (layers, rows, columns) = (array.layers(), array.layer(0).rows(), array.layer(0).columns());
    let all = tabulate((layers * rows, columns), |(i, j)| array.layer(i / rows).get(i % rows, j))?;
    slot.checked().check(all.as_slice().expect("row-major"))?;
    Ok(all.into_shape_with_order((layers, rows, columns)).expect("row-major"))
}

fn matrices(slot: &Slot, from: &mut Reader) -> Result<Vec<Array2<f64>>> {
    let refusal = || slot.refuse("must be a tuple of matrices");
    let Item::List(items) = from.require(slot)? else { return Err(refusal()) };
    let copy = |item| match item {
        Item::Array(array) if array.dimensions() == 2 => array.layer(0).to_array(),
        _ => Err(refusal()),
    };
    items.into_iter().map(copy).collect()
}

impl Field<'_> for Function {
    fn read(slot: &Slot, from: &mut Reader) -> Result<Self> {
        match from.require(slot)? {
            Item::Function(function) => Ok(function),
            _ => Err(slot.refuse("must be callable")),
        }
    }
}

/// A public attribute that is `None` is left out. A private one is stored as a null.
impl<'a, T: Field<'a>> Field<'a> for Option<T> {
    fn read(slot: &Slot, from: &mut Reader<'a>) -> Result<Self> {
        from.has(slot)?.then(|| T::read(slot, from)).transpose()
    }

    fn write(self, slot: &Slot, to: &mut Writer) -> Result<()> {
        match self {
            Some(value) => value.write(slot, to),
            None if slot.name().ends_with('_') => Ok(()),
            None => to.put(slot, Value::Null),
        }
    }

    fn describe(slot: &Slot, schema: &mut Vec<Attribute>) {
        T::describe(&slot.optional(), schema);
    }

    fn widen(&mut self) -> Result<()> {
        self.as_mut().map_or(Ok(()), T::widen)
    }
}

/// The precision of the fitted data, declared as `_single`. Public attributes are rounded to that
/// precision.
impl Field<'_> for Precision {
    const KIND: &'static str = "flag";

    fn read(_: &Slot, from: &mut Reader) -> Result<Self> {
        from.precision()
    }

    fn write(self, slot: &Slot, to: &mut Writer) -> Result<()> {
        to.precision = self;
        to.put(slot, Value::Flag(self == Self::Single))
    }
}

/// A mean as the sum of two float64 terms, declared as `mean_ + _mean + _mean_low`. A model without
/// the attribute has a mean of zeros.
pub type Mean = [Vec<f64>; 2];

impl Field<'_> for Mean {
    const KIND: &'static str = "vector";

    fn read(slot: &Slot, from: &mut Reader) -> Result<Self> {
        let length = slot.dimensions.first().and_then(|name| from.length(name));
        if let (false, Some(length)) = (from.has(slot)?, length) {
            return Ok([zeroed(length)?, zeroed(length)?]);
        }
        let public = vector(&slot.checked(), from)?;
        let (high, low) = (twin_values(slot, 1, from)?, twin_values(slot, 2, from)?);
        as_fitted::mean(public, [&high, &low], from.precision()?)
    }

    fn write(self, slot: &Slot, to: &mut Writer) -> Result<()> {
        let [high, low] = self;
        to.put(slot, Value::Vector(high.clone()))?;
        to.put(&slot.twin(1), Value::Vector(high))?;
        to.put(&slot.twin(2), Value::Vector(low))
    }

    /// The mean's low term is never NaN, even in a column whose mean is unknown.
    fn describe(slot: &Slot, schema: &mut Vec<Attribute>) {
        let low = Attribute { may_hold_nan: false, ..slot.column(2, Self::KIND) };
        schema.extend([slot.column(0, Self::KIND), slot.column(1, Self::KIND), low]);
    }
}

/// Each column's divisor, declared as `scale_` after a field with the dimension `features`. A model
/// that does not scale stores ones.
#[derive(Debug, Clone, Default)]
pub struct Scale(pub Option<Vec<f64>>);

impl Deref for Scale {
    type Target = Option<Vec<f64>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

fn is_ones(row: MatrixView) -> bool {
    let mut run = [0.0; 256];
    steps(0..row.columns(), run.len()).all(|part| {
        let run = &mut run[..part.len()];
        row.part(0..1, part).read_run(0, run);
        vectorized(
            #[inline(always)]
            || run.iter().fold(true, |all, &value| all & (value == 1.0)),
        )
    })
}

impl Field<'_> for Scale {
    const KIND: &'static str = "vector";

    fn read(slot: &Slot, from: &mut Reader) -> Result<Self> {
        let row = from.has(slot)?.then(|| from.array(slot, 1)).transpose()?.map(|all| all.layer(0));
        let divisors = row.filter(|&row| !is_ones(row)).map(|row| row.row_copy(0)).transpose()?;
        slot.positive().check(divisors.as_deref().unwrap_or(&[]))?;
        Ok(Self(divisors))
    }

    fn write(self, slot: &Slot, to: &mut Writer) -> Result<()> {
        let ones = || vec![1.0; to.features.expect("an earlier field has the features")];
        let divisors = self.0.unwrap_or_else(ones);
        to.put(slot, Value::Vector(divisors))
    }
}

/// A standard deviation whose public attribute is its square, declared as `variance_ + _twin`. The
/// twin stays in range where the square does not.
#[derive(Debug, Clone, Copy, Default)]
pub struct StandardDeviation(pub f64);

impl Field<'_> for StandardDeviation {
    const KIND: &'static str = "number";

    fn read(slot: &Slot, from: &mut Reader) -> Result<Self> {
        let (variance, twin) = (number(slot, from)?, from.twin(slot, 1)?);
        Ok(Self(roots(slot, vec![variance], twin.as_slice(), from.precision()?)?[0]))
    }

    fn write(self, slot: &Slot, to: &mut Writer) -> Result<()> {
        to.put(slot, Value::Number(self.0 * self.0))?;
        to.put(&slot.twin(1), Value::Number(self.0))
    }
}

/// A vector of standard deviations, each of which is stored like a [`StandardDeviation`].
#[derive(Debug, Clone, Default)]
pub struct StandardDeviations(pub Vec<f64>);

impl Field<'_> for StandardDeviations {
    const KIND: &'static str = "vector";

    fn read(slot: &Slot, from: &mut Reader) -> Result<Self> {
        let variances = from.array(slot, 1)?.layer(0).row_copy(0)?;
        let twins = twin_values(slot, 1, from)?;
        roots(slot, variances, &twins, from.precision()?).map(Self)
    }

    fn write(self, slot: &Slot, to: &mut Writer) -> Result<()> {
        to.put(slot, Value::Vector(self.0.iter().map(|root| root * root).collect()))?;
        to.put(&slot.twin(1), Value::Vector(self.0))
    }
}

/// The standard deviation for each variance: its twin if the variance is as fitted, and else its
/// square root.
fn roots(
    slot: &Slot,
    mut variances: Vec<f64>,
    twins: &[f64],
    fitted: Precision,
) -> Result<Vec<f64>> {
    for (at, value) in variances.iter_mut().enumerate() {
        let same = |i: usize| as_fitted::is_square_of(*value, twins[i], fitted);
        // A variance that is in range needs no search: its square root loses no digits.
        let place = match fitted.holds(*value) {
            true => (at < twins.len() && same(at)).then_some(at),
            false => as_fitted::place(at, twins.len(), same),
        };
        // A negative variance keeps its sign, so that the check below shows it.
        *value = place.map_or(value.abs().sqrt().copysign(*value), |i| twins[i]);
    }
    let rule = if slot.is_checked() { *slot } else { slot.non_negative() };
    rule.check(&variances)?;
    Ok(variances)
}
