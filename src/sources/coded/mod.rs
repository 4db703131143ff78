//! A table of numeric and categorical columns, as the source of its expanded form: one column for
//! each numeric column, and one indicator for each category. Only a code for each entry is stored.
//!
//! A missing value stands for its column's mean, so it is zero once the columns are centred.

mod dictionary;
mod moments;
mod products;

use std::ops::Range;

use ndarray::{Array2, ArrayViewMut1, Axis, s};

use self::dictionary::Dictionary;
use super::{Blocks, Dense, Detail, Source, all_finite, check_weights, each_dense, observed_means};
use crate::error::{Error, Result, require};
use crate::kernels::MatrixView;
use crate::memory::ensure;
use crate::moments::Standardizer;
use crate::order::ascending;
use crate::parallel::{Ctx, Split, steps};
use crate::real::Precision;

/// The entries that are read column by column, and so must stay in the cache.
const BLOCK_ENTRIES: usize = 1 << 17;
/// A column identifies rows if it has at least this many categories, and this many for each row.
const IDENTIFIER: (usize, f64) = (10, 0.9);

/// Where a column of the table is held.
struct CodedColumn {
    /// Its row of `numbers` or of `codes`.
    line: usize,
    categorical: bool,
    /// Whether a fit has found a category in every row.
    complete: bool,
    expanded: Range<usize>,
}

pub struct Coded<'a> {
    columns: Vec<CodedColumn>,
    /// A row for each numeric column, which is standardized.
    numbers: Array2<f64>,
    /// A row for each categorical column. Categories count from 1, and 0 is a missing value.
    codes: Array2<u16>,
    weights: Option<&'a [f64]>,
    /// The mean of each indicator, and 0 for a numeric column.
    means: Vec<f64>,
    /// Each expanded column's sum of squared deviations. Only a fit measures it.
    squares: Vec<f64>,
}

/// How a table is expanded and standardized.
#[derive(Default)]
pub struct Expansion {
    /// The number of expanded columns that each column of the table has.
    pub sizes: Vec<usize>,
    /// For each expanded column, the value that it indicates, or NaN if it is numeric.
    pub levels: Vec<f64>,
    pub mean: [Vec<f64>; 2],
    /// A numeric column's standard deviation with divisor n, and 1 for an indicator.
    pub scale: Vec<f64>,
}

/// Where a column's entries go while the table is read.
enum Target<'a> {
    Numbers(ArrayViewMut1<'a, f64>),
    Codes(ArrayViewMut1<'a, u16>, &'a mut Dictionary),
}

impl<'a> Coded<'a> {
    /// Reads a table. A column with a dictionary is categorical.
    fn read(
        cx: &Ctx,
        table: &dyn Blocks,
        dictionaries: &mut [Option<Dictionary>],
        weights: Option<&'a [f64]>,
    ) -> Result<Self> {
        let ((rows, width), coded) = (table.shape(), dictionaries.iter().flatten().count());
        ensure(rows as f64 * (8 * width - 6 * coded) as f64, "use fewer rows at a time")?;
        let (mut numbers, mut codes) = (cx.zeros(width - coded, rows)?, cx.zeros(coded, rows)?);
        let (mut numeric, mut categorical) = (numbers.outer_iter_mut(), codes.outer_iter_mut());
        let mut targets = Vec::from_iter(dictionaries.iter_mut().filter_map(|own| match own {
            Some(dictionary) => Some(Target::Codes(categorical.next()?, dictionary)),
            None => numeric.next().map(Target::Numbers),
        }));
        each_dense(cx, table, |first, entries| {
            let height = if entries.is_row_major() { BLOCK_ENTRIES / width } else { BLOCK_ENTRIES };
            for part in steps(0..entries.rows(), height.max(16)) {
                let split = Split::new(width, 64 * part.len(), 1);
                cx.each(split.parts().zip(targets.chunks_mut(split.size)), |(some, targets)| {
                    some.zip(targets).try_for_each(|(column, target)| {
                        target.read(entries, (part.clone(), column), first, weights)
                    })
                })?;
            }
            Ok(())
        })?;
        let (mut end, mut lines) = (0, [0; 2]);
        let place = |dictionary: &Option<Dictionary>| {
            let (start, categorical) = (end, dictionary.is_some());
            end += dictionary.as_ref().map_or(1, |own| own.values.len());
            let line = lines[usize::from(categorical)];
            lines[usize::from(categorical)] += 1;
            CodedColumn { line, categorical, complete: false, expanded: start..end }
        };
        let columns = dictionaries.iter().map(place).collect();
        Ok(Self { columns, numbers, codes, weights, means: vec![0.0; end], squares: Vec::new() })
    }

