//! Duplicate rows, as resampling or a join makes. A duplicate repeats its row's noise, which would
//! then pass for components.
//!
//! Rows of ratings or counts can also be equal by chance, and those all count. Where chance makes rows
//! equal, it far more often makes rows that agree in every other column. Duplication does not.

use ndarray::{Array2, ArrayView1, s};

use crate::error::Result;
use crate::memory::{collect, select, with_capacity};
use crate::parallel::Ctx;
use crate::random::Random;

/// Fewer distinct rows than this can be prototypes without noise, whose rank is the count.
const MOST_PROTOTYPES: usize = 10;
/// So few distinct rows are taken for prototypes if they occur more often than this on average.
const PROTOTYPE_REPEATS: usize = 3;

/// Equal entries, NaN included, get equal hashes. Others collide with a probability of about 2⁻⁶⁴.
fn hash(entries: ArrayView1<f64>) -> u64 {
    let bits = |value: f64| if value.is_nan() { u64::MAX } else { value.to_bits() };
    entries.fold(0, |hash, &value| Random::new(hash ^ bits(value)).bits())
}

/// The table with only the first occurrence of each duplicate row.
pub fn without_duplicates(cx: &Ctx, table: Array2<f64>) -> Result<Array2<f64>> {
    let rows = table.nrows();
    let sorted = |items: &mut dyn ExactSizeIterator<Item = (u64, usize)>| {
        let mut items = collect(items)?;
        items.sort_unstable();
        cx.check().map(|()| items)
    };
    let order = sorted(&mut table.outer_iter().map(hash).zip(0..rows))?;
    let mut kinds = with_capacity(rows)?;
    kinds.extend(order.chunk_by(|a, b| a.0 == b.0));
    let prototypes = kinds.len() < MOST_PROTOTYPES && rows > PROTOTYPE_REPEATS * kinds.len();
    if kinds.len() == rows || prototypes {
        return Ok(table);
    }
    let mut by_chance = collect(kinds.iter().map(|_| false))?;
    for first in 0..table.ncols().min(2) {
        let halves = kinds.iter().map(|kind| hash(table.slice(s![kind[0].1, first..;2])));
        let halves = sorted(&mut halves.zip(0..kinds.len()))?;
        let shared = halves.chunk_by(|a, b| a.0 == b.0).filter(|equal| equal.len() > 1);
        shared.flatten().for_each(|&(_, kind)| by_chance[kind] = true);
    }
    let mut kept = with_capacity(rows)?;
    for (kind, by_chance) in kinds.iter().zip(by_chance) {
        kept.extend(kind[..if by_chance { kind.len() } else { 1 }].iter().map(|&(_, row)| row));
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
    fn duplicates_go() {
        let rows = uniform::<f64>((60, 8), 0);
        let twice = concatenate![Axis(0), rows, rows];
        assert_eq!(without_duplicates(&Ctx::default(), twice).unwrap(), rows);
    }

    #[test]
    fn chance_ties_of_correlated_items_stay() {
        let items =
            (uniform::<f64>((2000, 40), 0) + uniform::<f64>((2000, 1), 1)).mapv(f64::signum);
        let kept = without_duplicates(&Ctx::default(), items.clone()).unwrap();
        assert!(items.outer_iter().filter(|row| row.sum() == 40.0).count() > 20);
        assert!(kept.nrows() >= 1995, "{}", kept.nrows());
    }
}
