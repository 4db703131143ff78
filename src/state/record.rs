//! Named values outside the core, and the reader and the writer that exchange fields with them.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use ndarray::{Array2, Array3};

use super::{Field, Purpose, Slot, slot};
use crate::error::{Error, Result};
use crate::kernels::{Floats, MatrixView};
use crate::parallel::Ctx;
use crate::real::Precision;

/// The name of an attribute.
pub struct Name {
    pub text: &'static str,
    /// The same name in the form that the record's owner looks up fastest.
    pub cached: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Name {
    pub const fn new(text: &'static str) -> Self {
        Self { text, cached: OnceLock::new() }
    }
}

/// An array of up to three dimensions, as a stack of matrices. A vector is one row.
pub trait Layers: Sync {
    fn dimensions(&self) -> usize;
    fn layers(&self) -> usize;
    fn layer(&self, index: usize) -> MatrixView<'_>;
    /// The array as its record holds it, for [`Value::Lent`].
    fn owner(&self) -> Box<dyn Any + Send>;
}

type Call = dyn Fn(&Ctx, Vec<Value>) -> Result<Vec<Array2<f64>>> + Send + Sync;

/// A function of the caller's, which returns some matrices.
#[derive(Clone)]
pub struct Function(pub Arc<Call>);

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Function")
    }
}

/// A value that a record lends.
#[derive(Clone)]
pub enum Item<'a> {
    Flag(bool),
    Integer(i128),
    Number(f64),
    Text(&'a str),
    Array(&'a dyn Layers),
    /// A tuple of arrays.
    List(Vec<Item<'a>>),
    Function(Function),
}

/// The attributes of an estimator, or options by name.
pub trait Record {
    /// `None` for a value that is absent or null. With `assigned`, a computed attribute is absent.
    fn get(&self, name: &'static Name, assigned: bool) -> Result<Option<Item<'_>>>;
}

/// Reads fields from a record, and checks that their shapes agree.
pub struct Reader<'a> {
    record: &'a dyn Record,
    pub purpose: Purpose,
    /// Each dimension's name, its length, and the attribute that fixed it.
    lengths: Vec<(&'static str, usize, &'static str)>,
    precision: Option<Precision>,
    /// An item that was fetched to see if it is there, and is about to be read.
    peeked: Option<(&'static str, Item<'a>)>,
}

impl<'a> Reader<'a> {
    /// The model, or the options, that a record holds.
    pub fn read<T: Field<'a>>(record: &'a dyn Record, purpose: Purpose) -> Result<T> {
        let lengths = Vec::with_capacity(4);
        T::read(&Slot::NONE, &mut Self { record, purpose, lengths, precision: None, peeked: None })
    }

    pub fn get(&mut self, slot: &Slot) -> Result<Option<Item<'a>>> {
        match self.peeked.take() {
            Some((name, item)) if name == slot.name() => Ok(Some(item)),
            _ => self.record.get(&slot.names[0], slot.is_assigned),
        }
    }

    pub fn has(&mut self, slot: &Slot) -> Result<bool> {
        self.peeked = self.get(slot)?.map(|item| (slot.name(), item));
        Ok(self.peeked.is_some())
    }

    pub fn require(&mut self, slot: &Slot) -> Result<Item<'a>> {
        self.get(slot)?.ok_or(Error::Unset { attribute: slot.name() })
    }

    /// A field, or its default where it is optional and absent.
    pub fn field<T: Field<'a> + Default>(&mut self, slot: &Slot) -> Result<T> {
        if slot.is_optional && !self.has(slot)? { Ok(T::default()) } else { T::read(slot, self) }
    }

    /// Replaces the default of an option that is given, and is not null.
    pub fn option<T: Field<'a>>(&mut self, slot: &Slot, option: &mut T) -> Result<()> {
        if self.has(slot)? {
            *option = T::read(slot, self)?;
        }
        Ok(())
    }

    /// The private twin at position `at` of a slot, if the model has it.
    pub fn twin<T: Field<'a>>(&mut self, slot: &Slot, at: usize) -> Result<Option<T>> {
        Option::read(&slot.twin(at), self)
    }

    /// The precision of the fit, which its public attributes were rounded to.
    pub fn precision(&mut self) -> Result<Precision> {
        if let Some(known) = self.precision {
            return Ok(known);
        }
        let single = self.field(slot!(_single; ; optional))?;
        Ok(*self.precision.insert(if single { Precision::Single } else { Precision::Double }))
    }

    /// An array of so many dimensions, whose lengths agree with those of the fields before it.
    pub fn array(&mut self, slot: &Slot, dimensions: usize) -> Result<&'a dyn Layers> {
        let found = match self.require(slot)? {
            Item::Array(array) if array.dimensions() == dimensions => {
                let first = array.layer(0);
                let shape = [array.layers(), first.rows(), first.columns()];
                let words =
                    [["", "", "values"], ["", "rows", "columns"], ["matrices", "rows", "columns"]];
                let stored = shape.iter().zip(words[dimensions - 1]).skip(3 - dimensions);
                for (dimension, (&length, word)) in slot.dimensions.iter().zip(stored) {
                    self.agree(slot, dimension, length, word)?;
                }
                return Ok(array);
            }
            Item::Array(array) => array.dimensions(),
            _ => 0,
        };
        Err(slot.refuse(format!("must have {dimensions} dimension(s), but has {found}")))
    }

    /// The length of a dimension, if a field has fixed it.
    pub fn length(&self, dimension: &str) -> Option<usize> {
        self.lengths.iter().find(|known| known.0 == dimension).map(|known| known.1)
    }

    fn agree(&mut self, slot: &Slot, name: &'static str, length: usize, word: &str) -> Result<()> {
        match self.lengths.iter().find(|known| known.0 == name) {
            None => self.lengths.push((name, length, slot.name())),
            Some(&(_, wanted, owner)) if wanted != length => {
                return Err(
                    slot.refuse(format!("has {length} {word}, but {owner} calls for {wanted}"))
                );
            }
            Some(_) => {}
        }
        Ok(())
    }
}

