//! The arithmetic of a stream: on moments, on a factor of their scatter matrix, and on waiting rows.

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1};

use crate::error::{Error, Result, require};
use crate::kernels::{
    Block, Lookahead, MatrixView, Product, Update, multiply, product, product_into, transpose,
};
use crate::memory::{copy, select, tabulate, zeros};
use crate::models::pca::{Pca, PcaOptions};
use crate::moments::{Moments, Standardizer};
use crate::parallel::{Ctx, Split};
use crate::real::Precision;
use crate::solvers::eigh;
use crate::sources::{Dense, Detail, Operator, Side, Source};
use crate::spectrum::{Count, Prepared, Request, Spectrum};

/// Below this, entries and factors can be multiplied in pairs without overflow.
const MODERATE: f64 = 1e100;

/// The row that joins two streams' factors: their means' distance, weighted as in a merge.
pub fn link(mut a: Moments, mut b: Moments) -> Result<Vec<f64>> {
    let root = (a.weight * (b.weight / (a.weight + b.weight))).sqrt();
    Ok(a.step_to(&mut b)?.iter().zip(&a.unit).map(|(step, unit)| root * step / unit).collect())
}

/// The moments with a batch added, and a row of the factor for each of its rows that has weight.
pub fn extend(cx: &Ctx, seen: Moments, batch: &Dense) -> Result<(Moments, Array2<f64>)> {
    let moments = batch.moments(cx, Detail::COLUMNS)?;
    let mut rows = Standardizer::fitted(moments.mean_terms(), None).rows(cx, batch.entries)?;
    // The centred rows sum to zero, so the row from `link` can be spread over them.
    rows.scaled_add(moments.weight.sqrt().recip(), &aview1(&link(seen.clone(), moments.clone())?));
    if let Some(weights) = batch.weights {
        rows.outer_iter_mut().zip(weights).for_each(|(mut row, weight)| row *= weight.sqrt());
        let counted: Vec<_> = (0..weights.len()).filter(|&row| weights[row] > 0.0).collect();
        rows = select(rows.view(), &counted)?;
    }
    Ok((seen.merge(cx, moments)?, rows))
}

/// Multiplies column `j` by `unit[j]` and then by `gains[j]`.
fn scaling(unit: &[f64], gains: Vec<f64>) -> Standardizer {
    Standardizer { unit: unit.to_vec(), inverse_scale: gains, ..Standardizer::identity(unit.len()) }
}

/// Gives moments the scatter matrix that a factor stands for.
pub fn complete(cx: &Ctx, mut moments: Moments, factor: MatrixView) -> Result<Moments> {
    let in_units = scaling(&moments.unit, vec![1.0; moments.columns()]);
    let rows = Dense::from(factor).standardized(&in_units, Side::Columns);
    moments.scatter = Some(rows.cross(cx, Precision::Double)?);
    Ok(moments)
}

/// Rotates the rows of a factor into its principal components, which depend on the scatter matrix
/// alone. The rotation is applied to the factor itself, so no column loses accuracy to another.
pub fn mix(cx: &Ctx, moments: &Moments, factor: MatrixView) -> Result<Array2<f64>> {
    let standardizer = scaling(&moments.unit, moments.unit_standardizer(cx)?.inverse_scale);
    let columns = Dense::from(factor).standardized(&standardizer, Side::Rows);
    let gram = columns.cross(cx, Precision::Double)?.into_matrix(cx)?;
    product(cx, eigh(cx, gram, &|all| all.len())?.vectors.view(), factor.to_array()?.view())
}

/// Appends the row that turns a factor of the scatter about the mean into one about zero.
fn about_zero(factor: MatrixView, moments: &Moments) -> Result<Array2<f64>> {
    let ([mean, _], rows, root) = (moments.mean_terms(), factor.rows(), moments.weight.sqrt());
    let entry = |(i, j)| if i < rows { factor.get(i, j) } else { root * mean[j] };
    tabulate((rows + 1, factor.columns()), entry)
}

/// Divides each column by its scale, and makes zeros of those that count as constant.
fn divided_by_scale(data: &Prepared) -> Standardizer {
    let Standardizer { unit, inverse_scale, .. } = &data.standardizer;
    scaling(unit, inverse_scale.iter().map(|factor| factor / data.unit).collect())
}

fn spectrum_of(cx: &Ctx, factor: MatrixView, count: Count) -> Result<Spectrum> {
    let request = Request { center: false, ddof: 0.0, ..Request::centred(count) };
    Spectrum::of(cx, &Dense::from(factor), &request)
}

