//! Limited-memory BFGS (Nocedal, 1980), for a smooth function whose arguments may have lower
//! bounds.

use std::collections::VecDeque;

use ndarray::{Array1, Zip};

use crate::error::Result;
use crate::parallel::Ctx;
use crate::real::largest;

/// The correction pairs that are kept to approximate the inverse Hessian.
const MEMORY: usize = 12;
/// The line search shortens a step by this factor, at most this many times.
const BACKTRACKING: (f64, usize) = (0.3, 16);

/// A function's value and gradient, and whatever else was found on the way to them.
pub type Probe<P> = (f64, Array1<f64>, P);

/// The point at which the minimization ended.
pub struct Minimum<P> {
    pub at: Array1<f64>,
    pub value: f64,
    pub found: P,
    /// The value after each step.
    pub history: Vec<f64>,
    pub settled: bool,
}

/// Minimizes `function` until no entry of the projected gradient is above `tolerance`. No argument
/// moves by more than 1 in a step.
pub fn lbfgs<P>(
    cx: &Ctx,
    (mut at, floors): (Array1<f64>, &Array1<f64>),
    (tolerance, most_steps): (f64, usize),
    function: impl Fn(&Array1<f64>) -> Result<Probe<P>>,
) -> Result<Minimum<P>> {
    let probe = |at: &Array1<f64>| -> Result<Probe<P>> {
        let (value, mut gradient, found) = function(at)?;
        Zip::from(&mut gradient).and(at).and(floors).for_each(|gradient, at, floor| {
            *gradient = if at <= floor { gradient.min(0.0) } else { *gradient };
        });
        Ok((value, gradient, found))
    };
    let (mut value, mut gradient, mut found) = probe(&at)?;
    let (mut history, mut memory) = (Vec::new(), VecDeque::<[Array1<f64>; 2]>::new());
    let mut settled = largest(&gradient) < tolerance;
    while !settled && history.len() < most_steps {
        let (mut direction, mut parts) = (-&gradient, Vec::new());
        for [step, change] in memory.iter().rev() {
            parts.push(step.dot(&direction) / step.dot(change));
            direction.scaled_add(-parts[parts.len() - 1], change);
        }
        direction *=
            memory.back().map_or(1.0, |[step, change]| step.dot(change) / change.dot(change));
        for ([step, change], part) in memory.iter().zip(parts.iter().rev()) {
            let back = change.dot(&direction) / step.dot(change);
            direction.scaled_add(part - back, step);
        }
        let (mut length, mut next) = (largest(&direction).max(1.0).recip(), None);
        for _ in 0..BACKTRACKING.1 {
            let moved = Zip::from(&at).and(&direction).and(floors);
            let moved = moved.map_collect(|at, step, floor| floor.max(at + step * length));
            next = Some((probe(&moved)?, moved)).filter(|(probed, _)| probed.0 < value);
            if next.is_some() {
                break;
            }
            length *= BACKTRACKING.0;
        }
        let Some((probed, moved)) = next else {
            // Where not even steepest descent lowers the value, only rounding is left.
            settled = memory.is_empty();
            memory.clear();
            continue;
        };
        let pair = [&moved - &at, &probed.1 - &gradient];
        if pair[0].dot(&pair[1]) > 0.0 {
            memory.push_back(pair);
            memory.drain(..memory.len().saturating_sub(MEMORY));
        }
        ((value, gradient, found), at) = (probed, moved);
        history.push(value);
        settled = largest(&gradient) < tolerance;
        cx.check()?;
    }
    Ok(Minimum { at, value, found, history, settled })
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn it_follows_a_curved_valley_to_its_end_or_to_a_floor() {
        let rosenbrock = |at: &Array1<f64>| {
            let (x, off) = (at[0], at[1] - at[0] * at[0]);
            let gradient = array![2.0 * (x - 1.0) - 400.0 * x * off, 200.0 * off];
            Ok(((x - 1.0).powi(2) + 100.0 * off * off, gradient, ()))
        };
        for (floor, end) in [(f64::NEG_INFINITY, 1.0), (1.5, 1.5)] {
            let start = (array![2.0, -1.0], &array![floor, f64::NEG_INFINITY]);
            let found = lbfgs(&Ctx::default(), start, (1e-9, 500), rosenbrock).unwrap();
            assert!(found.settled && largest(&(found.at - array![end, end * end])) < 1e-6);
        }
    }
}
