//! The methods for categories, counts and distances, through the public API.

use pcakit::ndarray::{Array2, array};
use pcakit::{
    Ca, CaOptions, ClassicalMds, ClassicalMdsOptions, Error, Famd, FamdOptions, Fit, Mca,
    McaOptions, Scores,
};

fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-12, "{found} is not {expected}");
}

#[test]
fn two_columns_give_one_plus_their_correlation() {
    // The indicator of 7 has a correlation of 4/√17 with the first column.
    let rows = array![[1.0, 3.0], [2.0, 3.0], [5.0, 7.0], [6.0, 7.0]];
    let mut options = FamdOptions::default();
    options.categorical = vec![1];
    let famd = Famd::fit(rows.view(), &options).unwrap();
    assert_near(famd.axes().explained_variance()[0], 1.0 + 4.0 / 17f64.sqrt());
    assert!(famd.expanded_columns().eq([(0, None), (1, Some(3.0)), (1, Some(7.0))]));
    let unknown = array![[f64::NAN, 4.0]];
    assert_eq!(famd.transform(unknown.view()).unwrap(), Array2::<f64>::zeros((1, 2)));
}

#[test]
fn the_mca_of_two_columns_follows_from_the_ca_of_their_counts() {
    let counts = array![[3.0, 1.0], [1.0, 3.0]];
    let ca = Ca::fit(counts.view(), &CaOptions::default()).unwrap();
    assert_near(ca.axes().explained_variance()[0], 0.25);
    assert_near(ca.column_coordinates()[[0, 0]], 0.5);
    let rows = Array2::from_shape_fn((8, 2), |(i, j)| f32::from((i + j) % 8 < 4));
    let mca = Mca::fit(rows.view(), &McaOptions::default()).unwrap();
    assert_near(mca.axes().explained_variance()[0], 0.75);
    let empty = ca.transform(array![[1.0, 0.0], [0.0, 0.0]].view());
    assert!(matches!(empty, Err(Error::EmptyRow { row: 1, .. })));
}

#[test]
fn points_on_a_line_are_found_from_their_distances() {
    let mut options = ClassicalMdsOptions::default();
    (options.count, options.precomputed) = (1, true);
    let distances = array![[0.0, 1.0, 5.0], [1.0, 0.0, 4.0], [5.0, 4.0, 0.0]];
    let mds = ClassicalMds::fit(distances.view(), &options).unwrap();
    assert_near(mds.eigenvalues()[0], 14.0);
    assert_near(mds.embedding()[[2, 0]], 3.0);
    assert_near(mds.transform(array![[3.0, 2.0, 2.0]].view()).unwrap()[[0, 0]], 1.0);
}
