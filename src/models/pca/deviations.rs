//! The variances of a PCA, and how they are stored.

use super::Missing;
use crate::error::{Result, require};
use crate::kernels::vectorized;
use crate::maps::inverse_or_zero;
use crate::state::{
    Attribute, Field, Matrix, Purpose, Reader, Slot, StandardDeviation, StandardDeviations, Writer,
    as_fitted, slot,
};

/// The variances of a fit as standard deviations, which stay in range whenever the data does.
#[derive(Debug, Clone, Default)]
pub(crate) struct Deviations {
    /// The standard deviation along each axis.
    pub along: Vec<f64>,
    /// Which axes have a variance that cannot be told from rounding.
    pub null: Vec<bool>,
    /// The root of the discarded variance over the `d − k` directions outside the axes.
    pub noise: f64,
    /// The root of the total variance.
    pub total: f64,
}

impl Deviations {
    pub fn rank(&self) -> usize {
        self.null.iter().filter(|&&null| !null).count()
    }

    /// The factors that whiten scores.
    pub fn inverses(&self) -> Vec<f64> {
        let inverse = |along: f64, null: bool| if null { 0.0 } else { inverse_or_zero(along) };
        let mut inverses = self.along.clone();
        vectorized(
            #[inline(always)]
            || inverses.iter_mut().zip(&self.null).for_each(|(x, &null)| *x = inverse(*x, null)),
        );
        inverses
    }

    /// The explained variance ratio of each axis.
    pub fn ratios(&self) -> Vec<f64> {
        self.along.iter().map(|along| (along * inverse_or_zero(self.total)).powi(2)).collect()
    }

    /// The standard deviations of a fit of `count` components to the same `columns` columns.
    pub fn truncated(&self, count: usize, columns: usize) -> Result<Self> {
        let held = self.along.len();
        require!(
            count <= held,
            "k={count} is more than the model's {held} components; fit again for more"
        );
        let others = self.noise * (columns.saturating_sub(held) as f64).sqrt();
        let dropped = self.along[count..].iter().fold(others, |sum, along| sum.hypot(*along));
        let noise = dropped / ((columns.max(held) - count).max(1) as f64).sqrt();
        let (along, null) = (self.along[..count].to_vec(), self.null[..count].to_vec());
        Ok(Self { along, null, noise, ..*self })
    }
}

/// The slots of the fields of [`Deviations`], in their order.
fn slots() -> [&'static Slot; 4] {
    [
        slot!(explained_variance_ _deviations; components; ),
        slot!(_null; ; ),
        slot!(noise_variance_ _noise_deviation; ; ),
        slot!(_total_deviation; ; ),
    ]
}

/// The standard deviations from `explained_variance_`. A variance that is as fitted, in any place, keeps
/// its null flag.
fn read_along(from: &mut Reader) -> Result<(Vec<f64>, Vec<bool>)> {
    let [slot, flags, ..] = slots();
    let (variances, precision) = (Vec::<f64>::read(slot, from)?, from.precision()?);
    let fitted: Vec<f64> = from.twin(slot, 1)?.unwrap_or_default();
    let null: Vec<bool> = from.field(&flags.optional())?;
    // Variances that are out of range all look alike, so they are known by their axes.
    let signatures = match Option::<Vec<f64>>::read(slot!(_signatures; ; ), from)? {
        Some(fitted) => {
            let axes = Matrix::read(slot!(components_; ; ), from)?;
            Some((as_fitted::signatures(axes.entries().t())?, fitted))
        }
        None => None,
    };
    if signatures.is_none()
        && null.len() == fitted.len()
        && as_fitted::are_squares_of(&variances, &fitted, precision)
    {
        return slot.non_negative().check(&fitted).map(|()| (fitted, null));
    }
    let resolved = |(at, &variance): (usize, &f64)| {
        let likely = signatures
            .as_ref()
            .and_then(|(now, fitted)| as_fitted::place_by_signature(at, now[at], fitted));
        let place = as_fitted::place(likely.unwrap_or(at), fitted.len().min(null.len()), |i| {
            as_fitted::is_square_of(variance, fitted[i], precision)
        });
        // A negative variance keeps its sign, so that the check below shows it.
        let root = || variance.abs().sqrt().copysign(variance);
        place.map_or_else(|| (root(), variance == 0.0), |i| (fitted[i], null[i]))
    };
    let (along, null): (Vec<_>, _) = variances.iter().enumerate().map(resolved).unzip();
    slot.non_negative().check(&along)?;
    Ok((along, null))
}

impl Field<'_> for Deviations {
    fn read(_: &Slot, from: &mut Reader) -> Result<Self> {
        let ([.., noise, total], (along, null)) = (slots(), read_along(from)?);
        let mut found = Self { along, null, ..Self::default() };
        let reads_noise = match from.purpose {
            Purpose::Density | Purpose::Covariance | Purpose::Whole => true,
            Purpose::Transform | Purpose::Monitor => {
                from.field::<Missing>(slot!(missing; ; optional))? == Missing::Project
            }
            Purpose::Inverse | Purpose::Spectrum | Purpose::Any => false,
        };
        if reads_noise {
            found.noise = StandardDeviation::read(noise, from)?.0;
        }
        if matches!(from.purpose, Purpose::Spectrum | Purpose::Whole) {
            found.total = match Option::read(total, from)? {
                Some(total) => total,
                // A model that was not fitted here has its total variance in its ratios.
                None => {
                    let ratios: Vec<f64> =
                        from.field(slot!(explained_variance_ratio_; components; optional))?;
                    let kept = found.along.iter().fold(0.0, |sum, along| along.hypot(sum));
                    kept * inverse_or_zero(ratios.iter().sum::<f64>().sqrt())
                }
            };
        }
        Ok(found)
    }

    fn write(self, _: &Slot, to: &mut Writer) -> Result<()> {
        let [along, null, noise, total] = slots();
        to.field(along, StandardDeviations(self.along))?;
        to.field(null, self.null)?;
        to.field(noise, StandardDeviation(self.noise))?;
        to.field(total, self.total)
    }

    fn describe(_: &Slot, schema: &mut Vec<Attribute>) {
        let [along, null, noise, total] = slots();
        along.describe::<StandardDeviations>(schema);
        null.describe::<Vec<bool>>(schema);
        noise.describe::<StandardDeviation>(schema);
        total.describe::<f64>(schema);
    }
}