    /// Finds the categories of the `categorical` columns, in rising order, and standardizes the others.
    pub fn fit(cx: &Ctx, table: &'a dyn Source, categorical: &[bool]) -> Result<(Self, Expansion)> {
        let ((rows, width), weights) = (table.shape(), table.weights());
        require!(rows > 1, "found {rows} sample(s) (n_samples = {rows}), and 2 are needed");
        require!(width > 0, "the data has {rows} rows and 0 columns");
        check_weights(weights, rows)?;
        let mut found = Vec::from_iter(categorical.iter().map(|is| is.then(Dictionary::open)));
        let mut coded = Self::read(cx, table, &mut found, weights)?;
        let count = coded.means.len();
        require!(count > 0, "every entry of X is missing");
        let mut expansion = Expansion {
            sizes: coded.columns.iter().map(|column| column.expanded.len()).collect(),
            levels: vec![f64::NAN; count],
            mean: [vec![0.0; count], vec![0.0; count]],
            scale: vec![1.0; count],
        };
        coded.squares = vec![0.0; count];
        coded.count_categories(cx, &found, &mut expansion.levels)?;
        expansion.mean[0].clone_from(&coded.means);
        if coded.numbers.nrows() > 0 {
            coded.measure_numbers(cx, &mut expansion)?;
            coded.standardize(cx, &expansion)?;
        }
        Ok((coded, expansion))
    }

    /// Reads rows as a fit has read its own. An unknown category is a missing value.
    pub fn apply(cx: &Ctx, table: &dyn Blocks, expansion: &Expansion) -> Result<Self> {
        let (width, own) = (table.shape().1, expansion.sizes.len());
        require!(width == own, "X has {width} columns, but the model has {own}");
        let mut rest = &expansion.levels[..];
        let dictionary = |&size: &usize| {
            let levels =
                rest.split_off(..size).filter(|levels| levels.len() <= dictionary::MOST)?;
            Some((!matches!(levels, [one] if one.is_nan())).then(|| Dictionary::closed(levels)))
        };
        let known: Option<Vec<_>> = expansion.sizes.iter().map(dictionary).collect();
        let mut known = known.filter(|_| rest.is_empty()).unwrap_or_default();
        require!(!known.is_empty(), "the model's categories do not fit its components");
        let mut coded = Self::read(cx, table, &mut known, None)?;
        coded.means.clone_from(&expansion.mean[0]);
        coded.standardize(cx, expansion)?;
        Ok(coded)
    }

    fn of_kind(&self, categorical: bool) -> impl Iterator<Item = &CodedColumn> {
        self.columns.iter().filter(move |column| column.categorical == categorical)
    }

    fn codes_of(&self, column: &CodedColumn) -> &[u16] {
        self.codes.row(column.line).to_slice().expect("row-major")
    }

    fn numbers_of(&self, column: &CodedColumn) -> &[f64] {
        self.numbers.row(column.line).to_slice().expect("row-major")
    }

    /// Renumbers the categories by their values, and measures their indicators.
    fn count_categories(
        &mut self,
        cx: &Ctx,
        found: &[Option<Dictionary>],
        levels: &mut [f64],
    ) -> Result<()> {
        let mut rest = [levels, &mut self.means[..], &mut self.squares[..]];
        let (mut lines, weights) = (self.codes.outer_iter_mut(), self.weights);
        let tasks =
            self.columns.iter_mut().zip(found).enumerate().filter_map(|(j, (column, found))| {
                let size = column.expanded.len();
                let parts = rest.each_mut().map(|all| all.split_off_mut(..size));
                Some((
                    j,
                    &mut column.complete,
                    found.as_ref()?,
                    lines.next()?.into_slice()?,
                    parts.map(Option::unwrap),
                ))
            });
        cx.each(tasks, |(column, complete, found, codes, [levels, means, squares])| {
            let order = ascending(levels.len(), &|i| found.values[i]);
            let mut new = vec![0; order.len() + 1];
            for (to, &from) in order.iter().enumerate() {
                (levels[to], new[from + 1]) = (found.values[from], to as u16 + 1);
            }
            codes.iter_mut().for_each(|code| *code = new[*code as usize]);
            let counts = moments::count_pairs([codes, codes], 0, new.len(), None)?;
            *complete = counts[0] == 0.0;
            let (categories, rows) = (order.len(), codes.len() - counts[0] as usize);
            if categories >= IDENTIFIER.0 && categories as f64 >= IDENTIFIER.1 * rows as f64 {
                return Err(Error::Identifier { column, categories, rows });
            }
            means.copy_from_slice(&counts[1..]);
            if let Some(weights) = weights {
                means.fill(0.0);
                let observed = codes.iter().zip(weights).filter(|(code, _)| **code > 0);
                observed.for_each(|(&code, weight)| means[code as usize - 1] += weight);
            }
            let total: f64 = means.iter().sum();
            for (mean, squares) in means.iter_mut().zip(squares) {
                (*mean, *squares) = (*mean / total, *mean * (1.0 - *mean / total));
            }
            Ok(())
        })
    }

