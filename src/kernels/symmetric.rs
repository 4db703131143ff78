//! A large symmetric matrix, held as the square tiles of its lower triangle.

use std::ops::Range;
use std::sync::Mutex;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::block::Block;
use super::cross::{mirror_lower, transpose};
use super::simd::{axpy, vectorized};
use super::tile::{Product, multiply};
use super::tuning::symmetric::{SIDE, group_side};
use super::view::Lookahead;
use crate::error::Result;
use crate::memory::discard;
use crate::parallel::{Ctx, Split, steps};
use crate::real::Real;

pub struct Symmetric {
    pub order: usize,
    /// The tiles of the first strip of columns from the top down, then those of the next strip.
    entries: Vec<f64>,
    /// The memory of the last product's partial results, which the next product uses again.
    spare: Mutex<Vec<f64>>,
}

impl Symmetric {
    pub fn bytes(order: usize) -> f64 {
        4.0 * ((order + SIDE) as f64).powi(2)
    }

    fn span(&self, start: usize) -> Range<usize> {
        start..(start + SIDE).min(self.order)
    }

    /// `columns(range)` prepares for some columns, and `fill(rows, prepared, tile)` writes a tile
    /// of them. Only the lower triangle of a tile on the diagonal is used.
    pub fn build<P>(
        cx: &Ctx,
        order: usize,
        columns: impl Fn(Range<usize>) -> Result<P> + Sync,
        fill: impl Fn(Range<usize>, &P, ArrayViewMut2<f64>) -> Result<()> + Sync,
    ) -> Result<Self> {
        let below = |column: usize| (column..order).step_by(SIDE).map(move |row| (row, column));
        let corners: Vec<_> = (0..order).step_by(SIDE).flat_map(below).collect();
        let mut entries = cx.zeroed(corners.len() * SIDE * SIDE)?;
        let matrix = Self { order, entries: Vec::new(), spare: Mutex::default() };
        let split = Split::new(corners.len(), 16 * SIDE * SIDE, 4);
        let parts = corners.chunks(split.size).zip(entries.chunks_mut(split.size * SIDE * SIDE));
        cx.each(parts, |(corners, entries)| {
            let mut tiles = entries.chunks_exact_mut(SIDE * SIDE);
            for strip in corners.chunk_by(|a, b| a.1 == b.1) {
                let prepared = columns(matrix.span(strip[0].1))?;
                for (&(row, column), tile) in strip.iter().zip(&mut tiles) {
                    let shape = (matrix.span(row).len(), matrix.span(column).len());
                    let mut tile = ArrayViewMut2::from_shape(shape, tile).expect("it fits a tile");
                    fill(matrix.span(row), &prepared, tile.view_mut())?;
                    if row == column {
                        mirror_lower(cx, tile)?;
                    }
                    cx.check()?;
                }
            }
            Ok(())
        })?;
        Ok(Self { entries, ..matrix })
    }

    /// Changes the entries in place, a run of them at a time. `change` must keep zeros.
    pub fn update(
        &mut self,
        cx: &Ctx,
        change: impl Fn(&mut [f64]) -> Result<()> + Sync,
    ) -> Result<()> {
        cx.each(self.entries.chunks_mut(8 * SIDE * SIDE), change)
    }

    /// Frees the matrix. The system takes a millisecond for each 60 MB, which threads can share.
    pub fn free(mut self, cx: &Ctx) -> Result<()> {
        const PART: usize = 1 << 20;
        let large = self.entries.len() >= 4 * PART;
        cx.each(self.entries.chunks_mut(PART).filter(|_| large), |part| {
            discard(part);
            Ok(())
        })
    }

