//! Weighted sums of the entries that are not missing.

use pulp::{Simd, with_simd};

use super::block::Block;
use super::simd::{Cpu, Float, lanes, load};

/// For each element of a row-major block, adds the `weights` of the lines that observe it to
/// `totals`, and their weighted distances from its pivot to `sums`. While a total is zero, the
/// pivot is the next observed entry. NaN and an element's marker are not observed, nor is a line of
/// no weight.
#[with_simd(add_observed = Cpu)]
#[inline(always)]
pub fn add_observed_on<S: Simd>(
    simd: S,
    block: &Block<f64>,
    weights: &[f64],
    markers: &[f64],
    state: [&mut [f64]; 3],
) {
    let (width, zero, [pivots, totals, sums]) = (lanes::<f64, S>(), simd.splat_f64s(0.0), state);
    assert!(weights.len() == block.lines);
    for element in (0..block.len).step_by(width) {
        let part = element..(element + width).min(block.len);
        let marker = f64::load_some(simd, &markers[part.clone()]);
        let mut pivot = f64::load_some(simd, &pivots[part.clone()]);
        let (mut total, mut sum) = (
            f64::load_some(simd, &totals[part.clone()]),
            f64::load_some(simd, &sums[part.clone()]),
        );
        for (line, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0) {
            let entries = &block.line(line)[part.clone()];
            let x = match part.len() == width {
                // SAFETY: these are a vector's worth of entries.
                true => unsafe { load::<f64, S>(entries.as_ptr()) },
                false => f64::load_some(simd, entries),
            };
            let seen =
                simd.and_m64s(simd.equal_f64s(x, x), simd.not_m64s(simd.equal_f64s(x, marker)));
            pivot = simd.select_f64s(simd.and_m64s(seen, simd.equal_f64s(total, zero)), x, pivot);
            let weight = simd.splat_f64s(weight);
            sum = simd.mul_add_e_f64s(
                weight,
                simd.select_f64s(seen, simd.sub_f64s(x, pivot), zero),
                sum,
            );
            total = simd.add_f64s(total, simd.select_f64s(seen, weight, zero));
        }
        f64::store_some(simd, &mut pivots[part.clone()], pivot);
        f64::store_some(simd, &mut totals[part.clone()], total);
        f64::store_some(simd, &mut sums[part], sum);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::testing::{assert_values, on_each_instruction_set, uniform};
    use crate::kernels::{Affine, Conversion};

    #[test]
    fn missing_values_are_left_out_of_means_and_filled_in_blocks() {
        let with_missing = |x: f64| {
            if x < -0.6 {
                f64::NAN
            } else if x > 0.7 {
                9.0
            } else {
                x
            }
        };
        let (table, markers) = (uniform::<f64>((30, 19), 0).mapv(with_missing), [9.0; 19]);
        let weights: Vec<_> = (0..30).map(|row| f64::from(row % 3)).collect();
        let mean = |j: usize| {
            let seen = || (0..30).filter(|&i| table[[i, j]] < 1.0);
            seen().map(|i| weights[i] * table[[i, j]]).sum::<f64>()
                / seen().map(|i| weights[i]).sum::<f64>()
        };
        let means: Vec<_> = (0..19).map(mean).collect();
        on_each_instruction_set(|_| {
            let (mut block, mut state) = (Block::<f64>::flat(30, 30).unwrap(), [[0.0; 19]; 3]);
            block.load(table.view().into(), Conversion::Copy);
            add_observed(&block, &weights, &markers, state.each_mut().map(|terms| &mut terms[..]));
            let found: Vec<_> = (0..19).map(|j| state[0][j] + state[2][j] / state[1][j]).collect();
            assert_values(&found, &means, 1e-14);
            let affine = Affine::new(&Default::default(), 19, |_| [1.0, 0.0, 1.0, 0.0])
                .unwrap()
                .filling(&markers, &means);
            let filled = ndarray::Array2::from_shape_fn((30, 19), |(i, j)| {
                Some(table[[i, j]]).filter(|&x| x < 1.0).unwrap_or(means[j])
            });
            block.load(table.view().into(), Conversion::Elements(&affine, 0));
            assert_eq!(block.view(), filled);
            block.load(table.t().into(), Conversion::Lines(&affine, 0));
            assert_eq!(block.view(), filled.t());
        });
    }
}
