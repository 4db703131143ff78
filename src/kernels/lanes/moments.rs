//! The mean and the cross products of a few columns, one table per lane, summed in registers.

use pulp::{Simd, with_simd};

use super::{LANES, Lanes};
use crate::kernels::simd::Cpu;
use crate::kernels::view::Lookahead;

/// The most columns whose sums fit in registers.
pub const FEW: usize = 4;

/// About the mean of the first pass: what is left of the mean, and the lower triangle of products.
#[derive(Default)]
pub struct FewMoments {
    pub mean: [Lanes; FEW],
    pub mean_low: [Lanes; FEW],
    pub products: [[Lanes; FEW]; FEW],
}

/// Each lane has its own number of `rows` of `columns` entries. What lies past them is ignored.
#[with_simd(few_moments = Cpu)]
#[inline(always)]
pub fn few_moments_on<S: Simd>(
    simd: S,
    data: &[Lanes],
    (rows, columns): (Lanes, usize),
    out: &mut FewMoments,
    ahead: &mut Lookahead,
) {
    let ragged = Lanes::all((data.len() / columns) as f64).any_above(rows);
    macro_rules! of_width {
        ($($columns:literal)*) => {
            match (columns, ragged) {
                $(($columns, true) => sum::<S, $columns, true>(simd, data.as_chunks().0, rows, out, ahead),
                ($columns, false) => sum::<S, $columns, false>(simd, data.as_chunks().0, rows, out, ahead),)*
                _ => unreachable!("at most FEW columns"),
            }
        };
    }
    of_width!(1 2 3 4)
}

#[inline(always)]
fn sum<S: Simd, const D: usize, const RAGGED: bool>(
    simd: S,
    data: &[[Lanes; D]],
    rows: Lanes,
    out: &mut FewMoments,
    ahead: &mut Lookahead,
) {
    let (zero, one) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0));
    for part in 0..LANES / S::F64_LANES {
        let get = |lanes: &Lanes| bytemuck::cast_slice::<_, S::f64s>(&lanes.0)[part];
        let set = |lanes: &mut Lanes, value| {
            bytemuck::cast_slice_mut::<_, S::f64s>(&mut lanes.0)[part] = value
        };
        let (rows, mut index) = (get(&rows), zero);
        macro_rules! deviation {
            ($entry:expr, $from:expr) => {{
                let deviation = simd.sub_f64s(get(&$entry), $from);
                match RAGGED {
                    true => simd.select_f64s(simd.less_than_f64s(index, rows), deviation, zero),
                    false => deviation,
                }
            }};
        }
        // Deviations from the first row keep the mean of a constant column exact.
        let (mut mean, mut sums) = ([zero; D], [zero; D]);
        for j in 0..D {
            mean[j] = get(&data[0][j]);
        }
        for row in data {
            for j in 0..D {
                sums[j] = simd.add_f64s(sums[j], deviation!(row[j], mean[j]));
            }
            index = simd.add_f64s(index, one);
        }
        let weight = simd.div_f64s(one, simd.max_f64s(rows, one));
        for j in 0..D {
            mean[j] = simd.mul_add_e_f64s(sums[j], weight, mean[j]);
        }
        let (mut sums, mut products) = ([zero; D], [[zero; D]; D]);
        index = zero;
        for pair in data.chunks(2) {
            ahead.fetch(1);
            for row in pair {
                let mut entries = [zero; D];
                for p in 0..D {
                    entries[p] = deviation!(row[p], mean[p]);
                    sums[p] = simd.add_f64s(sums[p], entries[p]);
                    for q in 0..D {
                        if q <= p {
                            products[p][q] =
                                simd.mul_add_e_f64s(entries[p], entries[q], products[p][q]);
                        }
                    }
                }
                index = simd.add_f64s(index, one);
            }
        }
        for p in 0..D {
            set(&mut out.mean[p], mean[p]);
            set(&mut out.mean_low[p], simd.mul_f64s(sums[p], weight));
            for q in 0..D {
                set(&mut out.products[p][q], products[p][q]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Axis, s};

    use super::*;
    use crate::kernels::testing::*;

    fn moments(tables: &[Array2<f64>; LANES], rows: [usize; LANES]) -> FewMoments {
        let entry = |at| Lanes(tables.each_ref().map(|table| table.as_slice().unwrap()[at]));
        let data: Vec<_> = (0..tables[0].len()).map(entry).collect();
        let (shape, mut out) =
            ((Lanes(rows.map(|n| n as f64)), tables[0].ncols()), FewMoments::default());
        few_moments(&data, shape, &mut out, &mut Lookahead::none());
        out
    }

    #[test]
    fn each_lane_sums_its_own_rows_only() {
        for (columns, rows) in
            (1..=FEW).flat_map(|d| [(d, [9; LANES]), (d, [9, 1, 2, 8, 5, 9, 3, 4])])
        {
            let tables = std::array::from_fn(|lane| {
                let mut table = uniform::<f64>((9, columns), lane as u64) + 3.0;
                table.slice_mut(s![rows[lane].., ..]).fill(f64::NAN);
                table
            });
            on_each_instruction_set(|_| {
                let found = moments(&tables, rows);
                for lane in 0..LANES {
                    let table = tables[lane].slice(s![..rows[lane], ..]);
                    let mean = table.mean_axis(Axis(0)).unwrap();
                    assert_values(&found.mean.map(|x| x.0[lane])[..columns], &mean.to_vec(), 1e-14);
                    let entry = |(p, q): (usize, usize)| found.products[p][q].0[lane];
                    let products = Array2::from_shape_fn((columns, columns), entry);
                    assert_close(&products, &lower(&plain_cross(&(&table - &mean))), 1e-14);
                }
            });
        }
    }

    #[test]
    fn a_constant_mean_is_exact_and_a_distant_one_has_a_second_term() {
        let far = 2f64.powi(52);
        let table = ndarray::array![[0.1, far], [0.1, far], [0.1, far + 1.0]];
        on_each_instruction_set(|_| {
            let found = moments(&std::array::from_fn(|_| table.clone()), [3; LANES]);
            assert_eq!((found.mean[0].0, found.products[0][0].0), ([0.1; LANES], [0.0; LANES]));
            assert_eq!((found.mean[1].0, found.mean_low[1].0), ([far; LANES], [1.0 / 3.0; LANES]));
        });
    }
}
