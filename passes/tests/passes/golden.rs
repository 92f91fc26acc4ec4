//! Reading the values that TensorFlow computed.

use regraft_graph::Tensor;
use serde_json::Value;

/// A number, or the name of one that JSON lacks.
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| value.as_str().unwrap().parse().unwrap())
}

/// A number, or a tensor as its `shape` and `data`.
pub fn tensor_of(value: &Value) -> Tensor {
    if !value.is_object() {
        return Tensor::scalar(number(value) as f32);
    }
    let shape: Vec<usize> = serde_json::from_value(value["shape"].clone()).unwrap();
    Tensor::new(&shape, list(&value["data"]).iter().map(|x| number(x) as f32).collect()).unwrap()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

pub fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().unwrap().iter().map(|(key, value)| (key.as_str(), value))
}

pub fn pair<T: serde::de::DeserializeOwned>(value: &Value) -> [T; 2] {
    serde_json::from_value(value.clone()).unwrap()
}

/// Asserts `max|got − want| ≤ tolerance · max(1, max|want|)`, where `want` is a tensor or a number.
#[track_caller]
pub fn assert_close(got: &Tensor, want: &Value, tolerance: f64, what: impl std::fmt::Display) {
    let want = tensor_of(want);
    assert_eq!(got.shape(), want.shape(), "{what}");
    let [got, want] = [got, &want].map(|tensor| tensor.to_floats().unwrap());
    let bound = tolerance * want.iter().fold(1.0, |most: f64, x| most.max(x.abs()));
    assert!(got.iter().zip(&want).all(|(a, b)| (a - b).abs() <= bound), "{what}: {got:?} is not {want:?}");
}
