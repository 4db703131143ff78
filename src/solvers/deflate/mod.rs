//! Cross products of floats whose rounding is measured, and kept small on a steep spectrum.
//!
//! Products round in proportion to the columns' lengths, and in real data a few axes make up most
//! of those. So a sample of rows gives the leading axes `Q`, and each block `Z` is split into
//! `T = Z·Qᵀ` and `Y = Z − T·Q`. The products of `[Y T]` give those of `Z` exactly, whatever `Q`
//! is, with errors that follow the short columns of `Y`. Where those are short enough, float32
//! blocks are rounded to a [`Grid`] and multiplied as integers.

use std::any::Any;
use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis, s};
use pulp::{Simd, with_simd};

use super::eigh::eigh_top;
use crate::error::Result;
use crate::kernels::block::{Block, width};
use crate::kernels::bytes::Grid;
use crate::kernels::cross::{ColumnTotals, Fill, cross_of, lower_cross};
use crate::kernels::product::product;
use crate::kernels::scatter::{LEAST_ROUNDING_ERROR, Scatter, worst_rounding_error};
use crate::kernels::simd::{Cpu, Float, MOST_LANES, lanes, load, values};
use crate::kernels::tuning::DEPTH;
use crate::memory::zeros;
use crate::parallel::{Ctx, steps};
use crate::real::{Precision, two_sum};

/// Rows that the axes are estimated from.
const SAMPLE: usize = 96;
/// Deflation pays where the axes hold this fraction of the sample's sum of squares: the first for
/// up to 8 axes, the second for more. Eigenvalues that fall like `1/i` stay under it.
const STEEP: [f64; 2] = [0.6, 0.75];
/// Measuring the rounding error takes at least this many columns, since each gives one sample of
/// it.
const MEASURABLE: usize = 16;
/// From this order on, a panel of up to 16 more columns is a small part of the work.
const LEAST_ORDER: usize = 128;
/// A pass with this many rows times order² repays the eigenproblem of a sample.
const LEAST_WORK: f64 = 1e9;
/// The least rounding error of one block, in units of `eps`. Unbiased errors shrink with the root
/// of the blocks.
const BLOCK_ROUNDING_ERROR: f64 = 5.0;
/// An axis with under this fraction of the sample's sum of squares is rounding, and is left at
/// zero.
const NULL_AXIS: f64 = 1e-12;
/// A column's own sum of squares counts as lost once its error is this many times the worst
/// rounding error.
const LOST: f64 = 4.0;

/// Whether a pass is long enough to repay a sample, and wide enough for a few more columns.
pub fn can_deflate((rows, order): (usize, usize)) -> bool {
    order >= LEAST_ORDER && rows >= SAMPLE && rows as f64 * (order as f64).powi(2) >= LEAST_WORK
}

/// How the rounding error of the products is reduced and tracked.
#[derive(Clone, Copy, PartialEq)]
pub enum ErrorTracking {
    /// Nothing is deflated or measured, and the worst is assumed.
    Assume,
    Measure,
    /// The caller also allows for [`crate::kernels::Rounding::noise`], and does not divide by the
    /// diagonal.
    AllowNoise,
}

/// `AᵀA`, and the total of whatever `fill` adds to the blocks' sums.
pub fn cross<T: Float>(
    cx: &Ctx,
    (rows, order): (usize, usize),
    fill: Fill<Block<T>>,
    tracking: ErrorTracking,
) -> Result<(Scatter, Vec<f64>)> {
    let tracked = tracking != ErrorTracking::Assume;
    if tracked
        && can_deflate((rows, order))
        && let Some((axes, step)) = leading_axes(&cx.silent(), (rows, order), fill)?
        && let Some(found) = deflated(
            cx,
            rows,
            fill,
            axes.view(),
            step.filter(|_| tracking == ErrorTracking::AllowNoise),
        )?
    {
        return Ok(found);
    }
    cx.begin(T::PRECISION.pick("float32 products", "float64 products"), rows);
    let measured = tracked && T::PRECISION == Precision::Single && order >= MEASURABLE;
    let fill = |rows: Range<usize>, block: &mut Block<T>| {
        let ahead = fill(rows, block);
        if measured {
            add_squares(block);
        }
        ahead
    };
    let (total, mut totals) = lower_cross(cx, (rows, order), &fill)?;
    let rounding_error = match measured {
        true => rounding_error::<T>(rows, &total, &totals.squares),
        false => worst_rounding_error(T::PRECISION),
    };
    totals.sums.resize(order, 0.0);
    Ok((Scatter::new(total, rounding_error), totals.sums))
}

