//! The moments of sliding windows, at a cost that does not grow with their length.
//!
//! A run of consecutive windows shares a core of rows, whose moments come from a tree of merged
//! blocks. Each window adds the rows before the core and those after it. Nothing is ever subtracted,
//! so a spike or a gap leaves no trace in a window that it is not in.

use std::ops::Range;

use ndarray::Array2;

use super::Options;
use super::small::{NOISE_RESOLVED, ORDINARY};
use crate::error::{Result, require};
use crate::kernels::lanes::LANES;
use crate::kernels::{MatrixView, Scatter, cross_of, vectorized, worst_rounding_error};
use crate::memory::{collect, ensure, zeroed};
use crate::models::pca::{Pca, PcaOptions};
use crate::moments::Moments;
use crate::parallel::Ctx;
use crate::real::{Precision, two_sum};
use crate::spectrum::{Count, Prepared, RESOLVED, Spectrum};

/// A window of fewer steps than this is as quickly measured afresh.
const LEAST_STEPS: usize = 24;
/// The scatter matrices of one run have about this many entries, which stay in the cache.
const RUN_ENTRIES: usize = 1 << 15;
/// From this many rows and columns on, rows are added by a matrix product.
const BLOCKED: usize = 24;

/// Count, mean and scatter. NaN spreads through them, and spoils nothing else.
#[derive(Clone)]
pub struct Running {
    pub rows: f64,
    /// One of the rows, and the mean's distance from it.
    pivot: Vec<f64>,
    offset: Vec<f64>,
    pub scatter: Vec<f64>,
    step: Vec<f64>,
}

impl Running {
    fn new(columns: usize) -> Result<Self> {
        let [pivot, offset, step] = [(); 3].map(|()| vec![0.0; columns]);
        Ok(Self { rows: 0.0, pivot, offset, step, scatter: zeroed(columns * columns)? })
    }

    fn clear(&mut self) {
        self.rows = 0.0;
        self.offset.fill(0.0);
        self.scatter.fill(0.0);
    }

    fn assign(&mut self, other: &Self) {
        self.rows = other.rows;
        self.pivot.copy_from_slice(&other.pivot);
        self.offset.copy_from_slice(&other.offset);
        self.scatter.copy_from_slice(&other.scatter);
    }

    /// Takes in `rows` rows whose mean lies `step` from this one, but for their own scatter.
    #[inline(always)]
    fn join(&mut self, rows: f64) {
        let share = rows / (self.rows + rows);
        for (line, &step) in self.scatter.chunks_exact_mut(self.step.len()).zip(&self.step) {
            let factor = step * (self.rows * share);
            line.iter_mut().zip(&self.step).for_each(|(sum, other)| *sum += factor * other);
        }
        self.offset.iter_mut().zip(&self.step).for_each(|(offset, step)| *offset += step * share);
        self.rows += rows;
    }

    fn merge(&mut self, other: &Self) {
        if self.rows == 0.0 {
            return self.assign(other);
        }
        if other.rows > 0.0 {
            vectorized(
                #[inline(always)]
                || {
                    for (j, step) in self.step.iter_mut().enumerate() {
                        *step =
                            (other.pivot[j] - self.pivot[j]) + (other.offset[j] - self.offset[j]);
                    }
                    self.scatter
                        .iter_mut()
                        .zip(&other.scatter)
                        .for_each(|(sum, more)| *sum += more);
                    self.join(other.rows);
                },
            );
        }
    }

