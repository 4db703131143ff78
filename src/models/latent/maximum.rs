//! The maximum of one cluster's likelihood: in closed form, by EM on complete data, or with missing values.

use ndarray::{Array1, Array2, ArrayView1, Axis, s};

use super::count::ComponentCount;
use super::distribution::{Cluster, Distribution, EM_FLOOR, Fitted, Stopping};
use super::observed::{Observed, closed_form, standardized_variance, standardizer};
use super::restart::RestartSearch;
use super::support::{Counts, Doubts, Freedom};
use crate::error::{Error, Result, require};
use crate::kernels::{MatrixView, product};
use crate::maps::inverse_or_zero;
use crate::memory::{copy, zeros};
use crate::moments::Moments;
use crate::parallel::Ctx;
use crate::random::Random;
use crate::real::Precision;
use crate::solvers::{eigh, orthonormalize};
use crate::sources::{Dense, Detail, Side, Source, load};
use crate::spectrum::{Count, Request, Spectrum, rules};
use crate::state::{choices, options};

/// A noise variance under this fraction of the data's is on its way to zero.
const COLLAPSED: f64 = 1e-7;

choices! {
    /// The solver that maximises the likelihood.
    pub enum PpcaSolver {
        /// The closed form, unless a value is missing.
        #[default]
        Auto = "auto",
        /// The closed form, from a PCA. A missing value is an error.
        ClosedForm = "closed_form",
        /// Expectation and maximisation.
        Em = "em",
    }
}

options! {
    /// The options of a [`Ppca`](super::ppca::Ppca).
    #[derive(Copy)]
    pub struct PpcaOptions {
        /// The number of components. [`Count::All`] keeps one dimension for the noise, and with missing
        /// values is a [`ComponentCount`]. An explained variance ratio is an error.
        pub count: Count = Count::All,
        /// The solver that maximises the likelihood.
        pub solver: PpcaSolver = PpcaSolver::Auto,
        /// Whether to fit the standardised columns.
        pub scale: bool = false,
        /// EM stops when the mean log-likelihood per row gains less than this; 1e-6 by default.
        pub tolerance: f64 = 1e-6,
        /// The most steps of EM; 1000 by default.
        pub most_steps: usize = 1000,
        /// The seed of the random starts.
        pub seed: u64 = 0,
    }
}

pub struct Maximum {
    /// The fit, whose one cluster has orthogonal loadings, falling in length, and a mean of zero.
    pub fitted: Fitted,
    pub axes: Array2<f64>,
    pub doubts: Doubts,
    /// With missing values, the root of the sum of the rows' squared posterior means along each axis.
    pub mean_lengths: Option<Vec<f64>>,
}

impl Maximum {
    pub fn fit(cx: &Ctx, source: &dyn Source, mut options: PpcaOptions) -> Result<Self> {
        let (rows, columns) = source.shape();
        require!(rows > 1, "found {rows} sample(s) (n_samples = {rows}), and 2 are needed");
        let most = (rows - 1).min(columns).saturating_sub(1);
        let asked = options.count;
        options.count = match options.count {
            Count::Evidence if most > 0 => Count::Evidence,
            Count::Fixed(count) => {
                require!(
                    count <= most,
                    "n_components={count} must be at most min(n_samples - 1, n_features) - 1 = {most}, \
                     to leave some variance for the noise (n_samples = {rows}, n_features = {columns})"
                );
                Count::Fixed(count)
            }
            Count::All | Count::Evidence => Count::Fixed(most),
            Count::Fraction(_) => {
                return Err(Error::Invalid("probabilistic PCA takes no variance fraction".into()));
            }
        };
        let overfits = |count: usize| Freedom::of_complete((rows, columns), count).overfits();
        let supported = match options.count {
            Count::Evidence => (1..most).find(|count| overfits(count + 1)).unwrap_or(most),
            Count::All | Count::Fixed(_) | Count::Fraction(_) => most,
        };
        let complete = match (options.solver, options.count) {
            (PpcaSolver::Em, Count::Fixed(count)) => Self::by_subspaces(cx, source, count, options),
            _ => Self::in_closed_form(cx, source, supported, options),
        };
        let mut found = match complete {
            Err(error) if error.is_missing() && options.solver != PpcaSolver::ClosedForm => {
                let options = PpcaOptions { count: asked, ..options };
                return Self::with_missing(cx, load(cx, source)?.entries(), most, options);
            }
            Ok(found) if options.solver == PpcaSolver::Em && options.count == Count::Evidence => {
                Self::by_subspaces(cx, source, found.axes.nrows(), options)
            }
            result => result,
        }?;
        found.doubts.overfit = overfits(found.axes.nrows());
        Ok(found)
    }

