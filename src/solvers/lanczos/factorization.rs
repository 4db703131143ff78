//! The block Lanczos factorization `V·A = T·V + E·R`, with full reorthogonalization.
//!
//! The rows of `V` are an orthonormal basis, orthogonal to the locked eigenvectors. `T = V·A·Vᵀ` is
//! the projected matrix. The residual block `R` is the part of the newest block's image that lies
//! outside the basis, and `E` places it in that block's rows. Nothing here decides when to stop.

use ndarray::{Array2, ArrayView2, Axis, s};

use super::passes::{dots, fetched, orthonormalizing_map, sum_by_columns};
use crate::error::Result;
use crate::kernels::gemm::gemm;
use crate::kernels::tuning::product::DOT_DEPTH;
use crate::kernels::{Update, product, product_into};
use crate::memory::{copy, zeros};
use crate::parallel::Ctx;
use crate::real::largest;
use crate::solvers::eigh::{Pairs, eigh_top};
use crate::solvers::orthonormal::{apply_in_place, orthonormalize};

/// The most rounds of orthogonalizing a block. Two suffice unless the block lay within the basis.
const MOST_ROUNDS: usize = 8;
/// Removing components under this size cancels nothing, so it leaves no rounding along the basis.
const SMALL_OVERLAP: f64 = 0.1;
/// Removing components of size `c` spoils orthonormality by `c²`, which is rounding under this
/// size.
const HARMLESS_OVERLAP: f64 = 1e-8;

/// Multiplies vectors, in rows, by the operator.
pub type Apply<'a> = &'a (dyn Fn(ArrayView2<f64>) -> Result<Array2<f64>> + Sync);

pub struct Factorization<'a> {
    cx: &'a Ctx,
    /// The locked vectors, then `V`, then the next block.
    vectors: Array2<f64>,
    locked: usize,
    block: usize,
    /// The rows of `V`.
    pub size: usize,
    /// For each row of `T`, the first column that is not zero, and the entries from there on. Entries
    /// past the diagonal are the mirror images of later rows', and are not used.
    projected: Vec<(usize, Vec<f64>)>,
    residual: Array2<f64>,
    /// The next block couples with the rows of `V` from here on, and only by rounding with others.
    coupled: usize,
    /// The products with the operator so far, over all levels.
    pub products: usize,
}

impl<'a> Factorization<'a> {
    /// Makes room for `rows` vectors of length `order`, the locked ones and the next block
    /// included.
    pub fn new(cx: &'a Ctx, (rows, order): (usize, usize), block: usize) -> Result<Self> {
        Ok(Self {
            cx,
            vectors: cx.zeros(rows, order)?,
            locked: 0,
            block,
            size: 0,
            projected: Vec::new(),
            residual: Array2::default((0, 0)),
            coupled: 0,
            products: 0,
        })
    }

    /// The most rows that `V` can have.
    pub fn capacity(&self) -> usize {
        self.vectors.nrows() - self.locked - self.block
    }