/// A value on its way to a record.
pub enum Value {
    Null,
    Flag(bool),
    Count(u64),
    Number(f64),
    Text(String),
    Flags(Vec<bool>),
    Indices(Vec<usize>),
    Vector(Vec<f64>),
    Matrix(Floats),
    Stack(Array3<f64>),
    /// The entries of a row-major matrix, as an array of this shape.
    Shaped(Floats, Vec<usize>),
    /// An array of the record's own, which is handed back without a copy.
    Lent(Box<dyn Any + Send>),
    List(Vec<Value>),
}

/// One attribute that a model wrote.
pub struct Written {
    pub name: &'static Name,
    pub value: Value,
    /// Whether the value is to be rounded to the precision of the fit.
    pub rounded: bool,
}

/// Collects a model's attributes and notes.
#[derive(Default)]
pub struct Writer {
    pub attributes: Vec<Written>,
    pub notes: Vec<Written>,
    pub precision: Precision,
    /// The length of the dimension `features`, once a field has shown it.
    pub features: Option<usize>,
}

impl Writer {
    pub fn write<'a>(model: impl Field<'a>) -> Result<Self> {
        // Growing the list step by step would show in the time of a small fit.
        let mut writer = Self { attributes: Vec::with_capacity(32), ..Self::default() };
        model.write(&Slot::NONE, &mut writer)?;
        Ok(writer)
    }

    pub fn field<'a>(&mut self, slot: &Slot, value: impl Field<'a>) -> Result<()> {
        if slot.is_parameter { Ok(()) } else { value.write(slot, self) }
    }

    pub fn note<'a>(&mut self, slot: &Slot, value: impl Field<'a>) -> Result<()> {
        let first = self.attributes.len();
        value.write(slot, self)?;
        self.notes.extend(self.attributes.drain(first..));
        Ok(())
    }

    #[inline]
    pub fn put(&mut self, slot: &Slot, value: Value) -> Result<()> {
        let shape = match &value {
            _ if self.features.is_some() => [0; 3],
            Value::Vector(values) => [values.len(), 0, 0],
            Value::Matrix(matrix) => [matrix.entries().rows(), matrix.entries().columns(), 0],
            Value::Stack(stack) => stack.dim().into(),
            _ => [0; 3],
        };
        let features = slot.dimensions.iter().position(|&name| name == "features");
        self.features = self.features.or(features.map(|at| shape[at]).filter(|&count| count > 0));
        let rounded = slot.name().ends_with('_') && !slot.is_exact;
        self.attributes.push(Written { name: &slot.names[0], value, rounded });
        Ok(())
    }
}
