//! The moments of sliding windows, at a cost that does not grow with their length.
//!
//! A run of consecutive windows shares a core of rows, whose moments come from a tree of merged
//! blocks. Each window adds the rows before the core and those after it. Nothing is ever subtracted,
//! so a spike or a missing value leaves no trace in a window that it is not in.

use std::ops::Range;
use std::sync::OnceLock;

use super::running::{Running, WindowForm, leaf_rows};
use crate::error::{Result, require};
use crate::kernels::MatrixView;
use crate::kernels::lanes::LANES;
use crate::memory::{collect, ensure};
use crate::parallel::{Ctx, Split};

/// A window of fewer steps than this is as quickly measured afresh.
const LEAST_STEPS: usize = 24;
/// The scatter matrices of one run have about this many entries, which stay in the cache.
const RUN_ENTRIES: usize = 1 << 15;
/// Up to this many rows for each column, fitting a window's rows is as quick as merging factors.
const SHORT: usize = 4;

/// Windows of a table. Window `b` starts at row `b·step`.
pub struct Windows<'a> {
    pub table: MatrixView<'a>,
    pub length: usize,
    pub step: usize,
    pub count: usize,
    /// The rows of a leaf.
    leaf: usize,
    /// The moments of each leaf, of each pair of leaves, and so on, in both forms. A node is
    /// measured when it is first needed. There are no levels if windows are measured afresh.
    levels: Vec<Vec<[OnceLock<Running>; 2]>>,
}

impl<'a> Windows<'a> {
    pub fn new(cx: &Ctx, table: MatrixView<'a>, length: usize, step: usize) -> Result<Self> {
        let (rows, columns) = (table.rows(), table.columns());
        require!(length > 1 && step > 0, "window must be at least 2, and step at least 1");
        require!(length <= rows, "window={length} is longer than the data, which has {rows} rows");
        let (count, leaf) = ((rows - length) / step + 1, step.max(leaf_rows(columns)));
        let mut windows = Self { table, length, step, count, leaf, levels: Vec::new() };
        if length <= columns || length.min(count.saturating_mul(step)) / step < LEAST_STEPS {
            return Ok(windows);
        }
        let leaves = rows / leaf;
        let bytes = 32.0 * leaves as f64 * (columns as f64 + 4.0).powi(2);
        ensure(bytes, "fit a part of the series at a time")?;
        for level in 0..=(length / leaf).max(1).ilog2() {
            windows.levels.push(collect((0..leaves >> level).map(|_| Default::default()))?);
        }
        cx.each(Split::new(leaves, leaf * columns * columns, 1).parts(), |mut part| {
            part.try_for_each(|at| windows.node(&cx.serial(), WindowForm::Scatter, 0, at).map(drop))
        })?;
        Ok(windows)
    }

    pub fn entries(&self, index: usize) -> MatrixView<'a> {
        self.table.row_range(index * self.step..index * self.step + self.length)
    }

    /// How many windows make a run, if they are not measured afresh.
    pub fn run(&self) -> Option<usize> {
        let most = || (RUN_ENTRIES / self.table.columns().max(1).pow(2)).clamp(LANES, 256);
        (!self.levels.is_empty()).then(|| most().min(self.length / self.step) / LANES * LANES)
    }

    /// Whether a window that its scatter matrix cannot resolve is better fitted from a factor than
    /// from its rows.
    pub fn are_long(&self) -> bool {
        self.length > SHORT * self.table.columns()
    }

    /// Threads that need a new node at once each measure it, with the same bits, so none waits.
    fn node(&self, cx: &Ctx, form: WindowForm, level: usize, at: usize) -> Result<&Running> {
        let slot = &self.levels[level][at][form as usize];
        if let Some(node) = slot.get() {
            return Ok(node);
        }
        let mut node = Running::new(self.table.columns(), form)?;
        if level == 0 {
            node.add(cx, self.table.row_range(at * self.leaf..(at + 1) * self.leaf))?;
        } else {
            node.merge(self.node(cx, form, level - 1, 2 * at)?);
            node.merge(self.node(cx, form, level - 1, 2 * at + 1)?);
        }
        cx.check()?;
        Ok(slot.get_or_init(|| node))
    }

    /// Adds the moments of `rows` to `total`.
    fn add(&self, cx: &Ctx, rows: Range<usize>, total: &mut Running) -> Result<()> {
        let (mut at, end) = (rows.start.div_ceil(self.leaf), rows.end / self.leaf);
        if at >= end {
            return total.add(cx, self.table.row_range(rows));
        }
        total.add(cx, self.table.row_range(rows.start..at * self.leaf))?;
        while at < end {
            let level = at.trailing_zeros().min((end - at).ilog2()) as usize;
            total.merge(self.node(cx, total.form, level, at >> level)?);
            at += 1 << level;
        }
        total.add(cx, self.table.row_range(end * self.leaf..rows.end))
    }
}

/// Yields the moments of windows, in rising order.
pub struct Slider<'a> {
    windows: &'a Windows<'a>,
    form: WindowForm,
    /// For each window of the run: its rows up to the end of the core. Empty until the first use.
    fronts: Vec<Running>,
    /// The last reached window's rows after the core.
    back: Running,
    /// The first window that has not been reached.
    next: usize,
}

impl<'a> Slider<'a> {
    /// `None` if the windows are measured afresh.
    pub fn new(windows: &'a Windows<'a>, form: WindowForm) -> Result<Option<Self>> {
        let columns = windows.table.columns();
        let with = |back| Self { windows, form, fronts: Vec::new(), back, next: 0 };
        windows.run().map(|_| Running::new(columns, form).map(with)).transpose()
    }

    /// The moments of `group`, a range of windows within one run.
    pub fn reach(&mut self, cx: &Ctx, group: Range<usize>) -> Result<&[Running]> {
        let Windows { table, length, step, .. } = self.windows;
        let run = self.windows.run().expect("checked when the slider was made");
        let first = group.start / run * run;
        if self.next <= first {
            self.start_run(cx, first..(first + run).min(self.windows.count))?;
        }
        for index in self.next..group.end {
            let end = index * step + length;
            self.back.add(cx, table.row_range(end - step..end))?;
            if index >= group.start {
                self.fronts[index - first].merge(&self.back);
            }
        }
        self.next = group.end;
        Ok(&self.fronts[group.start - first..group.end - first])
    }

    fn start_run(&mut self, cx: &Ctx, run: Range<usize>) -> Result<()> {
        let (Windows { table, length, step, .. }, last) = (self.windows, run.len() - 1);
        while self.fronts.len() < run.len() {
            self.fronts.push(Running::new(table.columns(), self.form)?);
        }
        self.back.clear();
        self.fronts[last].clear();
        let core = (run.end - 1) * step..run.start * step + length;
        self.windows.add(cx, core, &mut self.fronts[last])?;
        for place in (0..last).rev() {
            let [front, later] =
                self.fronts.get_disjoint_mut([place, place + 1]).expect("two places");
            let start = (run.start + place) * step;
            front.assign(later);
            front.add(cx, table.row_range(start..start + step))?;
        }
        self.next = run.start + 1;
        Ok(())
    }
}