    fn add(&mut self, cx: &Ctx, entries: MatrixView) -> Result<()> {
        if entries.rows().min(entries.columns()) >= BLOCKED {
            let (mut rows, pivot) = (entries.to_array()?, entries.row_copy(0)?);
            rows -= &ndarray::aview1(&pivot);
            let offset = rows.mean_axis(ndarray::Axis(0)).expect("there are rows");
            rows -= &offset;
            let scatter = cross_of::<f64>(cx, rows.view().into())?.into_raw_vec_and_offset().0;
            self.merge(&Self {
                rows: entries.rows() as f64,
                pivot,
                offset: offset.to_vec(),
                scatter,
                step: Vec::new(),
            });
            return Ok(());
        }
        vectorized(
            #[inline(always)]
            || {
                for row in 0..entries.rows() {
                    entries.read_row(row, &mut self.step, 1);
                    if self.rows == 0.0 {
                        self.pivot.copy_from_slice(&self.step);
                    }
                    for (j, step) in self.step.iter_mut().enumerate() {
                        *step = (*step - self.pivot[j]) - self.offset[j];
                    }
                    self.join(1.0);
                }
            },
        );
        Ok(())
    }

    /// The two terms of column `j`'s mean.
    #[inline(always)]
    pub fn mean(&self, j: usize) -> (f64, f64) {
        two_sum(self.pivot[j], self.offset[j])
    }

    /// The PCA, unless the moments are out of the ordinary or cannot resolve it.
    pub fn pca(&self, cx: &Ctx, options: Options, precision: Precision) -> Result<Option<Pca>> {
        let columns = self.pivot.len();
        let scatter = collect(self.scatter.iter().copied())?;
        let scatter = Array2::from_shape_vec((columns, columns), scatter).expect("square");
        let (squares, ordinary) = (scatter.diag().to_vec(), ORDINARY.0..ORDINARY.1);
        let each = !options.scale || squares.iter().all(|sum| ordinary.contains(sum));
        if !each || !ordinary.contains(&squares.iter().sum()) {
            return Ok(None);
        }
        let (mean, mean_low) = (0..columns).map(|j| self.mean(j)).unzip();
        let moments = Moments {
            weight: self.rows,
            pair_weight: self.rows - 1.0,
            rows: self.rows as usize,
            unit: vec![1.0; columns],
            mean,
            mean_low,
            squares,
            scatter: Some(Scatter::new(scatter, worst_rounding_error(Precision::Double))),
        };
        let request = PcaOptions::of(Count::Fixed(options.count), options.scale);
        let (data, cross) = Prepared::new(moments, &request.request(), precision)?;
        let spectrum = Spectrum::of_cross(cx, data, cross.expect("given"), options.count, None)?;
        let pca = Pca::of_spectrum(spectrum, options.scale);
        let (along, noise) = (&pca.deviations.along, pca.deviations.noise);
        let resolved = along.iter().all(|value| (value / along[0]).powi(2) >= RESOLVED)
            && (along.len() == columns || (noise / along[0]).powi(2) >= NOISE_RESOLVED);
        Ok((resolved || precision == Precision::Single).then_some(pca))
    }
}

/// Windows of a table. Member `b` starts at row `b·step`.
pub struct Windows<'a> {
    pub table: MatrixView<'a>,
    pub length: usize,
    step: usize,
    pub count: usize,
    /// The rows of a leaf.
    leaf: usize,
    /// The moments of each leaf, of each pair of those, and so on. Empty if windows are measured afresh.
    levels: Vec<Vec<Running>>,
}

