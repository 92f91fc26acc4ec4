//! Arrays as samples.

use super::*;

fn labelled(labels: Tensor) -> Data {
    Data::from_arrays([("x", counting(&[3])), ("labels", labels)])
}

#[test]
fn selections_compose_and_keep_labels_with_their_samples() {
    fn shareable(_: &(impl Send + Sync + Clone)) {}
    let all = Data::open(fixture("labelled.npz")).unwrap().samples(&floats(dims!["n", 2, 4])).unwrap();
    shareable(&all);
    assert_eq!((all.len(), all.has_labels(), all.fixed_batch(), all.sample_bytes()), (3, true, None, 32));

    let some = all.select(&[2, 0, 1]).select(&[1, 2, 0]).select(&[2, 0, 1]);
    assert_eq!(some.batches(2).len(), 2);
    let seen = batches(&some, 2).into_iter().map(|batch| {
        let firsts: Vec<f32> = batch.inputs["x"].as_slice().unwrap().iter().step_by(8).copied().collect();
        (firsts, batch.labels.unwrap(), batch.len)
    });
    assert_eq!(seen.collect::<Vec<_>>(), [(vec![16.0, 0.0], vec![1, 2], 2), (vec![8.0], vec![0], 1)]);
    assert_eq!(all.select(&[]).batches(2).len(), 0);
}

#[test]
fn a_fixed_batch_wins_and_is_filled_up() {
    let data = Data::from_arrays([("x", counting(&[6]))]);
    let batches = batches(&data.samples(&floats(dims![4])).unwrap(), 128);
    assert_eq!((batches[0].len, batches[1].len), (4, 2));
    assert_eq!(batches[1].inputs["x"], Tensor::vector([4f32, 5.0, 4.0, 5.0]));
    assert_says(fault(&data, &floats(dims![1 << 40])), "samples at once, and there are 6");
}

#[test]
fn a_scalar_goes_into_every_batch() {
    let graph = model([("x", DType::F32, dims!["n"]), ("rate", DType::I64, vec![])]);
    let samples = Data::from_arrays([("x", counting(&[3])), ("rate", Tensor::scalar(8))]).samples(&graph);
    assert!(batches(&samples.unwrap(), 2).iter().all(|batch| batch.inputs["rate"] == Tensor::scalar(8i64)));
}

#[test]
fn labels_are_whole_numbers_or_one_hot() {
    for labels in [
        Tensor::vector([1u8, 0, 1]),
        Tensor::vector([1f64, 0.0, 1.0]),
        Tensor::new(&[3, 1], vec![1i64, 0, 1]).unwrap(),
        Tensor::new(&[3, 2], vec![0f32, 1.0, 1.0, 0.0, 0.0, 1.0]).unwrap(),
    ] {
        let samples = labelled(labels).samples(&floats(dims!["n"])).unwrap();
        assert_eq!(batches(&samples, 3)[0].labels, Some(vec![1, 0, 1]));
    }
    let regression = labelled(Tensor::vector([0.5f32; 3])).without_labels();
    assert!(!regression.samples(&floats(dims!["n"])).unwrap().has_labels());
}

#[test]
fn faults_name_the_array_and_the_sample() {
    let only = |tensor| Data::from_arrays([("a", tensor)]);
    for (data, words) in [
        (labelled(Tensor::vector([0, 1])), "array `x` has 3 samples, but `labels` has 2"),
        (labelled(Tensor::vector([0, -1, 0])), "array `labels`, sample 1: -1 is no class"),
        (labelled(Tensor::vector([0.0, 1.0, 1.5])), "sample 2: 1.5 is no class"),
        (labelled(counting(&[3, 2])), "sample 1: the row is not one-hot"),
        (labelled(counting(&[3, 2, 2])), "its shape is [3, 2, 2]"),
        (only(counting(&[0])), "there are no samples"),
        (only(counting(&[3, 2, 2])), "array `a` is f32[3, 2, 2], but the input `x` is f32[n]"),
        (only(Tensor::vector([0.0, 0.0, 0.0, f32::NAN])), "array `a`, sample 3: it holds NaN"),
        (only(Tensor::vector([0.0, 0.0, 1e300])), "array `a`, sample 2: it holds infinity"),
        (only(Tensor::vector([0, i32::MAX])), "sample 1: the i32 value 2147483647 does not fit"),
    ] {
        assert_says(fault(&data, &floats(dims!["n"])), words);
    }
}