    /// The fit with these orthonormal axes, and these variances in the units of [`standardizer`].
    fn on_axes(
        cx: &Ctx,
        moments: &Moments,
        options: PpcaOptions,
        axes: Array2<f64>,
        variances: Vec<f64>,
        [outside, floor]: [f64; 2],
    ) -> Result<Self> {
        let (standardizer, columns) =
            (standardizer(cx, moments, options.scale)?, moments.columns());
        let (lengths, noise, per_row) = closed_form(variances, outside, columns, floor);
        let mut loadings = copy(axes.view())?;
        loadings *= &Array1::from(lengths).insert_axis(Axis(1));
        let model = Distribution {
            standardizer,
            clusters: vec![Cluster {
                weight: 1.0,
                mean: Array1::zeros(columns),
                loadings,
                noise,
                noises: None,
            }],
        };
        let history = vec![moments.weight * (per_row + model.log_gains().iter().sum::<f64>())];
        let floored = Vec::from_iter((noise <= floor).then_some(0));
        let fitted = Fitted { model, history, settled: true, floored, mean_products: None };
        Ok(Self { fitted, axes, doubts: Doubts::default(), mean_lengths: None })
    }

    fn in_closed_form(
        cx: &Ctx,
        source: &dyn Source,
        most: usize,
        options: PpcaOptions,
    ) -> Result<Self> {
        let request = Request { scale: options.scale, ..Request::centred(options.count) };
        let Spectrum { data, mut values, axes, remainder, .. } =
            Spectrum::of(cx, source, &request)?;
        let to_variance = if options.scale { data.divisor } else { 1.0 } / data.moments.weight;
        let outside = remainder + values.split_off(most.min(values.len())).iter().sum::<f64>();
        let axes = axes.into_array::<f64>()?.slice_move(s![..values.len(), ..]);
        let floor = rules::null_ratio(data.precision) * values.first().unwrap_or(&data.total)
            / source.shape().1 as f64;
        let variances = values.iter().map(|value| value * to_variance).collect();
        Self::on_axes(
            cx,
            &data.moments,
            options,
            axes,
            variances,
            [outside * to_variance, floor * to_variance],
        )
    }

    /// EM on complete data. Its update of `W` spans `S·W`, so each step forms that product, in
    /// O(ndk), and then maximises the likelihood exactly within the span. A few spare vectors
    /// speed up the last axes.
    fn by_subspaces(
        cx: &Ctx,
        data: &dyn Source,
        count: usize,
        options: PpcaOptions,
    ) -> Result<Self> {
        let (rows, columns) = (data.shape().0 as f64, data.shape().1);
        let moments = data.moments(cx, Detail::COLUMNS)?;
        let moments =
            if options.scale { moments.without_rounding(data.precision()) } else { moments };
        let standardizer = standardizer(cx, &moments, options.scale)?;
        let total: f64 =
            (0..columns).map(|j| standardized_variance(&moments, &standardizer, j)).sum();
        let (matrix, mut random) =
            (data.operator(cx, &standardizer, Side::Columns)?, Random::new(options.seed));
        let mut basis = zeros((count + count / 4 + 4).next_multiple_of(8).min(columns), columns)?;
        basis.mapv_inplace(|_| random.normal());
        let mut history: Vec<f64> = Vec::new();
        cx.begin("EM", options.most_steps);
        loop {
            orthonormalize(cx, basis.view_mut(), options.seed)?;
            let image = matrix.normal(cx, Precision::Double, basis.view())? / rows;
            let within = product(cx, basis.view(), image.t())?;
            let ritz = eigh(cx, (copy(within.view())? + within.t()) * 0.5, &|all| all.len())?;
            let mut axes = product(cx, ritz.vectors.slice(s![..count, ..]), basis.view())?;
            rules::fix_signs(cx, axes.view_mut(), data.precision())?;
            let variances = ritz.values[..count].to_vec();
            let bounds = [total - variances.iter().sum::<f64>(), EM_FLOOR * total / columns as f64];
            let mut found = Self::on_axes(
                cx,
                &moments,
                options,
                axes,
                variances,
                [bounds[0].max(0.0), bounds[1]],
            )?;
            let before = history.last().copied().unwrap_or(f64::NEG_INFINITY);
            history.push(found.fitted.log_likelihood());
            found.fitted.settled =
                found.fitted.log_likelihood() - before <= options.tolerance * rows;
            if found.fitted.settled || history.len() >= options.most_steps {
                found.fitted.history = history;
                return Ok(found);
            }
            basis = product(cx, ritz.vectors.view(), image.view())?;
            cx.advance(1)?;
        }
    }

