//! Two tables with the same rows, and the choice of the form in which they are solved.
//!
//! | tables | form |
//! |---|---|
//! | tall | the cross products of both, from one pass |
//! | tall, where the error bound of those is too large | the triangular factor of both |
//! | wide | products with the rows, and no matrix of columns by columns |

use ndarray::{Array2, ArrayView2};

use super::summary::{Summary, of_columns};
use super::table::{Form, Table, standardized};
use crate::error::{Error, Result, require};
use crate::kernels::MatrixView;
use crate::moments::{Moments, Standardizer};
use crate::parallel::Ctx;
use crate::sources::{Dense, Detail, Joined, Source, Storage, Streamed};
use crate::spectrum::{Count, Prepared, Request};

/// A table of up to this many entries is copied once, and is not read for every product.
const HELD_ENTRIES: usize = 1 << 18;
/// Cross products of up to this many columns are cheap, however sparse the tables are.
const CHEAP_ORDER: usize = 2048;
/// A component's two passes cost about as much as this many columns of cross products.
const COLUMNS_PER_COMPONENT: usize = 100;

/// An error about an entry of `y` counts its column on from the last column of `x`.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub x: &'a dyn Source,
    pub y: &'a dyn Source,
    /// The columns of `x`, and then those of `y`.
    pub joined: &'a dyn Source,
    /// The entries of `y`, if they can be read in place beside dense blocks of `x`.
    pub in_place: Option<MatrixView<'a>>,
}

/// What to compute from the two standardized tables.
pub type Job<'a, R> = &'a dyn Fn(&Table, &Table) -> Result<R>;

/// The form of a table that is held as these rows, or else is read for every product.
pub fn form_of<'a>(
    cx: &Ctx,
    held: Option<ArrayView2<'a, f64>>,
    source: &'a dyn Source,
    (standardizer, scale): (&'a Standardizer, bool),
) -> Result<Form<'a>> {
    held.map_or_else(|| Form::passes(cx, source, standardizer, scale), |rows| Ok(Form::Held(rows)))
}

/// The standardized rows of a table, if it is small and is not on other machines.
pub fn if_small(cx: &Ctx, source: &dyn Source, by: &Standardizer) -> Result<Option<Array2<f64>>> {
    let (rows, columns) = source.shape();
    let small = rows * columns <= HELD_ENTRIES && source.storage() != Storage::Remote;
    small.then(|| standardized(cx, source, by)).transpose()
}