/// The largest relative error on the diagonal. No other element has larger partial sums, and
/// rounding that is biased comes from repeated entries, which repeat their squares too.
fn rounding_error<T: Float>(rows: usize, total: &Array2<f64>, squares: &[[f64; 2]]) -> f64 {
    let unbiased =
        BLOCK_ROUNDING_ERROR * T::PRECISION.epsilon() / (rows.div_ceil(DEPTH) as f64).sqrt();
    let errors = total.diag().into_iter().zip(squares).filter(|(_, exact)| exact[0] > 0.0);
    let errors = errors.map(|(found, [high, low])| ((found - high) - low).abs() / high);
    errors.fold(unbiased.max(LEAST_ROUNDING_ERROR), f64::max)
}

/// As many axes as fill a panel, exact in `T`, if a sample of rows has a steep spectrum. Also the
/// step of a grid, if one suits.
fn leading_axes<T: Float>(
    cx: &Ctx,
    (rows, order): (usize, usize),
    fill: Fill<Block<T>>,
) -> Result<Option<(Array2<f64>, Option<f32>)>> {
    let (mut sample, mut block) = (zeros::<f64>(SAMPLE, order)?, Block::<T>::flat(1, order)?);
    for (row, mut out) in crate::random::spread(rows, SAMPLE).zip(sample.outer_iter_mut()) {
        fill(row..row + 1, &mut block);
        out.iter_mut().zip(block.line(0)).for_each(|(to, from)| *to = from.wide());
    }
    let (gram, count) = (cross_of::<f64>(cx, sample.t().into())?, block.width);
    let (total, steep) = (gram.diag().sum(), STEEP[usize::from(count > 8)]);
    // The sum of the squared eigenvalues is at least this on a steep spectrum.
    let least = (steep * total).powi(2) / count as f64;
    if !least.is_normal() || gram.fold(0.0, |sum, value| sum + value * value) < least {
        return Ok(None);
    }
    let mut pairs = eigh_top(cx, gram, count, &|_| count)?.0;
    if pairs.values[..count].iter().sum::<f64>() < steep * total {
        return Ok(None);
    }
    for (mut vector, value) in pairs.vectors.outer_iter_mut().zip(&pairs.values) {
        vector *= if *value > NULL_AXIS * total { value.sqrt().recip() } else { 0.0 };
    }
    let axes = product(cx, pairs.vectors.view(), sample.view())?.mapv_into(|x| T::of(x).wide());
    let single = T::PRECISION == Precision::Single;
    let step = single.then(|| grid_step(rows, &sample, &axes, &pairs.values)).flatten();
    Ok(Some((axes, step)))
}

/// A step whose noise, to judge by the sample, will pass the error bound for any count of
/// components, and that leaves room for most blocks.
fn grid_step(rows: usize, sample: &Array2<f64>, axes: &Array2<f64>, values: &[f64]) -> Option<f32> {
    /// The largest step over the largest singular value. The bound for an isolated singular value
    /// is then under a third of `1e-6`.
    const COARSEST: f64 = 5e-8;
    /// The largest step over the largest singular value, times √order. It keeps a residual under a
    /// third of `1e-5`.
    const RESIDUAL: f64 = 3.5e-6;
    /// The least and the most room over the sample's columns, which the axes fit better than the
    /// rest.
    const ROOM: [f64; 2] = [1.7, 2.5];
    /// The largest step² over a column's mean square. A coarser grid would lose a column in small
    /// units, whose digits floats keep.
    const NOISE_TO_SIGNAL: f64 = 4e-6;
    /// Products of a step with 2¹⁶ and with its inverse must stay in the range of float32.
    const IN_RANGE: Range<f64> = 1e-25..1e25;
    let (mut shortest, mut longest, to_all) = (f64::INFINITY, 0.0f64, rows as f64 / SAMPLE as f64);
    for (column, elements) in sample.columns().into_iter().zip(axes.columns()) {
        let squares = column.dot(&column);
        let along: f64 = elements.iter().zip(values).map(|(x, value)| x * x * value).sum();
        (shortest, longest) = (shortest.min(squares), longest.max(squares - along));
    }
    let sizes = [longest, values[0]].map(|squares| (squares / SAMPLE as f64).sqrt());
    let least = Grid::least_step(axes.nrows(), sizes)?;
    let coarsest = COARSEST.min(RESIDUAL / (axes.ncols() as f64).sqrt());
    let step = (ROOM[1] * least).min(coarsest * (values[0] * to_all).sqrt());
    let fine = SAMPLE as f64 * step * step <= NOISE_TO_SIGNAL * shortest;
    (fine && step >= ROOM[0] * least && IN_RANGE.contains(&step)).then_some(step as f32)
}

