//! Signs that agree from member to member, or with a reference.

use ndarray::{Array2, Axis};

use crate::error::{Result, require};
use crate::kernels::{MatrixView, dot};
use crate::memory::{zeroed, zeros};
use crate::parallel::Ctx;
use crate::real::{Precision, Real, largest, unit_for};

type Stack<'a> = &'a (dyn Fn(usize) -> MatrixView<'a> + Sync);

/// The axes of `size` members, a row for each member. Every axis is turned toward its place in
/// `reference` or, without one, in the previous member that did not fail. One at right angles stays.
pub fn aligned<T: Real>(
    cx: &Ctx,
    size: usize,
    axes: Stack,
    reference: Option<Stack>,
) -> Result<Array2<T>> {
    let (count, columns) = (axes(0).rows(), axes(0).columns());
    let (mut out, mut axis) = (zeros::<T>(size, count * columns)?, zeroed(columns)?);
    let mut targets = zeros::<f64>(count, columns)?;
    for (member, mut out) in out.outer_iter_mut().enumerate() {
        let pairs = out.axis_chunks_iter_mut(Axis(0), columns).zip(targets.outer_iter_mut());
        for (i, (mut out, target)) in pairs.enumerate() {
            let target = target.into_slice().expect("row-major");
            axes(member).read_row(i, &mut axis, 1);
            let sound = axis.iter().all(|entry| entry.is_finite());
            if let Some(reference) = reference.filter(|_| sound) {
                reference(member).read_row(i, target, 1);
                require!(
                    target.iter().all(|entry| entry.is_finite()),
                    "reference contains NaN or infinity, for member {member}"
                );
                let unit = unit_for(largest(&*target), Precision::Double);
                target.iter_mut().for_each(|entry| *entry *= unit);
            }
            if dot(&axis, target) < 0.0 {
                axis.iter_mut().for_each(|entry| *entry = 0.0 - *entry);
            }
            out.iter_mut().zip(&axis).for_each(|(to, &entry)| *to = T::of(entry));
            if sound {
                target.copy_from_slice(&axis);
            }
        }
        cx.check()?;
    }
    Ok(out)
}
