//! Sorting by a float key. A sort is long to compile, so all callers share these.

/// The indices below `len` in ascending order of their `key`. Ties keep their order.
pub fn ascending(len: usize, key: &dyn Fn(usize) -> f64) -> Vec<usize> {
    let mut order: Vec<_> = (0..len).collect();
    order.sort_unstable_by(|&a, &b| key(a).total_cmp(&key(b)).then(a.cmp(&b)));
    order
}

/// `items` in ascending order of their `key`. Ties keep their order.
pub fn sorted<T>(items: Vec<T>, key: impl Fn(&T) -> f64) -> Vec<T> {
    let order = ascending(items.len(), &|index| key(&items[index]));
    let mut items: Vec<_> = items.into_iter().map(Some).collect();
    order.into_iter().filter_map(|index| items[index].take()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_keep_their_order() {
        let found = sorted((0..100).collect(), |&item| -f64::from(item % 2));
        assert!(found.into_iter().eq((1..100).step_by(2).chain((0..100).step_by(2))));
    }
}