/// The products of `[Y T]`, with `count` columns in `T`, and their rounding error.
fn on_grid<T: Float>(
    cx: &Ctx,
    (rows, order, count): (usize, usize, usize),
    deflate: Fill<Block<T>>,
    step: f32,
) -> Result<(Array2<f64>, ColumnTotals, f64)> {
    cx.begin("16-bit products, deflated", rows);
    let deflate = |rows: Range<usize>, block: &mut Block<f32>| {
        deflate(rows, (block as &mut dyn Any).downcast_mut().expect("only float32 has a grid"))
    };
    let fill = |rows, grid: &mut Grid| grid.load(rows, step, deflate, add_squares);
    let (mut total, totals) = lower_cross(cx, (rows, order + count), &fill)?;
    let rounding_error = rounding_error::<f32>(rows, &total, &totals.squares);
    Grid::join_digits(&mut total, count);
    Ok((total, totals, rounding_error))
}

/// `None` if rows unlike the sample's, such as a spike, lengthened a column of `Y` so much that
/// the column's own sum of squares was lost.
fn deflated<T: Float>(
    cx: &Ctx,
    rows: usize,
    fill: Fill<Block<T>>,
    axes: ArrayView2<f64>,
    step: Option<f32>,
) -> Result<Option<(Scatter, Vec<f64>)>> {
    let (count, order) = axes.dim();
    let padded = order.next_multiple_of(count);
    let maps = PanelMaps::new(axes);
    let deflate = |rows: Range<usize>, block: &mut Block<T>| {
        let ahead = fill(rows, block);
        block.resize(block.lines, padded + count);
        split_off(block, &maps);
        ahead
    };
    let (total, mut totals, rounding_error) = if let Some(step) = step {
        on_grid(cx, (rows, padded + count, count), &deflate, step)?
    } else {
        cx.begin(
            T::PRECISION.pick("float32 products, deflated", "float64 products, deflated"),
            rows,
        );
        let fill = |rows: Range<usize>, block: &mut Block<T>| {
            let ahead = deflate(rows, block);
            add_squares(block);
            ahead
        };
        let (total, totals) = lower_cross(cx, (rows, padded + count), &fill)?;
        let rounding_error = rounding_error::<T>(rows, &total, &totals.squares);
        (total, totals, rounding_error)
    };
    // `ZᵀZ = YᵀY + Qᵀ·C + Cᵀ·Q`, with `C = TᵀY + ½·TᵀT·Q`.
    let among = |(a, b): (usize, usize)| 0.5 * total[[padded + a.max(b), padded + a.min(b)]];
    let halves = Array2::from_shape_fn((count, count), among);
    let others =
        product(cx, halves.view(), axes)? + total.slice(s![padded..padded + count, ..order]);
    let mut scatter = Scatter::new(cx.copy(total.slice(s![..order, ..order]))?, rounding_error);
    let mut lengths = total.diag().slice(s![..order]).to_owned();
    for (a, (axis, other)) in axes.axis_iter(Axis(0)).zip(others.outer_iter()).enumerate() {
        let squares = total[[padded + a, padded + a]];
        lengths.zip_mut_with(&axis, |length, element| *length += element * element * squares);
        scatter.add_deflated([axis.to_vec(), other.to_vec()], rounding_error, squares);
    }
    scatter.rounding.add_noise(0.5 * f64::from(step.unwrap_or(0.0)), rows);
    let allowed = LOST * worst_rounding_error(T::PRECISION);
    let accurate = lengths
        .iter()
        .zip(scatter.diagonal())
        .all(|(sum, own)| rounding_error * sum <= allowed * own);
    totals.sums.resize(order, 0.0);
    Ok(accurate.then_some((scatter, totals.sums)))
}

/// For each panel of `Z`, the square of `Qᵀ` that takes it to `T`, and that of `−Q` for the way
/// back.
struct PanelMaps<T>([Vec<T>; 2]);

