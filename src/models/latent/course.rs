//! The attributes that say how a fit of a latent model went.

use super::distribution::Fitted;
use crate::state::model;

model! {
    /// The convergence history of a fit by EM. A closed form counts as one step.
    pub struct Course {
        /// The log-likelihood after each step, summed over rows.
        history: Vec<f64> = log_likelihood_history_.exact;
        converged: bool = converged_;
        /// Whether the steps ended by the tolerance, and not by their limit.
        settled: bool;
        /// The clusters whose noise variance is only a floor.
        floored: Vec<usize>;
    }
    derived {
        n_iter_: usize = |m| m.history.len();
        log_likelihood_.exact: f64 = |m| m.history[m.history.len() - 1];
    }
    notes {
        settled: bool = |m| m.settled;
        floored: Vec<usize> = |m| m.floored.clone();
    }
}

impl From<Fitted> for Course {
    fn from(fitted: Fitted) -> Self {
        let Fitted { history, settled, floored, .. } = fitted;
        Self { converged: settled && floored.is_empty(), history, settled, floored }
    }
}