impl Pair<'_> {
    /// Runs `job` on the pair of `x` and of targets that lie in one array.
    pub fn of<R>(x: &dyn Source, y: MatrixView, job: impl FnOnce(Pair) -> R) -> R {
        let joined = Joined { left: x, right: y };
        job(Pair { x, y: &Dense::from(y), joined: &Streamed::like(&joined, x), in_place: Some(y) })
    }

    /// Runs `job` on the pair of two sources. Unless they are given `joined` too, `y` is loaded.
    #[cfg(feature = "python")]
    pub fn of_sources<R>(
        cx: &Ctx,
        [x, y]: [&dyn Source; 2],
        joined: Option<&dyn Source>,
        job: impl FnOnce(Pair) -> Result<R>,
    ) -> Result<R> {
        Self::check_rows(x.shape().0, y.shape().0)?;
        match joined {
            Some(joined) => job(Pair { x, y, joined, in_place: None }),
            None => Self::of(x, crate::sources::load(cx, y)?.entries(), job),
        }
    }

    pub fn check_rows(x: usize, y: usize) -> Result<()> {
        require!(x == y, "X has {x} rows and y has {y}: inconsistent numbers of samples");
        require!(x > 1, "found {x} sample(s) (n_samples = {x}), and at least 2 are needed");
        Ok(())
    }

    /// Refuses a count of components above the rows, or above any of these numbers of columns.
    pub fn check_count(&self, count: usize, tables: &[&dyn Source]) -> Result<()> {
        let ((rows, features), targets) = (self.x.shape(), self.y.shape().1);
        let most = tables.iter().map(|table| table.shape().1).fold(rows, usize::min);
        require!(
            count <= most,
            "`n_components` upper bound is {most}. Got {count} instead. Reduce `n_components`. \
             There are {rows} sample(s) of {features} feature(s) and {targets} target(s)."
        );
        Ok(())
    }

    /// Whether to form cross products, for a method that would otherwise make passes for so many
    /// components.
    pub fn is_tall(&self, components: usize) -> bool {
        let (rows, order) = self.joined.shape();
        let room = match self.x.storage() {
            Storage::Sparse { stored } | Storage::OnDisk { stored } => {
                (stored + rows * self.y.shape().1).isqrt()
            }
            Storage::Remote => order,
            _ => components.saturating_add(2).saturating_mul(COLUMNS_PER_COMPONENT),
        };
        order <= rows && (order <= room.max(CHEAP_ORDER) || components >= order)
    }

    fn prepared(&self, cx: &Ctx, [x, y]: [Moments; 2], scale: bool) -> Result<[Prepared; 2]> {
        let request = Request { scale, ..Request::centred(Count::All) };
        let of =
            |moments, source: &dyn Source| Prepared::new(cx, moments, &request, source.precision());
        Ok([of(x, self.x)?.0, of(y, self.y)?.0])
    }

    /// The result of `job` on a summary of some rows, unless cross products cannot resolve it.
    pub fn on_summary<R>(
        &self,
        cx: &Ctx,
        summary: Summary,
        scale: bool,
        job: Job<R>,
    ) -> Result<Option<R>> {
        let (edge, order) = (self.x.shape().1, self.joined.shape().1);
        let moments = [0..edge, edge..order].map(|own| of_columns(&summary.moments, own));
        let both = self.prepared(cx, moments, scale)?;
        let [x, y] = &both;
        summary.with_forms(cx, [&x.standardizer, &y.standardizer], |[left, right], _| {
            let (x, y) = (Table::new(x, left), Table::new(y, right));
            let found = job(&x, &y);
            if x.unresolved.get() || y.unresolved.get() { Ok(None) } else { found.map(Some) }
        })
    }

    /// The result of `job` on the rows themselves.
    pub fn on_rows<R>(&self, cx: &Ctx, scale: bool, job: Job<R>) -> Result<R> {
        let (rows, edge) = self.x.shape();
        let beside = |mut error| {
            if let Error::NonFinite { column, .. } = &mut error {
                *column += edge;
            }
            error
        };
        let targets = self.y.moments(cx, Detail::COLUMNS).map_err(beside)?;
        let both = self.prepared(cx, [self.x.moments(cx, Detail::COLUMNS)?, targets], scale)?;
        let [x, y] = &both;
        let left = if_small(cx, self.x, &x.standardizer)?;
        let right = match self.y.shape().1 <= rows {
            true => Some(standardized(cx, self.y, &y.standardizer)?),
            false => if_small(cx, self.y, &y.standardizer)?,
        };
        let left =
            form_of(cx, left.as_ref().map(|rows| rows.view()), self.x, (&x.standardizer, scale))?;
        let right =
            form_of(cx, right.as_ref().map(|rows| rows.view()), self.y, (&y.standardizer, scale))?;
        job(&Table::new(x, left), &Table::new(y, right))
    }

    /// The result of `job` on the cheapest form that resolves it.
    pub fn solve<R>(&self, cx: &Ctx, scale: bool, tall: bool, job: Job<R>) -> Result<R> {
        if !tall {
            return self.on_rows(cx, scale, job);
        }
        let by = |factored| self.on_summary(cx, Summary::of_pair(cx, self, factored)?, scale, job);
        match by(false)? {
            Some(found) => Ok(found),
            None => Ok(by(true)?.expect("a factor resolves everything")),
        }
    }
}