impl<'a> Windows<'a> {
    pub fn new(cx: &Ctx, table: MatrixView<'a>, length: usize, step: usize) -> Result<Self> {
        let (rows, columns) = (table.rows(), table.columns());
        require!(length > 1 && step > 0, "window must be at least 2, and step at least 1");
        require!(length <= rows, "window={length} is longer than the data, which has {rows} rows");
        let (count, leaf) = ((rows - length) / step + 1, step.max(4 * columns).max(64));
        let mut windows = Self { table, length, step, count, leaf, levels: Vec::new() };
        if length <= columns || length.min(count.saturating_mul(step)) / step < LEAST_STEPS {
            return Ok(windows);
        }
        ensure(
            16.0 * (rows / leaf) as f64 * (columns as f64).powi(2),
            "fit a part of the series at a time",
        )?;
        let mut level =
            (0..rows / leaf).map(|_| Running::new(columns)).collect::<Result<Vec<_>>>()?;
        cx.each(level.chunks_mut(LANES).enumerate(), |(part, leaves)| {
            for (at, moments) in (part * LANES..).zip(leaves) {
                moments.add(&cx.serial(), table.row_range(at * leaf..(at + 1) * leaf))?;
            }
            cx.check()
        })?;
        loop {
            let pair = |pair: &[Running]| {
                let mut both = Running::new(columns)?;
                pair.iter().for_each(|half| both.merge(half));
                cx.check().map(|()| both)
            };
            let fits = leaf << (windows.levels.len() + 1) <= length;
            let above =
                level.chunks_exact(2).filter(|_| fits).map(pair).collect::<Result<Vec<_>>>()?;
            windows.levels.push(std::mem::replace(&mut level, above));
            if level.is_empty() {
                return Ok(windows);
            }
        }
    }

    pub fn entries(&self, index: usize) -> MatrixView<'a> {
        self.table.row_range(index * self.step..index * self.step + self.length)
    }

    /// The windows of a run, if they are not measured afresh.
    pub fn run(&self) -> Option<usize> {
        let most = (RUN_ENTRIES / self.table.columns().pow(2))
            .clamp(LANES, 256)
            .min(self.length / self.step);
        (!self.levels.is_empty()).then_some(most / LANES * LANES)
    }

    /// Adds the moments of `rows` to `total`.
    fn add(&self, cx: &Ctx, rows: Range<usize>, total: &mut Running) -> Result<()> {
        let (mut at, end) = (rows.start.div_ceil(self.leaf), rows.end / self.leaf);
        if at >= end {
            return total.add(cx, self.table.row_range(rows));
        }
        total.add(cx, self.table.row_range(rows.start..at * self.leaf))?;
        while at < end {
            let level =
                at.trailing_zeros().min((end - at).ilog2()).min(self.levels.len() as u32 - 1);
            total.merge(&self.levels[level as usize][at >> level]);
            at += 1 << level;
        }
        total.add(cx, self.table.row_range(end * self.leaf..rows.end))
    }
}

/// Yields the moments of consecutive windows, from the start of a run.
pub struct Slider<'a> {
    windows: &'a Windows<'a>,
    /// For each window of the run: its rows up to the end of the core.
    fronts: Vec<Running>,
    /// The current window's rows after the core.
    back: Running,
}

impl<'a> Slider<'a> {
    pub fn new(windows: &'a Windows<'a>, run: usize) -> Result<Self> {
        let empty = |_| Running::new(windows.table.columns());
        Ok(Self { windows, fronts: (0..run).map(empty).collect::<Result<_>>()?, back: empty(0)? })
    }

    /// Moves on to window `index`.
    pub fn advance(&mut self, cx: &Ctx, index: usize) -> Result<()> {
        let (Windows { table, length, step, count, .. }, place) =
            (self.windows, index % self.fronts.len());
        if place > 0 {
            let end = index * step + length;
            self.back.add(cx, table.row_range(end - step..end))?;
            self.fronts[place].merge(&self.back);
            return Ok(());
        }
        let last = self.fronts.len().min(count - index) - 1;
        self.back.clear();
        self.fronts[last].clear();
        self.windows.add(
            cx,
            (index + last) * step..index * step + length,
            &mut self.fronts[last],
        )?;
        for place in (0..last).rev() {
            let [front, later] =
                self.fronts.get_disjoint_mut([place, place + 1]).expect("two places");
            front.assign(later);
            front.add(cx, table.row_range((index + place) * step..(index + place + 1) * step))?;
        }
        Ok(())
    }

    /// The moments of a window of this run that has been reached.
    pub fn moments(&self, index: usize) -> &Running {
        &self.fronts[index % self.fronts.len()]
    }
}
