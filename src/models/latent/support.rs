//! What a pattern of observed entries can support, whatever the entries hold.

use ndarray::Array2;

use crate::error::Result;
use crate::kernels::{Kind, MatrixView};
use crate::memory::{collect, zeroed, zeros};
use crate::parallel::{Ctx, Split};
use crate::sources::Dense;
use crate::spectrum::{Count, Request, Spectrum};

/// With this many observed entries for each parameter, a likelihood has a sound maximum even where it
/// is unbounded elsewhere.
const AMPLE: f64 = 10.0;
/// Rows and columns that a test of the missing values' structure looks at.
const SAMPLE: [usize; 2] = [2000, 200];
const FEW_ROWS: usize = 256;

/// Where the data does not support a fit.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Doubts {
    /// There are too few entries for this many components.
    pub overfit: bool,
    /// The likelihood has several maxima, and only one start reached this one.
    pub unconfirmed: bool,
    /// Columns that are fitted exactly, since they have so few entries.
    pub scarce: Vec<usize>,
    /// Columns that are too seldom seen together with the others.
    pub unlinked: Vec<usize>,
}

/// How many entries each row and each column has.
pub struct Counts {
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
}

/// How a rank fits the counts.
#[derive(Clone, Copy)]
pub struct Freedom {
    /// Of the entries that the rows' scores leave over, the fraction that the loadings leave over too.
    /// The noise variance comes out at about this fraction of the true one.
    pub spare_fraction: f64,
    entries_per_parameter: f64,
}

impl Freedom {
    fn new(count: usize, columns: usize, [entries, in_scores, in_loadings]: [f64; 3]) -> Self {
        let parameters = ((count + 1) * columns - count * count.saturating_sub(1) / 2) as f64;
        let spare = entries - in_scores;
        let left = spare - (in_loadings - (count * (count + 1)) as f64).max(0.0);
        Self { spare_fraction: left / spare.max(1.0), entries_per_parameter: entries / parameters }
    }

    pub fn of_complete((rows, columns): (usize, usize), count: usize) -> Self {
        let sizes = [rows * columns, rows * count, columns * (count + 1).min(rows)];
        Self::new(count, columns, sizes.map(|size| size as f64))
    }

    /// Whether the loadings would take up more than half of the noise.
    pub fn overfits(self) -> bool {
        self.spare_fraction < 0.5 && self.entries_per_parameter < AMPLE
    }
}

impl Counts {
    pub fn new(cx: &Ctx, entries: MatrixView, columns: &[f64]) -> Result<Self> {
        let (mut rows, split) =
            (zeroed(entries.rows())?, Split::new(entries.rows(), 8 * entries.columns(), 1));
        cx.each(split.parts().zip(rows.chunks_mut(split.size)), |(part, counts)| {
            let mut row = vec![0.0; entries.columns()];
            for (i, count) in part.zip(counts) {
                entries.read_run(i, &mut row);
                *count = row.iter().filter(|x| !x.is_nan()).count();
            }
            Ok(())
        })?;
        Ok(Self { rows, columns: collect(columns.iter().map(|&count| count as usize))? })
    }

    pub fn freedom(&self, count: usize) -> Freedom {
        let used = |counts: &[usize], most: usize| counts.iter().map(|&c| c.min(most) as f64).sum();
        let sizes =
            [used(&self.rows, usize::MAX), used(&self.rows, count), used(&self.columns, count + 1)];
        Freedom::new(count, self.columns.len(), sizes)
    }

    /// The columns whose entries are too few to leave anything over for the noise.
    pub fn scarce(&self, count: usize) -> Vec<usize> {
        (0..self.columns.len()).filter(|&j| count > 0 && self.columns[j] <= count + 1).collect()
    }

