//! Rows that are copies of others, as after resampling or joining a table twice. A copy repeats its
//! row's noise, which would then pass for components.

use ndarray::{Array2, ArrayView1};

use crate::error::Result;
use crate::memory::{collect, select};
use crate::parallel::Ctx;
use crate::random::Random;

/// Fewer distinct rows than this are a design, whose rank is the count.
const FEWEST_DISTINCT: usize = 20;
/// Rows are a design too where each has more copies than this on average.
const MOST_COPIES: usize = 20;
/// A repeated row is a copy if independent columns would repeat it with a chance below this.
const CHANCE: f64 = 1e-2;

/// An entry's bits, which are the same for every NaN.
fn bits(value: &f64) -> u64 {
    if value.is_nan() { u64::MAX } else { value.to_bits() }
}

/// Equal rows get equal hashes. Two others do so about once in 2⁶⁴ pairs.
fn hash(row: ArrayView1<f64>) -> u64 {
    row.fold(0, |hash, value| Random::new(hash ^ bits(value)).bits())
}

/// The table without the later copies of its rows. Rows that are equal by chance, as ratings and
/// counts often are, all stay.
pub fn without_copies(cx: &Ctx, table: Array2<f64>) -> Result<Array2<f64>> {
    let rows = table.nrows();
    let mut order = collect(table.outer_iter().map(hash).zip(0..rows))?;
    order.sort_unstable();
    let mut kinds = crate::memory::with_capacity(rows)?;
    kinds.extend(order.chunk_by(|a, b| a.0 == b.0));
    if kinds.len() == rows || kinds.len() < FEWEST_DISTINCT.max(rows / MOST_COPIES) {
        return Ok(table);
    }
    // The logarithm of each distinct row's chance, times the number of pairs of rows.
    let mut chances = collect(kinds.iter().map(|_| 2.0 * (rows as f64).ln()))?;
    for column in table.columns() {
        let mut values =
            collect(kinds.iter().map(|kind| bits(&column[kind[0].1])).zip(0..kinds.len()))?;
        values.sort_unstable();
        for equal in values.chunk_by(|a, b| a.0 == b.0) {
            let frequency = (equal.len() as f64 / kinds.len() as f64).ln();
            equal.iter().for_each(|&(_, kind)| chances[kind] += frequency);
        }
        cx.check()?;
    }
    let mut kept = crate::memory::with_capacity(rows)?;
    for (kind, chance) in kinds.iter().zip(chances) {
        let count = if chance < CHANCE.ln() { 1 } else { kind.len() };
        kept.extend(kind[..count].iter().map(|&(_, row)| row));
    }
    kept.sort_unstable();
    select(table.view(), &kept)
}

#[cfg(test)]
mod tests {
    use ndarray::{Axis, concatenate};

    use super::*;
    use crate::kernels::testing::uniform;

    #[test]
    fn copies_go_and_chance_ties_stay() {
        let twice = |rows: &Array2<f64>| concatenate![Axis(0), *rows, *rows];
        let (cx, rows) = (&Ctx::default(), uniform::<f64>((60, 8), 0));
        assert_eq!(without_copies(cx, twice(&rows)).unwrap(), rows);
        let signs = twice(&rows.mapv(f64::signum));
        assert_eq!(without_copies(cx, signs.clone()).unwrap(), signs);
    }
}
