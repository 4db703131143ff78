//! Probabilistic PCA and mixtures of it: `x = mean + W·z + noise`, with `z ~ N(0, I)` and noise of
//! one variance in every column. NaN is a missing cell.

mod em;
mod infer;
pub mod mixture;
mod observed;
mod posterior;
pub mod ppca;

use ndarray::{Array1, Array2};

pub use infer::{Wanted, infer};

use crate::data::Frame;
use crate::error::{Result, require};

/// One flat Gaussian, in framed units.
#[derive(Debug, Clone)]
pub struct Piece {
    pub weight: f64,
    pub mean: Array1<f64>,
    /// `Wᵀ`.
    pub loadings: Array2<f64>,
    /// The noise variance.
    pub noise: f64,
}

/// Pieces, and the frame that they live in.
#[derive(Debug, Clone)]
pub struct Model {
    pub frame: Frame,
    pub pieces: Vec<Piece>,
}

/// When an iteration stops.
#[derive(Clone, Copy)]
pub struct Stopping {
    /// The change in mean log-likelihood per row.
    pub tolerance: f64,
    pub most_steps: usize,
}

/// A model, and the fit that led to it.
#[derive(Debug, Clone)]
pub struct Fitted {
    pub model: Model,
    /// The log-likelihood after each step, summed over rows, in the data's units.
    pub history: Vec<f64>,
    pub converged: bool,
}

impl Model {
    fn latent(&self) -> usize {
        self.pieces[0].loadings.nrows()
    }

    fn check(&self, columns: usize) -> Result<()> {
        require!(!self.pieces.is_empty(), "the model has no pieces");
        let fits = |piece: &Piece| {
            piece.mean.len() == columns
                && piece.loadings.dim() == (self.latent(), columns)
                && piece.noise > 0.0
        };
        require!(
            self.frame.columns() == columns && self.pieces.iter().all(fits),
            "the model's arrays do not fit each other, or the {columns} columns of X"
        );
        Ok(())
    }

    /// What each observed cell of a column adds to a log density when it is framed.
    fn log_gains(&self) -> Vec<f64> {
        self.frame
            .unit
            .iter()
            .zip(&self.frame.gain)
            .map(|(unit, gain)| unit.ln() + gain.ln())
            .collect()
    }
}

impl Fitted {
    pub fn log_likelihood(&self) -> f64 {
        self.history[self.history.len() - 1]
    }
}
