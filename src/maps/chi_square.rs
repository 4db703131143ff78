//! The χ² distribution, and values of equal tail probability at other degrees of freedom.
//! It works on logarithms, so that values far out in the tail stay finite.

/// Series and fractions stop at this relative step, and Newton's method at its root.
const SETTLED: f64 = 1e-15;

/// `ln Γ(a)`, by Stirling's series from 12 up.
fn ln_gamma(a: f64) -> f64 {
    if a < 12.0 {
        return ln_gamma(a + 1.0) - a.ln();
    }
    let r = (a * a).recip();
    let series = (1.0 / 12.0 - r * (1.0 / 360.0 - r * (1.0 / 1260.0 - r / 1680.0))) / a;
    (a - 0.5) * a.ln() - a + 0.5 * std::f64::consts::TAU.ln() + series
}

/// For a gamma variable of shape `a`: the log odds of lying below `x`, and their slope in `ln x`.
fn log_odds(a: f64, x: f64) -> (f64, f64) {
    let density = a * x.ln() - x - ln_gamma(a);
    let other = |log: f64| (-log.exp()).ln_1p();
    if x < a + 1.0 {
        let (mut term, mut sum, mut n) = (a.recip(), a.recip(), a);
        while term > SETTLED * sum {
            n += 1.0;
            term *= x / n;
            sum += term;
        }
        let below = density + sum.ln();
        return (below - other(below), sum.recip() * (-other(below)).exp());
    }
    // Lentz's method for the continued fraction of the upper tail.
    let (mut b, mut c, mut n) = (x + 1.0 - a, f64::INFINITY, 0.0);
    let (mut d, mut fraction) = (b.recip(), b.recip());
    loop {
        (n, b) = (n + 1.0, b + 2.0);
        (d, c) = ((b - n * (n - a) * d).recip(), b - n * (n - a) / c);
        fraction *= c * d;
        if (c * d - 1.0).abs() <= 4.0 * SETTLED || (c * d).is_nan() {
            let above = density + fraction.ln();
            return (other(above) - above, fraction.recip() * (-other(above)).exp());
        }
    }
}

/// The value of χ²(`to`) that is as rare as `value` is of χ²(`from`); 0 if `from` is 0.
pub fn carried(value: f64, from: usize, to: usize) -> f64 {
    if from == 0 || to == 0 || value <= 0.0 {
        return 0.0;
    }
    if from == to || !value.is_finite() {
        return value;
    }
    let (a, b, x) = (0.5 * from as f64, 0.5 * to as f64, 0.5 * value);
    2.0 * with_odds(b, log_odds(a, x).0, if x < a { x * b / a } else { x - a + b })
}

/// The probability of lying below `value`.
pub fn below(value: f64, freedom: usize) -> f64 {
    (1.0 + (-log_odds(0.5 * freedom as f64, 0.5 * value).0).exp()).recip()
}

/// The value that this `fraction` lies below.
pub fn quantile(fraction: f64, freedom: usize) -> f64 {
    2.0 * with_odds(0.5 * freedom as f64, (fraction / (1.0 - fraction)).ln(), 0.5 * freedom as f64)
}

/// The gamma value of shape `b` with these log odds, by Newton's method from `y`.
fn with_odds(b: f64, wanted: f64, mut y: f64) -> f64 {
    for _ in 0..500 {
        let (odds, slope) = log_odds(b, y);
        let step = (wanted - odds) / slope;
        y *= step.clamp(-20.0, 1.0).exp();
        if step.abs() < SETTLED.sqrt() {
            break;
        }
    }
    y
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_those_of_the_tables() {
        for (freedom, value) in [(1, 5.023_886_187), (3, 9.348_403_604), (100, 129.561_197_19)] {
            assert!((quantile(0.975, freedom) - value).abs() < 1e-7);
            assert!((below(value, freedom) - 0.975).abs() < 1e-9);
        }
    }

    /// The upper tails of χ²(2) and χ²(4) are `exp(−x/2)` and `exp(−x/2)·(1 + x/2)`.
    #[test]
    fn tails_agree_with_their_closed_forms() {
        for value in [1e-6, 0.3, 2.0, 9.0, 80.0, 1e4, 1e200] {
            let half = 0.5 * carried(value, 2, 4);
            assert!((half - half.ln_1p() - 0.5 * value).abs() < 1e-9 * value);
            assert!((carried(carried(value, 3, 401), 401, 3) / value - 1.0).abs() < 1e-8);
        }
    }
}
