//! The declaration of a model's fields, from which come its writer, its reader and its schema.
//!
//! A fitted model lives outside the core as named attributes, which a user may edit. [`model!`]
//! declares each field once, with its attribute, its shape, the values that it may hold, and the
//! methods that read it:
//!
//! ```text
//! model! {
//!     /// A fitted model.
//!     pub struct Example<'a> {
//!         /// A field is read only for the purposes after `=>`.
//!         axes: Matrix<'a> = components_ [components, features] => Transform | Inverse;
//!         /// Further names are private twins, which keep what rounding took from the attribute.
//!         mean: Mean = mean_ + _mean + _mean_low [features] => Transform | Inverse;
//!         /// The rules after the shape are methods of `Slot`. A condition sees the fields above it.
//!         whiten: bool = whiten.parameter => Transform;
//!         spreads: Vec<f64> = spreads_ [components].positive => Spectrum => Transform if |m| m.whiten;
//!         /// A field without an attribute exists only in the result of a fit.
//!         converged: bool;
//!     }
//!     derived { n_components_: usize = |m| m.axes.rows(); }
//!     notes { converged: bool = |m| m.converged; }
//! }
//! ```
//!
//! The first field that is read with a dimension fixes its length, and later fields must agree.
//! `derived` attributes are written and never read. `notes` go to the caller of a fit, which turns
//! them into warnings. A field whose type is another model takes in all of that model's attributes,
//! and is written `pca: Pca<'a> = => Any;`.
//!
//! [`options!`] declares the options of a fit, and [`choices!`] an option that is one of some names.

pub mod as_fitted;
mod declare;
mod fields;
mod matrix;
mod record;
mod slot;

pub(crate) use declare::{choices, model, options, slot};
pub use fields::{Mean, Scale, StandardDeviation, StandardDeviations};
pub use matrix::Matrix;
pub use record::{Function, Item, Layers, Name, Reader, Record, Value, Writer, Written};
pub use slot::{Attribute, Field, Purpose, Slot};