    /// Whether the PCA of the entries, with means in the missing values, starts EM near the maximum. That needs
    /// missing values that fall independently, and plenty of entries for each score and loading.
    pub fn start_is_safe(&self, cx: &Ctx, entries: MatrixView, count: usize) -> Result<bool> {
        let (rows, columns) = (self.rows.len(), self.columns.len());
        let observed = self.rows.iter().sum::<usize>();
        let fewest = self.columns.iter().copied().min().unwrap_or(0);
        let plenty = observed >= 4 * count * rows && fewest >= (10 * count).max(2 * rows / 5);
        if count == 0 || !plenty || 20 * (rows * columns - observed) < rows {
            return Ok(count == 0 || plenty);
        }
        let [height, width] = [rows.min(SAMPLE[0]), columns.min(SAMPLE[1])];
        let mut missing_values = zeros::<u8>(height, width)?;
        let (mut row, place) =
            (zeroed(columns)?, |i: usize, count: usize, len: usize| i * len / count);
        let picked: Vec<_> = (0..width).map(|j| place(j, width, columns)).collect();
        for (i, mut missing_values) in missing_values.outer_iter_mut().enumerate() {
            entries.read_run(place(i, height, rows), &mut row);
            missing_values
                .iter_mut()
                .zip(&picked)
                .for_each(|(flag, &j)| *flag = row[j].is_nan().into());
        }
        independent(cx, &missing_values)
    }

    /// The columns that no chain of rows ties to the fullest row's. A column is tied once it has
    /// been seen together with `count` others that are; with fewer, its loadings can rotate freely.
    pub fn unlinked(&self, cx: &Ctx, entries: MatrixView, count: usize) -> Result<Vec<usize>> {
        // Where missing values are scattered, a few rows tie all columns, and more rows untie none.
        let few = self.rows.len().min(FEW_ROWS);
        match self.unlinked_in(cx, entries, few, count)? {
            others if others.is_empty() || few == self.rows.len() => Ok(others),
            _ => self.unlinked_in(cx, entries, self.rows.len(), count),
        }
    }

    fn unlinked_in(
        &self,
        cx: &Ctx,
        entries: MatrixView,
        rows: usize,
        count: usize,
    ) -> Result<Vec<usize>> {
        let columns = self.columns.len();
        let fullest = (0..self.rows.len()).max_by_key(|&i| self.rows[i]).expect("there are rows");
        let (mut linked, mut others): (Vec<_>, Vec<_>) =
            (0..columns).partition(|&j| !entries.get(fullest, j).is_nan());
        if count == 0 || others.is_empty() {
            return Ok(Vec::new());
        }
        let (mut seen, mut row) = (zeros::<u64>(columns, rows.div_ceil(64))?, vec![0.0; columns]);
        for i in 0..rows {
            entries.read_run(i, &mut row);
            let words = seen.column_mut(i / 64).into_iter().zip(&row);
            words.for_each(|(word, x)| *word |= u64::from(!x.is_nan()) << (i % 64));
            cx.check()?;
        }
        let (mut ties, mut next) = (vec![0; columns], 0);
        while next < linked.len() && !others.is_empty() {
            let known = seen.row(linked[next]);
            others.retain(|&j| {
                ties[j] += usize::from(known.iter().zip(seen.row(j)).any(|(a, b)| a & b != 0));
                linked.extend((ties[j] >= count).then_some(j));
                ties[j] < count
            });
            next += 1;
            cx.check()?;
        }
        Ok(others)
    }
}

/// Whether the leading variance of a table of flags is no more than chance gives (Marchenko and
/// Pastur's edge, with a margin).
fn independent(cx: &Ctx, missing_values: &Array2<u8>) -> Result<bool> {
    let (rows, columns) = missing_values.dim();
    // SAFETY: the shape and strides are those of `missing_values`, which is row-major and outlives the entries.
    let entries = unsafe {
        MatrixView::new(missing_values.as_ptr(), Kind::U8, [rows, columns], [columns as isize, 1])
    };
    let found =
        Spectrum::of(&cx.silent(), &Dense::from(entries), &Request::centred(Count::Fixed(1)))?;
    let edge = (1.0 + (columns as f64 / rows as f64).sqrt()).powi(2);
    Ok(found.values[0] <= 1.5 * edge * found.data.total / columns as f64)
}