    /// The tile that starts at `row` and `column`, on or below the diagonal.
    fn tile(&self, row: usize, column: usize) -> ArrayView2<'_, f64> {
        let (strips, strip) = (self.order.div_ceil(SIDE), column / SIDE);
        let index = strip * (2 * strips - strip - 1) / 2 + row / SIDE;
        let shape = (self.span(row).len(), self.span(column).len());
        ArrayView2::from_shape(shape, &self.entries[index * SIDE * SIDE..]).expect("it fits a tile")
    }

    /// `vectors·matrix`.
    pub fn times(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        self.scaled_times(cx, vectors, 1.0)
    }

    /// `factor·vectors·matrix`.
    ///
    /// A task takes a square group of tiles, and reads each once for itself and its mirror image.
    /// Layer `j` of the partial results holds what the `j`th band of columns contributes, so no two
    /// tasks write to one place.
    pub fn scaled_times(
        &self,
        cx: &Ctx,
        vectors: ArrayView2<f64>,
        factor: f64,
    ) -> Result<Array2<f64>> {
        let (count, order) = vectors.dim();
        let side = SIDE * group_side(order.div_ceil(SIDE));
        let bands: Vec<_> = steps(0..order, side).collect();
        let mut partial = std::mem::take(&mut *self.spare.lock().expect("never poisoned"));
        if partial.len() != bands.len() * order * count {
            partial = cx.zeroed(bands.len() * order * count)?;
        }
        let mut layers: Vec<_> =
            partial.chunks_mut(order * count).map(|layer| layer.chunks_mut(side * count)).collect();
        let mut take = |layer: usize| layers[layer].next().expect("a part for each band");
        let groups = (0..bands.len()).flat_map(|j| (j..bands.len()).map(move |i| (i, j)));
        let groups = groups.map(|(i, j)| (&bands[i], &bands[j], take(j), (i > j).then(|| take(i))));
        cx.each(groups, |(rows, columns, own, mut mirrored)| {
            own.fill(0.0);
            mirrored.iter_mut().for_each(|part| part.fill(0.0));
            // Each task packs the vectors' entries for its two bands, which is a small part of its work.
            let pack = |band: &Range<usize>| {
                Block::<f64>::of(vectors.slice(s![.., band.clone()]).t().into())
            };
            let (across, down) = (pack(columns)?, pack(rows)?);
            let add = |tile: ArrayView2<f64>, (block, first_line), out: &mut [f64], ahead| {
                let out = ArrayViewMut2::from_shape((tile.nrows(), count), out).expect("it fits");
                let how = Product { add: true, first_line, upper: false };
                multiply(tile, block, out, how, ahead);
            };
            let below = |j: usize| (rows.start.max(j)..rows.end).step_by(SIDE).map(move |i| (i, j));
            let mut corners = columns.clone().step_by(SIDE).flat_map(below).peekable();
            while let Some((i, j)) = corners.next() {
                let next = corners.peek().map(|&(i, j)| Lookahead::over(self.tile(i, j).into()));
                let (tile, [early, late]) =
                    (self.tile(i, j), next.unwrap_or(Lookahead::none()).halves());
                add(
                    tile,
                    (&across, j - columns.start),
                    &mut own[(i - rows.start) * count..],
                    early,
                );
                if i > j {
                    let out = mirrored.as_deref_mut().unwrap_or(own);
                    add(
                        tile.t(),
                        (&down, i - rows.start),
                        &mut out[(j - columns.start) * count..],
                        late,
                    );
                }
            }
            Ok(())
        })?;
        let (mut out, split) =
            (cx.zeros(count, order)?, Split::new(order, count * (12 * bands.len() + 32), 8));
        let parts = split.parts().zip(out.axis_chunks_iter_mut(Axis(1), split.size));
        cx.each(parts, |(rows, mut out)| {
            let mut sums = Array2::zeros((rows.len(), count));
            vectorized(
                #[inline(always)]
                || {
                    let sums = sums.as_slice_mut().expect("row-major");
                    for layer in partial.chunks(order * count) {
                        axpy(sums, 1.0, &layer[rows.start * count..]);
                    }
                    sums.iter_mut().for_each(|sum| *sum *= factor);
                },
            );
            transpose(sums.view(), out.view_mut());
            Ok(())
        })?;
        *self.spare.lock().expect("never poisoned") = partial;
        Ok(out)
    }

    /// Both triangles, times `factor`.
    pub fn to_full<T: Real>(&self, cx: &Ctx, factor: f64) -> Result<Array2<T>> {
        let mut full = cx.zeros(self.order, self.order)?;
        cx.each(full.axis_chunks_iter_mut(Axis(0), SIDE).enumerate(), |(strip, mut out)| {
            let row = strip * SIDE;
            for column in (0..self.order).step_by(SIDE) {
                let tile = self.tile(row.max(column), row.min(column));
                let tile = if column > row { tile.reversed_axes() } else { tile };
                let mut out = out.slice_mut(s![.., self.span(column)]);
                out.zip_mut_with(&tile, |to, from| *to = T::of(factor * from));
            }
            Ok(())
        })?;
        Ok(full)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::testing::*;

    /// From the lower triangle alone.
    fn tiled(matrix: &Array2<f64>) -> Symmetric {
        let triangle = lower(matrix);
        let fill = |rows: Range<usize>, columns: &Range<usize>, mut tile: ArrayViewMut2<f64>| {
            tile.assign(&triangle.slice(s![rows, columns.clone()]));
            Ok(())
        };
        Symmetric::build(&Ctx::default(), matrix.nrows(), Ok, fill).unwrap()
    }

    #[test]
    fn tiles_give_back_both_triangles() {
        for order in [1, SIDE, 2 * SIDE + 1] {
            let matrix = random_symmetric::<f64>(order, 0);
            let full = tiled(&matrix).to_full::<f32>(&Ctx::default(), 0.5).unwrap();
            assert_eq!(full, matrix.mapv(|entry| (0.5 * entry) as f32));
        }
    }

    #[test]
    fn a_product_uses_each_tile_and_its_mirror_image() {
        for (order, count) in [(5, 9), (2 * SIDE + 3, 3), (4 * SIDE + 1, 1)] {
            let (matrix, vectors) = (random_symmetric(order, 0), uniform((count, order), 1));
            let (tiles, expected) = (tiled(&matrix), vectors.dot(&matrix));
            on_each_instruction_set(|_| {
                assert_close(
                    &tiles.times(&Ctx::default(), vectors.view()).unwrap(),
                    &expected,
                    1e-13,
                );
            });
        }
    }
}
