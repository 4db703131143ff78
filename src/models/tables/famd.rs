//! Factor analysis of mixed data and multiple correspondence analysis. Both are the PCA of
//! standardized numeric columns, and of indicators over the roots of their proportions.

use super::InertiaAxes;
use crate::error::{Error, Result, require};
use crate::kernels::Floats;
use crate::models::traits::{Fit, FitWeighted, Model, Scores};
use crate::parallel::Ctx;
use crate::sources::{Blocks, Coded, Expansion, Source, all_finite};
use crate::spectrum::{Count, SolverKind};
use crate::state::{model, options};

/// Up to this many expanded columns, counting pairs of categories is quicker than a Krylov search.
const COUNTED: usize = 1500;

options! {
    /// The options of a [`Famd`].
    pub struct FamdOptions {
        /// How many components to keep; all by default.
        pub count: Count = Count::All,
        /// The positions of the categorical columns. Each distinct number in one is a category.
        pub categorical: Vec<usize> = Vec::new(),
    }
}

options! {
    /// The options of an [`Mca`].
    pub struct McaOptions {
        /// How many components to keep; all by default.
        pub count: Count = Count::All,
    }
}

model! {
    /// A fitted factor analysis of mixed data. NaN and unknown categories count as the column's mean.
    ///
    /// Its axes and its `inverse_transform` have the expanded columns: one for each numeric column, and
    /// one for each category.
    pub struct Famd<'a> {
        inertia: InertiaAxes<'a> = => Any;
        sizes: Vec<usize> = _sizes.optional => Transform;
        levels: Vec<f64> = _levels [expanded].or_nan.optional => Transform;
    }
}

model! {
    /// A fitted multiple correspondence analysis: a [`Famd`] whose columns are all categorical, with
    /// eigenvalues that are divided by the number of columns.
    pub struct Mca<'a> {
        famd: Famd<'a> = => Any;
    }
}

impl Famd<'static> {
    /// With `averaged`, the inertia is divided by the number of columns that have an observed value.
    fn of(
        cx: &Ctx,
        source: &dyn Source,
        categorical: &[bool],
        count: Count,
        averaged: bool,
    ) -> Result<Self> {
        let (table, Expansion { sizes, levels, mean, scale }) =
            Coded::fit(cx, source, categorical)?;
        let observed =
            sizes.iter().zip(categorical).filter(|(size, is)| **size > 0 && **is).count();
        let (share, (rows, order)) = (if averaged { observed as f64 } else { 1.0 }, table.shape());
        let divisor = |c: usize| if levels[c].is_nan() { 1.0 } else { (mean[0][c] * share).sqrt() };
        let solver = (order <= rows.min(COUNTED)).then_some(SolverKind::Covariance);
        let divisors = (0..order).map(divisor).collect();
        let mut inertia =
            InertiaAxes::solve(cx, &table, divisors, (count, order - observed), solver)?;
        inertia.scale.iter_mut().zip(scale).for_each(|(divisor, own)| *divisor *= own);
        Ok(Self { inertia: InertiaAxes { mean, ..inertia }, sizes, levels })
    }
}

impl Fit for Famd<'static> {
    type Options = FamdOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &FamdOptions) -> Result<Self> {
        let mut categorical = vec![false; source.shape().1];
        for &column in &options.categorical {
            require!(column < categorical.len(), "there is no column {column} to be categorical");
            categorical[column] = true;
        }
        Self::of(cx, source, &categorical, options.count, false)
    }

    /// The number of categories is not known beforehand.
    fn work(_: (usize, usize), _: &FamdOptions) -> f64 {
        f64::INFINITY
    }

    fn converged(&self) -> bool {
        self.inertia.converged
    }
}

impl Fit for Mca<'static> {
    type Options = McaOptions;

    fn solve(cx: &Ctx, source: &dyn Source, options: &McaOptions) -> Result<Self> {
        let famd = Famd::of(cx, source, &vec![true; source.shape().1], options.count, true)?;
        Ok(Self { famd })
    }

    fn work(_: (usize, usize), _: &McaOptions) -> f64 {
        f64::INFINITY
    }

    fn converged(&self) -> bool {
        self.famd.converged()
    }
}

impl FitWeighted for Famd<'static> {}
impl FitWeighted for Mca<'static> {}

impl Model for Famd<'_> {
    fn size(&self) -> usize {
        self.sizes.len() * (self.inertia.axes.rows() + 64)
    }
}

impl Scores for Famd<'_> {
    fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        let InertiaAxes { axes, mean, scale, .. } = &self.inertia;
        let (sizes, levels) = (self.sizes.clone(), self.levels.clone());
        let expansion = Expansion { sizes, levels, mean: mean.clone(), scale: scale.clone() };
        let mut vectors = axes.entries().to_array()?;
        for (c, _) in self.levels.iter().enumerate().filter(|(_, level)| !level.is_nan()) {
            vectors.column_mut(c).mapv_inplace(|value| value / scale[c]);
        }
        let scores = Coded::apply(cx, rows, &expansion)?.scores(cx, vectors.view())?;
        let finite = all_finite(scores.as_slice().expect("row-major"));
        if finite { Ok(scores.into()) } else { Err(Error::Overflow) }
    }

    fn rows_of(&self, cx: &Ctx, scores: &dyn Source) -> Result<Floats> {
        self.inertia.with_map(|map| map.backward(cx, scores))
    }
}

impl Model for Mca<'_> {
    fn size(&self) -> usize {
        self.famd.size()
    }
}

impl Scores for Mca<'_> {
    fn scores_of(&self, cx: &Ctx, rows: &dyn Source) -> Result<Floats> {
        self.famd.scores_of(cx, rows)
    }

    fn rows_of(&self, cx: &Ctx, scores: &dyn Source) -> Result<Floats> {
        self.famd.rows_of(cx, scores)
    }
}

impl<'a> Famd<'a> {
    /// The axes and their eigenvalues.
    pub fn axes(&self) -> &InertiaAxes<'a> {
        &self.inertia
    }

    /// For each expanded column, its column of the table and the category that it indicates, if any.
    pub fn expanded_columns(&self) -> impl Iterator<Item = (usize, Option<f64>)> {
        let columns = (0..).zip(&self.sizes).flat_map(|(j, &size)| std::iter::repeat_n(j, size));
        columns.zip(self.levels.iter().map(|&level| (!level.is_nan()).then_some(level)))
    }
}

impl<'a> std::ops::Deref for Mca<'a> {
    type Target = Famd<'a>;

    fn deref(&self) -> &Famd<'a> {
        &self.famd
    }
}
