//! Rewritable streams keep the bound, however often their values are mixed with others and compressed again.

use eddypack::{Bound, Codec, Element, Field, Options};
use ndarray::Zip;
use proptest::prelude::*;

use crate::bounds::{Case, cases, seeded};
use crate::fields::*;

/// Every round overwrites some cells with values of another size, or takes those out again.
fn rewrite<T: Element>(case: &Case) {
    let bound = match case.options.bound {
        Bound::Absolute(size) | Bound::Relative(size) | Bound::Pointwise(size) => Bound::Absolute(size),
        other => other,
    };
    let options = Options { bound, codec: None, rewritable: true, ..case.options.clone() };
    let (first, mut random) = (case.field::<T>(), fastrand::Rng::with_seed(1));
    let changes = first.map(|_| random.u8(..) < 9);
    let mut stored = decompress::<T>(&round_trip(&first, &options));
    for scale in [3.0, -1e3, 1e9, 0.0, f64::NAN, 1e-3, 1.0] {
        Zip::from(&mut stored).and(&first).and(&changes).for_each(|stored, &first, &changes| {
            if changes {
                *stored = T::from_f64(scale * first.into());
            }
        });
        stored = decompress::<T>(&round_trip(&stored, &options));
        Zip::from(&stored).and(&first).and(&changes).for_each(|&is, &was, &changes| {
            let near = matches!(bound, Bound::Absolute(size) if (is.into() - was.into()).abs() <= size);
            assert!(changes || near || is.bits() == was.bits(), "{was:?} became {is:?}");
        });
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn the_error_never_grows_past_the_bound(case in cases(3000)) {
        if case.double { rewrite::<f64>(&case) } else { rewrite::<f32>(&case) }
    }
}

#[test]
fn the_ratio_is_the_predictors() {
    fn compare<T: Element>(bound: f64) {
        let (field, bound) = (flow::<T>(&[1, 32, 40, 50]), Bound::Absolute(bound));
        let plain = compress(&field, &with_codec(bound, Codec::Predictor)).len();
        let rewritable = round_trip(&field, &Options { rewritable: true, ..bound.into() }).len();
        assert!(rewritable * 100 < plain * 105, "{rewritable} bytes against {plain} at {bound:?}");
    }
    [1e-1, 1e-3, 1e-4].into_iter().for_each(compare::<f32>);
    [1e-3, 1e-6, 1e-9].into_iter().for_each(compare::<f64>);
}

#[test]
fn a_bound_that_depends_on_the_values_is_refused() {
    let (field, options) = (flow::<f32>(&[1, 100]), Options { rewritable: true, ..Bound::Relative(1e-3).into() });
    let error = compressor().compress(&Field::stacked(field.view()).unwrap(), &options).unwrap_err();
    assert!(error.to_string().contains("absolute bound"), "{error}");
}