    /// Fills the numeric columns with their means, and measures them.
    fn measure_numbers(&mut self, cx: &Ctx, expansion: &mut Expansion) -> Result<()> {
        let markers = vec![f64::NAN; self.numbers.nrows()];
        let means = observed_means(cx, &self.numeric(), &markers)?;
        for (mut line, mean) in self.numbers.outer_iter_mut().zip(means) {
            let fill = if mean.is_nan() { 0.0 } else { mean };
            line.mapv_inplace(|value| if value.is_nan() { fill } else { value });
        }
        let moments =
            self.numeric().moments(cx, Detail::COLUMNS)?.without_rounding(Precision::Double);
        let [high, low] = moments.mean_terms();
        for column in self.columns.iter().filter(|column| !column.categorical) {
            let (j, to) = (column.line, column.expanded.start);
            (expansion.mean[0][to], expansion.mean[1][to]) = (high[j], low[j]);
            if moments.squares[j] > 0.0 {
                expansion.scale[to] =
                    (moments.squares[j] / moments.weight).sqrt() / moments.unit[j];
                self.squares[to] = moments.weight;
            }
        }
        Ok(())
    }

    fn numeric(&self) -> Dense<'_> {
        Dense { weights: self.weights, ..MatrixView::from(self.numbers.t()).into() }
    }

    fn standardize(&mut self, cx: &Ctx, expansion: &Expansion) -> Result<()> {
        let standardizer = Standardizer::fitted(expansion.mean.clone(), Some(&expansion.scale));
        let places = Vec::from_iter(self.of_kind(false).map(|column| column.expanded.start));
        cx.each(places.into_iter().zip(self.numbers.axis_iter_mut(Axis(0))), |(j, mut line)| {
            line.mapv_inplace(|x| if x.is_nan() { 0.0 } else { standardizer.apply(j, x) });
            Ok(())
        })
    }
}

impl Target<'_> {
    /// Reads some rows of a column of a block that starts at row `first`. A row of weight 0 is absent.
    fn read(
        &mut self,
        block: MatrixView,
        (rows, column): (Range<usize>, usize),
        first: usize,
        weights: Option<&[f64]>,
    ) -> Result<()> {
        let mut run = [0.0; dictionary::RUN];
        for part in steps(rows, run.len()) {
            let (run, place) = (&mut run[..part.len()], first + part.start..first + part.end);
            block.part(part.clone(), column..column + 1).t().read_run(0, run);
            if !all_finite(run)
                && let Some(at) = run.iter().position(|value| value.is_infinite())
            {
                return Err(Error::NonFinite { row: part.start + at, column, value: run[at] });
            }
            let weights = weights.map_or(&[][..], |all| &all[place.clone()]);
            run.iter_mut()
                .zip(weights)
                .filter(|pair| *pair.1 == 0.0)
                .for_each(|(x, _)| *x = f64::NAN);
            match self {
                Self::Numbers(line) => line.slice_mut(s![place]).assign(&ndarray::aview1(run)),
                Self::Codes(line, dictionary) => {
                    let codes = &mut line.as_slice_mut().expect("row-major")[place];
                    if !dictionary.encode(run, codes) {
                        let (categories, rows) = (dictionary::MOST + 1, first + part.end);
                        return Err(Error::Identifier { column, categories, rows });
                    }
                }
            }
        }
        Ok(())
    }
}
