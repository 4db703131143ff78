//! A large symmetric matrix, held as the square tiles of its lower triangle.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::block::Block;
use super::cross::mirror_lower;
use super::tile::{Product, multiply};
use super::tuning::symmetric::SIDE;
use super::view::Lookahead;
use crate::error::Result;
use crate::memory::zeros;
use crate::parallel::{Ctx, Split};
use crate::real::Real;

pub struct Symmetric {
    pub order: usize,
    /// The row and column at which each tile starts.
    corners: Vec<(usize, usize)>,
    entries: Vec<f64>,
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
        let matrix = Self { order, corners, entries: Vec::new() };
        let split = Split::new(matrix.corners.len(), 16 * SIDE * SIDE, 8);
        let parts =
            matrix.corners.chunks(split.size).zip(entries.chunks_mut(split.size * SIDE * SIDE));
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

    fn tile(&self, index: usize) -> (Range<usize>, Range<usize>, ArrayView2<'_, f64>) {
        let (rows, columns) = (self.span(self.corners[index].0), self.span(self.corners[index].1));
        let tile = ArrayView2::from_shape(
            (rows.len(), columns.len()),
            &self.entries[index * SIDE * SIDE..],
        );
        (rows, columns, tile.expect("it fits a tile"))
    }

    /// `vectors·matrix`.
    pub fn times(&self, cx: &Ctx, vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
        let (count, across) = (vectors.nrows(), Block::<f64>::of(vectors.t().into())?);
        let part = |tiles: Range<usize>| {
            let mut total = zeros::<f64>(self.order, count)?;
            for index in tiles {
                let (rows, columns, tile) = self.tile(index);
                let next = self.tile((index + 1).min(self.corners.len() - 1)).2;
                let [early, late] = Lookahead::over(next.into()).halves();
                let from = |first_line| Product { add: true, first_line, upper: false };
                let out = total.slice_mut(s![rows.clone(), ..]);
                multiply(tile, &across, out, from(columns.start), early);
                if rows != columns {
                    let out = total.slice_mut(s![columns, ..]);
                    multiply(tile.t(), &across, out, from(rows.start), late);
                }
                cx.check()?;
            }
            Ok(total)
        };
        // A part must outweigh the private total that it fills.
        let least = (24 * self.order * count).div_ceil(SIDE * SIDE * 4);
        let split = Split::new(self.corners.len(), 2 * SIDE * SIDE * count, least);
        let total = cx.reduce(split, part, |a, b| Ok(a + b))?;
        cx.copy(total.t())
    }

    /// Both triangles, times `factor`.
    pub fn to_full<T: Real>(&self, cx: &Ctx, factor: f64) -> Result<Array2<T>> {
        let mut full = cx.zeros(self.order, self.order)?;
        cx.each(full.axis_chunks_iter_mut(Axis(0), SIDE).enumerate(), |(strip, mut out)| {
            let row = strip * SIDE;
            for column in (0..self.order).step_by(SIDE) {
                let place = (row.min(column), row.max(column));
                let tile = self.tile(self.corners.partition_point(|c| (c.1, c.0) < place)).2;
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
        for (order, count) in [(5, 9), (2 * SIDE + 3, 3)] {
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