/// The best factor of `count` rows, judged on the scaled columns.
pub fn truncate(
    cx: &Ctx,
    moments: Moments,
    factor: MatrixView,
    options: &PcaOptions,
    count: usize,
) -> Result<Array2<f64>> {
    let data = Prepared::new(cx, moments, &options.request(), Precision::Double)?.0;
    let scaled = options.request().scale.then(|| divided_by_scale(&data).rows(cx, factor));
    let scaled = scaled.transpose()?;
    let rows = scaled.as_ref().map_or(factor, |scaled| scaled.view().into());
    let found = Pca::of_spectrum(spectrum_of(cx, rows, Count::Fixed(count))?, false);
    let best =
        found.axes.entries().to_array()? * aview1(&found.singular_values).insert_axis(Axis(1));
    Ok(if scaled.is_some() { best * aview1(&data.scales()) } else { best })
}

fn usable(near: Option<ArrayView2<f64>>, columns: usize) -> Option<ArrayView2<f64>> {
    near.filter(|near| near.ncols() == columns && near.iter().all(|x| x.abs() <= 1.0))
}

/// The PCA of rows that are known by their moments, with a scatter matrix or a `factor` of it.
/// `near` holds the axes of much the same rows, which a search starts from.
pub fn decompose(
    cx: &Ctx,
    moments: Moments,
    factor: Option<MatrixView>,
    (options, precision): (&PcaOptions, Precision),
    near: Option<ArrayView2<f64>>,
) -> Result<Pca<'static>> {
    let (request, columns) = (options.request(), moments.columns());
    if let Count::Fixed(count) = request.count {
        require!(count <= columns, "n_components={count} exceeds the number of columns");
    }
    let uncentred = factor.filter(|_| !request.center).map(|factor| about_zero(factor, &moments));
    let uncentred = uncentred.transpose()?;
    let factor = uncentred.as_ref().map(|rows| rows.view().into()).or(factor);
    let spectrum = match (Prepared::new(cx, moments, &request, precision)?, factor) {
        ((data, Some(cross)), _) => match request.count {
            Count::Fixed(k) => Spectrum::of_cross(cx, data, cross, k, usable(near, columns))?,
            rule => Spectrum::of_cross_by_rule(cx, data, cross, rule)?,
        },
        ((data, None), Some(factor)) => {
            let scaled = request.scale.then(|| divided_by_scale(&data).rows(cx, factor));
            let scaled = scaled.transpose()?;
            let rows = scaled.as_ref().map_or(factor, |scaled| scaled.view().into());
            spectrum_of(cx, rows, request.count)?.standing_for(cx, data)?
        }
        _ => return Err(Error::Invalid("the stream's state is inconsistent".into())),
    };
    Ok(Pca::of_spectrum(spectrum, request.scale))
}

/// The PCA of a stream with rows `waiting`, which are not added to its `scatter` matrix: a search
/// multiplies by the two in turn. `None` where a search does not pay.
pub fn decompose_with_waiting(
    cx: &Ctx,
    (seen, scatter): (Moments, ArrayView2<f64>),
    waiting: MatrixView,
    (options, precision): (&PcaOptions, Precision),
    near: Option<ArrayView2<f64>>,
) -> Result<Option<Pca<'static>>> {
    let (request, Count::Fixed(count)) = (options.request(), options.count) else {
        return Ok(None);
    };
    let (order, old_units) = (seen.columns(), Array1::from(seen.unit.clone()));
    let (moments, mut rows) = extend(cx, seen, &waiting.into())?;
    if !request.center {
        rows = about_zero(rows.view().into(), &moments)?;
    }
    let data = Prepared::new(cx, moments, &request, precision)?.0;
    let gains = &aview1(&data.standardizer.unit) * &aview1(&data.standardizer.inverse_scale);
    rows *= &gains;
    let gains = gains / old_units;
    // Entries near the ends of the floating-point range could overflow here, so such rows are added
    // to the scatter matrix instead.
    let moderate = |all: bool, x: &f64| all & (x.abs() < MODERATE);
    if !(rows.fold(true, moderate) && gains.fold(true, moderate)) {
        return Ok(None);
    }
    let with_gains = |vectors: Array2<f64>| vectors * &gains;
    let apply = |vectors: ArrayView2<f64>| {
        let across = Block::<f64>::of(with_gains(copy(vectors)?).t().into())?;
        let mut image = zeros::<f64>(order, vectors.nrows())?;
        let band = Split::new(order, order * vectors.nrows(), 96).aligned(24).size;
        let bands = scatter.axis_chunks_iter(Axis(0), band);
        cx.each(bands.zip(image.axis_chunks_iter_mut(Axis(0), band)), |(band, out)| {
            multiply(band, &across, out, Product::default(), Lookahead::none());
            Ok(())
        })?;
        let mut transposed = zeros::<f64>(vectors.nrows(), order)?;
        transpose(image.view(), transposed.view_mut());
        let (mut image, scores) = (with_gains(transposed), product(cx, vectors, rows.t())?);
        product_into(cx, image.view_mut(), Update::Add, scores.view(), rows.view())?;
        Ok(image)
    };
    let found = Spectrum::of_products(cx, data, &apply, count, usable(near, order))?;
    Ok(found.map(|spectrum| Pca::of_spectrum(spectrum, request.scale)))
}
