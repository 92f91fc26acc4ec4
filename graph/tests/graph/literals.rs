//! A number beside an expression takes its type, if that can hold it.

use regraft_graph::{Builder, DType, Expr, Fact, Result};

/// The constants of the graph that `body` makes of an input of this type.
fn constants(dtype: DType, body: impl FnOnce(Expr) -> Expr) -> Result<Vec<f64>> {
    let b = Builder::new();
    b.output("y", body(b.input("x", Fact::new(dtype, [2]))));
    b.finish()?.values().filter_map(|value| Some(value.stored()?.item())).collect()
}

#[test]
fn a_number_that_the_type_cannot_hold_is_refused() {
    let unfit = [
        (DType::I64, 0.5),
        (DType::I64, f64::NAN),
        (DType::I32, f64::INFINITY),
        (DType::U8, 300.0),
        (DType::U8, -1.0),
        (DType::F16, 1e6),
    ];
    for (dtype, number) in unfit {
        let error = constants(dtype, |x| x * number).unwrap_err().to_string();
        assert!(error.ends_with(&format!("{number} does not fit {dtype}, the type of `x`")), "{error}");
        assert!(constants(dtype, |x| number - x).is_err());
    }
    assert!(constants(DType::U8, |x| x.clip(0.0, 300.0)).is_err());
}

#[test]
fn a_number_that_fits_is_kept_and_a_float_is_rounded() {
    assert_eq!(constants(DType::U8, |x| x + 255.0).unwrap(), [255.0]);
    assert_eq!(constants(DType::I64, |x| x * -3.0).unwrap(), [-3.0]);
    assert_eq!(constants(DType::F32, |x| x * 0.1).unwrap(), [f64::from(0.1f32)]);
    assert_eq!(constants(DType::F16, |x| x.max(f64::NEG_INFINITY)).unwrap(), [f64::NEG_INFINITY]);
    assert_eq!(constants(DType::F32, |x| x.clip(0.0, f64::MAX)).unwrap(), [0.0, f64::INFINITY]);
}
