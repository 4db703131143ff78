//! Signs that agree from one data set to the next, or with a reference.

use ndarray::{Array2, Axis};

use super::model::PcaBatch;
use super::sets::Get;
use crate::error::{Result, require};
use crate::kernels::dot;
use crate::memory::{zeroed, zeros};
use crate::parallel::Ctx;
use crate::real::{Precision, Real, largest, unit_for};

impl PcaBatch<'_> {
    /// The axes of all data sets, one below another. Each axis points toward its counterpart in
    /// `reference` or, without one, in the previous fit that did not fail. An axis at right angles
    /// to its counterpart keeps its sign.
    pub(crate) fn aligned_axes<T: Real>(
        &self,
        cx: &Ctx,
        reference: Option<Get>,
    ) -> Result<Array2<T>> {
        let (count, columns) = self.shape()?;
        let (mut out, mut axis) = (zeros::<T>(self.axes.len() * count, columns)?, zeroed(columns)?);
        let mut targets = zeros::<f64>(count, columns)?;
        for (set, mut out) in out.axis_chunks_iter_mut(Axis(0), count).enumerate() {
            for (i, (mut out, target)) in
                out.outer_iter_mut().zip(targets.outer_iter_mut()).enumerate()
            {
                let target = target.into_slice().expect("row-major");
                self.axes.of(set).read_row(i, &mut axis, 1);
                let sound = axis.iter().all(|entry| entry.is_finite());
                if let Some(reference) = reference.filter(|_| sound) {
                    reference(set).read_row(i, target, 1);
                    require!(
                        target.iter().all(|entry| entry.is_finite()),
                        "reference contains NaN or infinity, for data set {set}"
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
}
