//! The public API: one module per method, with its options, its fit, and all that it does.
//!
//! A model is one struct, declared by [`model!`](crate::state::model). A fit owns its arrays, and a
//! model that is read from an estimator borrows them. The [`traits`] say what each model can do.

pub mod batch;
pub mod covariance;
pub mod eigen;
pub mod factor;
pub mod gaussian;
mod given_covariance;
pub mod ica;
pub mod incremental;
pub mod kernel;
pub mod latent;
pub mod pca;
pub mod polychoric;
pub mod projection;
pub mod robust;
pub mod rotated_pca;
pub mod rotation;
pub mod tables;
pub mod total_least_squares;
pub mod traits;
pub mod truncated_svd;
pub mod two_tables;
pub mod whiten;

use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::error::{Error, Result};
use crate::kernels::{Floats, MatrixView};
use crate::parallel::{self, Ctx};
use crate::real::Real;
use crate::sources::Dense;
use crate::spectrum::Count;
use crate::state::{Field, Item, Reader, Slot};

/// `f32` or `f64`. It cannot be implemented outside this crate.
pub trait Element: Real {}
impl Element for f32 {}
impl Element for f64 {}

/// A count of components is given as an integer, as a fraction, or as "mle".
impl Field<'_> for Count {
    fn read(slot: &Slot, from: &mut Reader) -> Result<Self> {
        match from.require(slot)? {
            Item::Integer(count @ 0..) => Ok(Self::Fixed(count as usize)),
            Item::Flag(count) => Ok(Self::Fixed(count.into())),
            Item::Number(fraction) => Ok(Self::Fraction(fraction)),
            Item::Text("mle") => Ok(Self::Evidence),
            _ => Err(slot.refuse("must be a count, a fraction or 'mle'")),
        }
    }
}

/// Runs a fit of `rows`, inline if even a full decomposition of them would be brief.
fn run_fit<T: Element, R: Send>(
    rows: ArrayView2<T>,
    job: impl FnOnce(&Ctx, &Dense) -> Result<R> + Send,
) -> Result<R> {
    let work = rows.len() as f64 * (4 * rows.nrows().min(rows.ncols()) + 8) as f64;
    parallel::run(work + (rows.ncols() as f64).powi(3), |cx| {
        job(cx, &MatrixView::from(rows).into())
    })
}

/// Runs a fitted model on `rows`, at `size` multiply-adds for each.
fn run_map<T: Element>(
    rows: ArrayView2<T>,
    size: usize,
    job: impl FnOnce(&Ctx, &Dense) -> Result<Floats> + Send,
) -> Result<Array2<T>> {
    let work = rows.nrows() as f64 * (size + 8 * rows.ncols()) as f64;
    let job = |cx: &Ctx| job(cx, &MatrixView::from(rows).into());
    if work < parallel::BRIEF_JOB {
        parallel::run_brief(work, job)
    } else {
        parallel::run(work, job)
    }?
    .into_array()
}

/// The one column of a result with a value per row.
fn only_column<T>(matrix: Array2<T>) -> Array1<T> {
    matrix.index_axis_move(Axis(1), 0)
}

fn narrowed<T: Element>(values: impl IntoIterator<Item = f64>) -> Array1<T> {
    values.into_iter().map(T::of).collect()
}

fn if_converged<R>(converged: bool, result: R) -> Result<R> {
    if converged { Ok(result) } else { Err(Error::NotConverged) }
}
