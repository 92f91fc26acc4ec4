//! Inputs whose batch is on a later axis than the first, or that have none.

use regraft_graph::{Builder, DType, Dim, Fact, Graph, Tensor, dims};
use regraft_runtime::Tensors;
use regraft_train::data::Data;

/// A model of `x` and of one `other` input.
fn model(x: &[Dim], other: &[Dim]) -> Graph {
    let b = Builder::new();
    for (name, dims) in [("x", x), ("other", other)] {
        b.output(&format!("{name}.out"), b.input(name, Fact::new(DType::F32, dims.to_vec())).relu());
    }
    b.finish().unwrap()
}

fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_fn(shape, |i| i as f32)
}

/// The inputs of each run, for batches of up to four.
fn runs(graph: &Graph, x: &[usize], other: &[usize]) -> Vec<Tensors> {
    let samples = Data::from_arrays([("x", counting(x)), ("other", counting(other))]).samples(graph).unwrap();
    samples.batches(4).map(|batch| batch.unwrap().inputs).collect()
}

fn tensor(shape: &[usize], elements: &[f32]) -> Tensor {
    Tensor::new(shape, elements.to_vec()).unwrap()
}

#[test]
fn a_state_has_its_samples_along_a_leading_axis_or_along_its_own_batch() {
    let named = model(&dims!["batch", 3], &dims![2, "batch", 2]);
    let unnamed = model(&[Dim::Unknown, 3.into()], &[2.into(), Dim::Unknown, 2.into()]);
    for graph in [named, unnamed, model(&dims![1, 3], &dims![2, 1, 2])] {
        let second = |x: &[usize], state: &[usize]| {
            let runs = runs(&graph, x, state);
            assert_eq!((runs.len(), &runs[1]["x"]), (x[0], &tensor(&[1, 3], &[3.0, 4.0, 5.0])));
            runs[1]["other"].clone()
        };
        let stacked = tensor(&[2, 1, 2], &[4.0, 5.0, 6.0, 7.0]);
        assert_eq!(second(&[5, 1, 3], &[5, 2, 1, 2]), stacked);
        assert_eq!(second(&[5, 3], &[5, 2, 1, 2]), stacked);
        assert_eq!(second(&[5, 3], &[5, 2, 2]), stacked);
        assert_eq!(second(&[5, 3], &[2, 5, 2]), tensor(&[2, 1, 2], &[2.0, 3.0, 12.0, 13.0]));
        assert_eq!(second(&[2, 3], &[2, 2, 2]), tensor(&[2, 1, 2], &[2.0, 3.0, 6.0, 7.0]));
        assert_eq!(second(&[5, 3], &[2, 1, 2]), counting(&[2, 1, 2]));
    }
}

#[test]
fn a_setting_is_given_once_or_for_each_sample() {
    let (scales, rate) = (model(&dims!["n", 2], &dims![3]), model(&dims!["n", 2], &[]));
    for count in [3, 5] {
        let once = runs(&scales, &[count, 2], &[3]);
        assert!(once.len() == count && once.iter().all(|run| run["other"] == counting(&[3])));
        assert_eq!(runs(&scales, &[count, 2], &[count, 3])[1]["other"], Tensor::vector([3f32, 4.0, 5.0]));
        assert_eq!(runs(&rate, &[count, 2], &[count])[2]["other"], Tensor::scalar(2f32));
    }
    let once = runs(&rate, &[5, 2], &[1]);
    assert_eq!((once.len(), &once[1]["other"]), (2, &Tensor::scalar(0f32)));
}

#[test]
fn runs_do_not_mix_with_a_fixed_batch_of_several() {
    let data = Data::from_arrays([("x", counting(&[8, 2])), ("other", counting(&[8, 3]))]);
    let error = data.samples(&model(&dims![4, 2], &dims![3])).unwrap_err().to_string();
    assert!(error.contains("`other` has one run for each"), "{error}");
}