    fn with_missing(
        cx: &Ctx,
        entries: MatrixView,
        most: usize,
        options: PpcaOptions,
    ) -> Result<Self> {
        let observed = Observed::new(cx, entries, options.scale)?;
        let counts = Counts::new(cx, entries, &observed.counts)?;
        let search =
            RestartSearch::new(cx, entries, &observed, EM_FLOOR * observed.variance, options.seed)?;
        let fit = |count, stop| search.run(count, stop, counts.start_is_safe(cx, entries, count)?);
        let count = match options.count {
            Count::Fixed(count) => count,
            Count::All | Count::Evidence | Count::Fraction(_) => {
                let found = ComponentCount::solve(cx, &Dense::from(entries), options.seed)?.count;
                let supported = |&count: &usize| !counts.freedom(count).overfits();
                // One component is kept in any case, so that there are scores.
                (2..=found.min(most)).rfind(supported).unwrap_or(most.min(1))
            }
        };
        let ((mut fitted, confirmed), freedom) = (
            fit(count, Stopping { tolerance: options.tolerance, most_steps: options.most_steps })?,
            counts.freedom(count),
        );
        let collapsed = collapsed(&fitted, freedom, observed.variance);
        if collapsed {
            fitted.floored = vec![0];
        }
        let doubts = Doubts {
            overfit: collapsed || (count > 0 && freedom.overfits()),
            unconfirmed: !confirmed,
            scarce: counts.scarce(count),
            unlinked: counts.unlinked(cx, entries, count)?,
        };
        let cluster = &mut fitted.model.clusters[0];
        let before = copy(cluster.loadings.view())?;
        let axes = cluster.straighten(cx, entries.precision())?;
        // Each row is the direction of an axis among the factors as they were.
        let turns = product(cx, axes.view(), before.t())?;
        let mean_lengths = fitted.mean_products.take().map(|products| {
            let length = |turn: ArrayView1<f64>| {
                (turn.dot(&products.dot(&turn)) * inverse_or_zero(turn.dot(&turn))).max(0.0).sqrt()
            };
            turns.outer_iter().map(length).collect()
        });
        let (standardizer, shift) = (
            &mut fitted.model.standardizer,
            std::mem::replace(&mut cluster.mean, Array1::zeros(entries.columns())),
        );
        for (j, shift) in shift.into_iter().enumerate() {
            (standardizer.mean[j], standardizer.mean_low[j]) = crate::real::two_sum(
                standardizer.mean[j],
                standardizer.mean_low[j] + shift / standardizer.inverse_scale[j],
            );
        }
        Ok(Self { fitted, axes, doubts, mean_lengths })
    }
}

/// Whether the noise variance is on its way to zero only because the entries can be interpolated.
fn collapsed(fitted: &Fitted, freedom: Freedom, variance: f64) -> bool {
    freedom.spare_fraction <= 0.0 && fitted.model.clusters[0].noise < COLLAPSED * variance
}
