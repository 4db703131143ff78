//! The arithmetic of a stream: on moments, on a factor of their scatter matrix, and on waiting rows.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use crate::error::{Result, require};
use crate::kernels::{
    Block, Lookahead, MatrixView, Product, Update, multiply, product, product_into,
};
use crate::memory::{copy, zeros};
use crate::models::pca::Pca;
use crate::moments::{Moments, Standardizer};
use crate::parallel::{Ctx, Split};
use crate::real::Precision;
use crate::sources::{Dense, Detail, Operator, Side, Source};
use crate::spectrum::{Count, Prepared, Request, Spectrum};

/// Below this, entries and factors can be multiplied in pairs without overflow.
const MODERATE: f64 = 1e100;

/// The row that joins two streams' factors: their means' distance, weighted as in a merge.
pub fn link(mut a: Moments, mut b: Moments) -> Result<Vec<f64>> {
    let root = (a.weight * b.weight / (a.weight + b.weight)).sqrt();
    Ok(a.step_to(&mut b)?.iter().zip(&a.unit).map(|(step, unit)| root * step / unit).collect())
}

/// The moments with a batch added, and the rows that it adds to the factor.
pub fn extend(cx: &Ctx, seen: Option<Moments>, batch: &Dense) -> Result<(Moments, Array2<f64>)> {
    let moments = Moments { rows: batch.entries.rows(), ..batch.moments(cx, Detail::COLUMNS)? };
    let mut rows = Standardizer::fitted(moments.mean_terms(), None).rows(cx, batch.entries)?;
    if let Some(seen) = &seen {
        // The centred rows sum to zero, so the link can be shared out among them.
        let link = link(seen.clone(), moments.clone())?;
        rows.scaled_add(moments.weight.sqrt().recip(), &ArrayView1::from(&link));
    }
    for (mut row, weight) in rows.outer_iter_mut().zip(batch.weights.unwrap_or_default()) {
        row *= weight.sqrt();
    }
    let Some(seen) = seen else { return Ok((moments, rows)) };
    Ok((seen.merge(cx, moments)?, rows))
}

/// Gives moments the scatter matrix that a factor stands for.
pub fn complete(cx: &Ctx, mut moments: Moments, factor: MatrixView) -> Result<Moments> {
    require!(factor.columns() == moments.columns(), "the stream's state is inconsistent");
    let standardizer =
        Standardizer { unit: moments.unit.clone(), ..Standardizer::identity(factor.columns()) };
    moments.scatter = Some(
        Dense::from(factor)
            .standardized(&standardizer, Side::Columns)
            .cross(cx, Precision::Double)?,
    );
    Ok(moments)
}

fn of_factor(cx: &Ctx, factor: MatrixView, count: usize) -> Result<Spectrum> {
    let request = Request { center: false, ddof: 0.0, ..Request::centred(Count::Fixed(count)) };
    Spectrum::of(cx, &Dense::from(factor), &request)
}

/// The best factor of `count` rows.
pub fn truncate(cx: &Ctx, factor: MatrixView, count: usize) -> Result<Array2<f64>> {
    let found = Pca::of_spectrum(of_factor(cx, factor, count)?, false);
    Ok(found.axes.into_array::<f64>()?
        * ArrayView1::from(&found.singular_values).insert_axis(Axis(1)))
}

fn usable(near: Option<ArrayView2<f64>>, columns: usize) -> Option<ArrayView2<f64>> {
    near.filter(|near| near.ncols() == columns && near.iter().all(|x| x.abs() <= 1.0))
}

/// `near` holds the axes of an earlier state of the stream, which a search starts from.
pub fn decompose(
    cx: &Ctx,
    moments: Moments,
    factor: Option<MatrixView>,
    count: usize,
    precision: Precision,
    near: Option<ArrayView2<f64>>,
) -> Result<Pca> {
    let near = usable(near, moments.columns());
    require!(count <= moments.columns(), "n_components={count} exceeds the number of columns");
    let (data, cross) = Prepared::new(moments, &Request::centred(Count::Fixed(count)), precision)?;
    let spectrum = match (cross, factor) {
        (Some(cross), _) => Spectrum::of_cross(cx, data, cross, count, near)?,
        (None, Some(factor)) if factor.columns() == data.moments.columns() => {
            of_factor(cx, factor, count)?.standing_for(cx, data)?
        }
        _ => return Err(crate::error::Error::Invalid("the stream's state is inconsistent".into())),
    };
    Ok(Pca::of_spectrum(spectrum, false))
}

/// The same for a stream with rows `waiting`, which are not added to its `scatter` matrix: a search
/// multiplies by the two in turn. `None` where a search does not pay.
pub fn decompose_beside(
    cx: &Ctx,
    (seen, scatter): (Moments, ArrayView2<f64>),
    waiting: MatrixView,
    count: usize,
    precision: Precision,
    near: Option<ArrayView2<f64>>,
) -> Result<Option<Pca>> {
    let (order, old_units) = (seen.columns(), Array1::from(seen.unit.clone()));
    require!(scatter.dim() == (order, order), "the stream's state is inconsistent");
    let (moments, mut rows) = extend(cx, Some(seen), &waiting.into())?;
    let data = Prepared::new(moments, &Request::centred(Count::Fixed(count)), precision)?.0;
    let gains = &ArrayView1::from(&data.standardizer.unit)
        * &ArrayView1::from(&data.standardizer.inverse_scale);
    rows *= &gains;
    let gains = gains / old_units;
    // Only data at the ends of the range needs the care that adding the rows takes.
    if !rows.iter().chain(&gains).all(|x| x.abs() < MODERATE) {
        return Ok(None);
    }
    let apply = |vectors: ArrayView2<f64>| {
        let across = Block::<f64>::of((copy(vectors)? * &gains).t().into())?;
        let mut image = zeros::<f64>(order, vectors.nrows())?;
        let band = Split::new(order, order * vectors.nrows(), 96).aligned(24).size;
        let bands = scatter.axis_chunks_iter(Axis(0), band);
        cx.each(bands.zip(image.axis_chunks_iter_mut(Axis(0), band)), |(band, out)| {
            multiply(band, &across, out, Product::default(), Lookahead::none());
            Ok(())
        })?;
        let (mut image, scores) = (copy(image.t())? * &gains, product(cx, vectors, rows.t())?);
        product_into(cx, image.view_mut(), Update::Add, scores.view(), rows.view())?;
        Ok(image)
    };
    let found = Spectrum::of_products(cx, data, &apply, count, usable(near, order))?;
    Ok(found.map(|spectrum| Pca::of_spectrum(spectrum, false)))
}