    pub fn locked_vectors(&self) -> ArrayView2<'_, f64> {
        self.vectors.slice(s![..self.locked, ..])
    }

    fn next_block(&self) -> ArrayView2<'_, f64> {
        let first = self.locked + self.size;
        self.vectors.slice(s![first..first + self.block, ..])
    }

    /// Empties the basis, and takes `start` as the next block.
    pub fn start(&mut self, start: Array2<f64>) -> Result<()> {
        (self.size, self.coupled) = (0, 0);
        self.projected.clear();
        self.set_next_block(start)
    }

    /// Adds the next block to the basis, which takes one product with the operator.
    pub fn extend(&mut self, apply: Apply) -> Result<()> {
        let (newest, image) = (self.size, apply(self.next_block())?);
        let mut image = if image.is_standard_layout() { image } else { copy(image.view())? };
        (self.size, self.products) = (self.size + self.block, self.products + 1);
        self.cx.check()?;
        if self.locked > 0 {
            self.project_out(&mut image, 0, self.locked)?;
        }
        let (coefficients, gram) = self.project_out_coupled(&mut image)?;
        self.projected.extend(coefficients.outer_iter().map(|row| (self.coupled, row.to_vec())));
        if !self.set_ordinary_block(&image, gram)? {
            self.set_next_block(copy(image.view())?)?;
        }
        (self.coupled, self.residual) = (newest, image);
        Ok(())
    }

    /// The `count` leading eigenpairs of `T`, the residual norms of their Ritz vectors, and the
    /// lowest eigenvalue of `T`.
    pub fn ritz_pairs(&self, count: usize) -> Result<(Pairs, Vec<f64>, f64)> {
        let mut projected = zeros(self.size, self.size)?;
        for (i, (first, row)) in self.projected.iter().enumerate() {
            for (j, &entry) in (*first..=i).zip(row) {
                (projected[[i, j]], projected[[j, i]]) = (entry, entry);
            }
        }
        let (pairs, lowest) = eigh_top(self.cx, projected, count, &|_| count)?;
        let coupling = product(self.cx, self.residual.view(), self.next_block().t())?;
        let newest = pairs.vectors.slice(s![.., self.size - self.block..]);
        let residuals = product(self.cx, newest, coupling.view())?;
        Ok((pairs, residuals.outer_iter().map(|r| r.dot(&r).sqrt()).collect(), lowest))
    }

    /// Thick restart (Wu and Simon, 2000): shrinks the basis to its first `keep` Ritz vectors.
    pub fn restart(&mut self, ritz: &Pairs, keep: usize) -> Result<()> {
        let (next, first) = (copy(self.next_block())?, self.locked + keep);
        self.rotate(ritz, keep)?;
        self.vectors.slice_mut(s![first..first + self.block, ..]).assign(&next);
        self.projected = (0..keep).map(|i| (i, vec![ritz.values[i]])).collect();
        (self.size, self.coupled) = (keep, 0);
        Ok(())
    }

    /// Locks the first `count` Ritz vectors. [`Self::start`] must come before the next product.
    pub fn lock(&mut self, ritz: &Pairs, count: usize) -> Result<()> {
        self.rotate(ritz, count)?;
        self.locked += count;
        Ok(())
    }

    /// Replaces the first `count` rows of `V` with Ritz vectors.
    fn rotate(&mut self, ritz: &Pairs, count: usize) -> Result<()> {
        let mut basis = self.vectors.slice_mut(s![self.locked..self.locked + self.size, ..]);
        let rotated = product(self.cx, ritz.vectors.slice(s![..count, ..]), basis.view())?;
        self.cx.each_row(basis.slice_mut(s![..count, ..]), &|i, row| {
            row.copy_from_slice(rotated.row(i).to_slice().expect("row-major"));
        })
    }

    /// Removes from `block` its components along some stored vectors, and returns the coefficients.
    fn project_out(&self, block: &mut Array2<f64>, from: usize, to: usize) -> Result<Array2<f64>> {
        let rows = self.vectors.slice(s![from..to, ..]);
        let coefficients = product(self.cx, block.view(), rows.t())?;
        product_into(self.cx, block.view_mut(), Update::Subtract, coefficients.view(), rows)?;
        Ok(coefficients)
    }

    /// Removes from `block` its components along the rows of `V` that it couples with. Returns those
    /// coefficients, and the Gram matrix of what is left.
    fn project_out_coupled(&self, block: &mut Array2<f64>) -> Result<(Array2<f64>, Array2<f64>)> {
        let rows = self.vectors.slice(s![self.locked + self.coupled..self.locked + self.size, ..]);
        let coefficients =
            sum_by_columns(self.cx, block.view_mut(), rows.nrows(), &|columns, part| {
                dots(part.view(), &[rows.slice(s![.., columns])])
            })?;
        let gram = sum_by_columns(
            self.cx,
            block.view_mut(),
            rows.nrows() + self.block,
            &|columns, mut part| {
                gemm(
                    part.view_mut(),
                    Update::Subtract,
                    coefficients.view(),
                    rows.slice(s![.., columns]),
                );
                dots(part.view(), &[part.view()])
            },
        )?;
        Ok((coefficients, gram))
    }

    /// [`Self::set_next_block`] in two passes, for a block with this Gram matrix. Returns false
    /// unless the rows are independent and lie well outside the basis, as they nearly always do.
    ///
    /// The first pass is a step of Cholesky QR, which also measures the overlaps `C` of its result
    /// `Q` with the basis. The second removes those, and makes another step with `Q·Qᵀ − C·Cᵀ`.
    fn set_ordinary_block(&mut self, block: &Array2<f64>, gram: Array2<f64>) -> Result<bool> {
        let (cx, first) = (self.cx, self.locked + self.size);
        let Some(map) = orthonormalizing_map(cx, gram)? else { return Ok(false) };
        let (basis, mut next) =
            self.vectors.slice_mut(s![..first + self.block, ..]).split_at(Axis(0), first);
        let height = first + 2 * self.block;
        let products = sum_by_columns(cx, next.view_mut(), height, &|columns, mut part| {
            gemm(
                part.view_mut(),
                Update::Replace,
                map.view(),
                block.slice(s![.., columns.clone()]),
            );
            dots(part.view(), &[fetched(basis.slice(s![.., columns])), part.view()])
        })?;
        let (overlaps, gram) = products.view().split_at(Axis(1), first);
        let mut gram = gram.to_owned();
        gemm(gram.view_mut(), Update::Subtract, overlaps, overlaps.t());
        // This also bounds the overlaps, since the rows of `Q` were given unit length.
        let slight = largest(&(&gram - Array2::<f64>::eye(self.block))) < SMALL_OVERLAP.powi(2);
        let Some(map) = orthonormalizing_map(cx, gram)?.filter(|_| slight) else {
            return Ok(false);
        };
        sum_by_columns(cx, next, height, &|columns, mut part| {
            gemm(
                part.view_mut(),
                Update::Subtract,
                overlaps,
                fetched(basis.slice(s![.., columns])),
            );
            part.axis_chunks_iter_mut(Axis(1), DOT_DEPTH)
                .for_each(|piece| apply_in_place(map.view(), piece));
            Array2::default((0, 0))
        })?;
        Ok(true)
    }

    /// Orthonormalizes `block` against the locked vectors and `V`, and stores it after them.
    fn set_next_block(&mut self, mut block: Array2<f64>) -> Result<()> {
        let (first, mut overlap) = (self.locked + self.size, f64::INFINITY);
        for round in 0..MOST_ROUNDS {
            let seed = (self.products * MOST_ROUNDS + round) as u64;
            orthonormalize(self.cx, block.view_mut(), seed)?;
            if overlap < SMALL_OVERLAP {
                break;
            }
            overlap = largest(&self.project_out(&mut block, 0, first)?);
            if overlap < HARMLESS_OVERLAP {
                break;
            }
        }
        self.vectors.slice_mut(s![first..first + self.block, ..]).assign(&block);
        Ok(())
    }
}
