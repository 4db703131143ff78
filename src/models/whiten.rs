//! Whitening, as `z = B·diag(forward)·V·y + outside·y` for centred, perhaps scaled rows `y` and
//! their axes `V`. `B` is the identity for PCA whitening, and `Vᵀ` for ZCA.

use ndarray::{Array2, ArrayView1, Axis, s};

use super::pca::Pca;
use crate::error::Result;
use crate::linalg::{axpy, dot, make_diagonal_positive, product, triangular_factor_of};
use crate::memory::{copy, ensure, select, zeros};
use crate::parallel::Ctx;
use crate::real::{Precision, largest, unit_for};
use crate::sources::Source;
use crate::spectrum::{Count, Request};

/// Which of the whitening matrices to use (Kessy, Lewin and Strimmer, 2018).
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub enum Whitening {
    /// `C^(−1/2)`, which stays closest to the data.
    #[default]
    Zca,
    /// Principal scores of unit variance.
    Pca,
    /// The upper triangular factor of the precision matrix.
    Cholesky,
    /// ZCA of the standardised data.
    ZcaCor,
    /// PCA whitening of the standardised data.
    PcaCor,
}

#[derive(Debug, Clone)]
pub struct Whitener {
    pub pca: Pca,
    /// The factor along each axis, and that of the inverse map.
    pub gains: [Vec<f64>; 2],
    /// The same outside the span of the axes, where only the ridge has variance.
    pub outside: [f64; 2],
    /// For Cholesky whitening, the matrix that acts on `y`, and its inverse.
    pub triangles: Option<[Array2<f64>; 2]>,
}

impl Whitener {
    pub fn fit(
        cx: &Ctx,
        source: &dyn Source,
        method: Whitening,
        count: Count,
        ridge: f64,
    ) -> Result<Self> {
        let columns = source.shape().1;
        if method == Whitening::Cholesky {
            ensure(
                80.0 * (columns as f64).powi(2),
                "the methods 'zca' and 'pca' form no such matrix",
            )?;
        }
        // Without a ridge the Cholesky factor follows the columns' units, so they can be taken out.
        let scale = matches!(method, Whitening::ZcaCor | Whitening::PcaCor)
            || (method == Whitening::Cholesky && ridge == 0.0 && count == Count::All);
        let pca = Pca::fit(cx, source, &Request { scale, ..Request::centred(count) })?;
        let spread = |(deviation, &null): (&f64, &bool)| match null && ridge == 0.0 {
            true => 0.0,
            false => deviation.hypot(ridge.sqrt()),
        };
        let inverse = |spread: &f64| if *spread > 0.0 { spread.recip() } else { 0.0 };
        let backward: Vec<_> = pca.deviations.iter().zip(&pca.null).map(spread).collect();
        let rotates_back = !matches!(method, Whitening::Pca | Whitening::PcaCor);
        let beyond = rotates_back && count == Count::All && backward.len() < columns;
        let outside = if beyond { ridge.sqrt() } else { 0.0 };
        let gains = [backward.iter().map(inverse).collect(), backward];
        let mut fitted =
            Self { pca, gains, outside: [inverse(&outside), outside], triangles: None };
        if method == Whitening::Cholesky {
            fitted.triangles = Some(fitted.triangles(cx)?);
        }
        Ok(fitted)
    }

    /// The ZCA matrix (0) or its inverse (1).
    pub fn symmetric(&self, cx: &Ctx, which: usize) -> Result<Array2<f64>> {
        let (axes, outside) = (self.pca.axes.cells().to_array()?, self.outside[which]);
        let gains = ArrayView1::from(&self.gains[which]).insert_axis(Axis(1));
        let mut scaled = copy(axes.view())?;
        scaled *= &(&gains - outside);
        let mut matrix = product(cx, axes.t(), scaled.view())?;
        matrix.diag_mut().mapv_inplace(|value| value + outside);
        Ok(matrix)
    }

    /// The columns of the ZCA matrix that do not depend on earlier ones.
    fn pivots(&self, cx: &Ctx) -> Result<Vec<usize>> {
        let (order, gains) = (self.pca.mean[0].len(), &self.gains[0]);
        let used: Vec<_> = (0..gains.len()).filter(|&i| gains[i] > 0.0).collect();
        if used.len() == order || self.outside[0] > 0.0 {
            return Ok((0..order).collect());
        }
        // The axes' columns depend on each other as the matrix's do, and on one scale.
        let axes = select(self.pca.axes.cells().to_array()?.view(), &used)?;
        let noise = self.pca.precision.pick(1e-4, 1e-8);
        let (mut pivots, mut basis) = (Vec::new(), Vec::<Vec<f64>>::new());
        for (j, column) in axes.columns().into_iter().enumerate() {
            let mut rest = column.to_vec();
            for earlier in basis.iter().chain(&basis) {
                let part = dot(&rest, earlier);
                axpy(&mut rest, -part, earlier);
            }
            let length = dot(&rest, &rest).sqrt();
            if length > noise {
                basis.push(rest.iter().map(|value| value / length).collect());
                pivots.push(j);
            }
            if pivots.len() == used.len() {
                break;
            }
            cx.check()?;
        }
        Ok(pivots)
    }

    /// One rotation `Qᵀ` makes the ZCA matrix `W` triangular, and turns `W⁺` into the transpose of
    /// the new inverse. A QR decomposition of the two side by side gives both. A column that is no
    /// pivot gets a row of zeros, since rounding alone would decide any other.
    fn triangles(&self, cx: &Ctx) -> Result<[Array2<f64>; 2]> {
        let (order, pivots) = (self.pca.mean[0].len(), self.pivots(cx)?);
        let mut places: Vec<_> = (0..order).collect();
        places.sort_by_key(|j| pivots.binary_search(j).is_err());
        let (mut both, mut units) = (zeros(order, 2 * order)?, [1.0; 2]);
        for (which, unit) in units.iter_mut().enumerate() {
            let matrix = self.symmetric(cx, which)?;
            // It is positive semidefinite, so its largest entry is on the diagonal.
            *unit = unit_for(largest(matrix.diag()), Precision::Double);
            let mut half = both.slice_mut(s![.., which * order..(which + 1) * order]);
            for (to, from) in half.outer_iter_mut().zip(matrix.outer_iter()) {
                to.into_iter().zip(&places).for_each(|(to, &j)| *to = from[j] * *unit);
                cx.check()?;
            }
        }
        let mut factor = triangular_factor_of(cx, both.view().into())?;
        make_diagonal_positive(factor.view_mut());
        let (mut forward, mut backward) = (zeros(order, order)?, zeros(order, order)?);
        for (row, &i) in factor.outer_iter().zip(&pivots) {
            for (at, &j) in places.iter().enumerate() {
                forward[[i, j]] = if j < i { 0.0 } else { row[at] / units[0] };
                backward[[j, i]] = row[order + at] / units[1];
            }
            cx.check()?;
        }
        Ok([forward, backward])
    }
}