impl<T: Float> PanelMaps<T> {
    fn new(axes: ArrayView2<f64>) -> Self {
        let (count, order) = axes.dim();
        let entry = |axis: usize, element: usize| T::of(*axes.get((axis, element)).unwrap_or(&0.0));
        let places = 0..order.next_multiple_of(count) * count;
        let back = |at: usize| -entry(at / count % count, at / count / count * count + at % count);
        Self([
            places.clone().map(|at| entry(at % count, at / count)).collect(),
            places.map(back).collect(),
        ])
    }
}

/// Replaces `[Z _]` with `[Y T]`, where `T` is the block's last panel.
#[with_simd(split_off = Cpu)]
#[inline(always)]
fn split_off_on<S: Simd, T: Float>(simd: S, block: &mut Block<T>, maps: &PanelMaps<T>) {
    let width = width::<T, S>();
    let (panels, entries, stride) =
        (block.len / width - 1, block.lines * width, block.panel_stride);
    let (data, scores) = block.panels_mut().split_at_mut(panels * stride);
    let scores = &mut scores[..entries];
    scores.fill(T::zero());
    for (panel, map) in data.chunks_exact(stride).zip(maps.0[0].chunks_exact(width * width)) {
        add_mapped(simd, scores, &panel[..entries], map);
    }
    for (panel, map) in data.chunks_exact_mut(stride).zip(maps.0[1].chunks_exact(width * width)) {
        add_mapped(simd, &mut panel[..entries], scores, map);
    }
}

/// `out += panel·map`, for two panels and a square.
#[inline(always)]
fn add_mapped<S: Simd, T: Float>(simd: S, out: &mut [T], panel: &[T], map: &[T]) {
    let (width, lanes) = (width::<T, S>(), lanes::<T, S>());
    let (lines, zero) = (out.len() / width, T::splat(simd, T::zero()));
    assert!(panel.len() == out.len() && map.len() == width * width);
    for lane in (0..width).step_by(lanes) {
        let (mut rows, mut first) = ([zero; MOST_LANES], 0);
        // Each line is one chain of dependent sums, so several lines advance side by side.
        macro_rules! add_lines {
            ($count:literal) => {
                while lines - first >= $count {
                    let to = out.as_mut_ptr().add(first * width + lane);
                    let (from, mut sums) = (panel.as_ptr().add(first * width), [zero; $count]);
                    for line in 0..$count {
                        sums[line] = load::<T, S>(to.add(line * width));
                    }
                    for i in 0..width {
                        for line in 0..$count {
                            let factor = T::splat(simd, *from.add(line * width + i));
                            sums[line] = T::fma(simd, factor, rows[i], sums[line]);
                        }
                    }
                    for line in 0..$count {
                        to.add(line * width).cast::<T::Vector<S>>().write_unaligned(sums[line]);
                    }
                    first += $count;
                }
            };
        }
        // SAFETY: the lengths were asserted above, every line that is touched is one of `lines`, and
        // a vector from `lane` ends within its line, since `lanes` divides `width`.
        unsafe {
            for i in 0..width {
                rows[i] = load::<T, S>(map.as_ptr().add(i * width + lane));
            }
            add_lines!(6);
            add_lines!(1);
        }
    }
}

/// Adds to the block's `squares`. Runs this short round some twenty times less than a whole block.
#[with_simd(add_squares = Cpu)]
#[inline(always)]
fn add_squares_on<S: Simd, T: Float>(simd: S, block: &mut Block<T>) {
    const RUN: usize = 8;
    let lanes = lanes::<T, S>();
    block.squares.resize(block.len.next_multiple_of(lanes), [0.0; 2]);
    for element in (0..block.len).step_by(lanes) {
        let first = block.first().wrapping_add(block.offset::<S>(element));
        let (mut high, mut low) = ([0.0; MOST_LANES], [0.0; MOST_LANES]);
        for run in steps(0..block.lines, RUN) {
            let mut sum = T::splat(simd, T::zero());
            for line in run {
                // SAFETY: the line is in the block, whose panels hold whole vectors.
                let entries = unsafe { load::<T, S>(first.add(line * block.line_stride)) };
                sum = T::fma(simd, entries, entries, sum);
            }
            for (lane, value) in values::<T, S>(&sum).iter().enumerate() {
                let (sum, lost) = two_sum(high[lane], value.wide());
                high[lane] = sum;
                if T::PRECISION == Precision::Double {
                    low[lane] += lost;
                }
            }
        }
        for (lane, total) in block.squares[element..element + lanes].iter_mut().enumerate() {
            let (sum, lost) = two_sum(total[0], high[lane]);
            *total = [sum, total[1] + low[lane] + lost];
        }
    }
}

#[cfg(test)]
mod tests;
