//! Arrays as the inputs of one run.

use super::*;

#[test]
fn one_input_takes_the_one_array_that_has_no_other_use() {
    let graph = floats(dims!["n", 2, 4]);
    assert_eq!(
        Data::open(fixture("labelled.npz")).unwrap().feeds(&graph).unwrap()["x"],
        counting(&[3, 2, 4])
    );

    let b = Builder::new();
    b.output("y", b.input("x", Fact::new(DType::F32, [2])).relu());
    let graph = b.finish().unwrap();
    assert!(Data::from_arrays([("a", counting(&[2])), ("y.grad", counting(&[2]))]).feeds(&graph).is_ok());
    let error = Data::from_arrays([("a", counting(&[2])), ("b", counting(&[2]))]).feeds(&graph).unwrap_err();
    assert_says(error, r#"no array is named after the input `x`; the arrays are ["a", "b"]"#);
}

#[test]
fn an_input_with_a_default_is_optional() {
    let graph = model([("x", DType::F32, dims!["n"]), ("gain", DType::F32, dims![2])]);
    let mut def = graph.to_def();
    let (name, tensor, residue) = ("gain".into(), counting(&[2]), Default::default());
    def.main.constants.push(regraft_graph::def::TensorDef { name, tensor, residue });
    let graph = Graph::from_def(def).unwrap();

    assert_eq!(Data::from_arrays([("a", counting(&[5]))]).feeds(&graph).unwrap().len(), 1);
    let samples =
        Data::from_arrays([("a", counting(&[5])), ("gain", counting(&[2]))]).samples(&graph).unwrap();
    assert_eq!(batches(&samples, 4)[1].inputs["gain"], counting(&[2]));
}

#[test]
fn elements_are_converted_only_where_no_value_is_lost() {
    use DType::*;
    for (tensor, dtype, converts) in [
        (Tensor::scalar(0.1f64), F32, true),
        (Tensor::scalar(0.5f32), F16, true),
        (Tensor::scalar(f32::NAN), F64, true),
        (Tensor::scalar(255i64), U8, true),
        (Tensor::scalar(3f32), I64, true),
        (Tensor::scalar(1u8), Bool, true),
        (Tensor::scalar(0.1f32), F16, false),
        (Tensor::scalar(0.5f32), I64, false),
        (Tensor::scalar(f32::NAN), I32, false),
        (Tensor::scalar(-1i8), U8, false),
        (Tensor::scalar(2u8), Bool, false),
        (Tensor::scalar((1i32 << 24) + 1), F32, false),
        (Tensor::scalar(i64::MAX), F64, false),
    ] {
        match Data::from_arrays([("x", tensor.clone())]).feeds(&model([("x", dtype, vec![])])) {
            Ok(feeds) => assert!(converts && feeds["x"] == tensor.cast(dtype).unwrap(), "{tensor:?}"),
            Err(error) => assert!(!converts && error.to_string().contains("does not fit"), "{error}"),
        }
    }
}

#[test]
fn an_axis_of_length_one_may_be_missing() {
    let feed = |shape, dims| Data::from_arrays([("x", counting(shape))]).feeds(&floats(dims));
    for (shape, dims, fitted) in [
        (&[5, 2, 3][..], dims!["n", 1, 2, 3], &[5, 1, 2, 3][..]),
        (&[5, 2], dims!["n", 2, 1], &[5, 2, 1]),
        (&[2, 3], dims!["n", 1, 2, 3], &[1, 1, 2, 3]),
        (&[1, 3], dims![1, 3, 1], &[1, 3, 1]),
        (&[], dims![1], &[1]),
    ] {
        assert_eq!(feed(shape, dims).unwrap()["x"].shape(), fitted);
    }
    let error = feed(&[2, 8, 8, 3], dims!["n", 3, 8, 8]).unwrap_err();
    assert_says(error, "is f32[2, 8, 8, 3], but the input `x` is f32[n, 3, 8, 8]; the array looks like NHWC");
}
