//! Data files, and how their arrays become a model's inputs.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use regraft_graph::{Builder, DType, Dim, Fact, Graph, Tensor, dims};
use regraft_train::data::{Batch, Data, DataError, Samples, Tensors, save_npz};
use tempfile::tempdir;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// A graph that has these inputs and nothing else.
fn model<const N: usize>(inputs: [(&str, DType, Vec<Dim>); N]) -> Graph {
    let b = Builder::new();
    for (name, dtype, dims) in inputs {
        b.input(name, Fact::new(dtype, dims));
    }
    b.finish().unwrap()
}

fn floats(dims: Vec<Dim>) -> Graph {
    model([("x", DType::F32, dims)])
}

/// 0, 1, 2 and so on, as in the fixtures.
fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_fn(shape, |i| i as f32)
}

fn batches(samples: &Samples, size: usize) -> Vec<Batch> {
    samples.batches(size).collect::<Result<_, _>>().unwrap()
}

/// The first fault on the way from arrays to batches.
fn fault(data: &Data, graph: &Graph) -> String {
    let read = |samples: Samples| samples.batches(2).try_for_each(|batch| batch.map(drop));
    data.samples(graph).and_then(read).unwrap_err().to_string()
}

#[track_caller]
fn assert_says(error: impl ToString, words: &str) {
    let message = error.to_string();
    assert!(message.contains(words) && !message.contains('\n'), "{message:?} does not say {words:?}");
}

mod files {
    use super::*;

    fn idx(shape: &[u32], elements: &[u8]) -> Vec<u8> {
        let sizes = shape.iter().flat_map(|size| size.to_be_bytes());
        [0, 0, 8, shape.len() as u8].into_iter().chain(sizes).chain(elements.iter().copied()).collect()
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    fn npy(dict: &str, elements: &[u8]) -> Vec<u8> {
        [b"\x93NUMPY\x01\x00", &(dict.len() as u16).to_le_bytes()[..], dict.as_bytes(), elements].concat()
    }

    /// Opens `bytes` as a file and reads all its samples.
    fn read(bytes: &[u8], graph: &Graph) -> Result<Vec<Batch>, DataError> {
        let folder = tempdir().unwrap();
        let path = folder.path().join("data.bin");
        fs::write(&path, bytes).unwrap();
        Data::open(path)?.samples(graph)?.batches(2).collect()
    }

    #[test]
    fn every_type_and_order_of_numpy_is_read() {
        use DType::*;
        let types = [("i1", I8), ("i2", I16), ("i4", I32), ("i8", I64), ("u1", U8), ("u2", U16), ("u4", U32)];
        let more =
            [("u8", U64), ("f2", F16), ("f4", F32), ("f8", F64), ("big-endian", F32), ("fortran", I16)];
        for file in ["stored.npz", "deflated.npz"] {
            let data = Data::open(fixture(file)).unwrap();
            let array = |name| data.array(name).unwrap().unwrap();
            for (name, dtype) in types.into_iter().chain(more) {
                assert_eq!(array(name), counting(&[3, 2, 4]).cast(dtype).unwrap(), "{name} in {file}");
                let samples = data.samples(&model([(name, F32, dims!["n", 2, 4])])).unwrap();
                let last = Tensor::from_fn(&[1, 2, 4], |i| 16.0 + i as f32);
                assert_eq!(batches(&samples, 2)[1].inputs[name], last, "{name} in {file}");
            }
            assert_eq!(array("bool"), Tensor::vector([true, false]));
            assert_eq!(array("complex").bytes(), Tensor::vector([1f32, 2.0]).bytes());
            assert_eq!(array("scalar"), Tensor::scalar(7f32));
            assert_eq!(data.array("absent").unwrap(), None);
            assert_says(data.array("objects").unwrap_err(), "array `objects`: it holds pickled");
            assert_says(data.array("strings").unwrap_err(), "array `strings`: it holds strings");
            assert_says(data.array("records").unwrap_err(), "array `records`: it holds records");
        }
    }

    #[test]
    fn every_version_of_npy_is_read() {
        for file in ["version1.npy", "version2.npy", "version3.npy"] {
            let feeds = Data::open(fixture(file)).unwrap().feeds(&floats(dims!["n", 2, 4])).unwrap();
            assert_eq!(feeds["x"], counting(&[3, 2, 4]));
        }
    }

    #[test]
    fn fortran_order_is_read_across_blocks() {
        // Two rows of this length are all that one block holds.
        let (rows, len) = (5, 1 << 20);
        let elements = Tensor::from_fn(&[len, rows], |i| (i % rows * len + i / rows) as f64);
        let dict = format!("{{'descr': '<f8', 'fortran_order': True, 'shape': ({rows}, {len})}}");
        let batches = read(&npy(&dict, elements.bytes()), &floats(dims!["n", len])).unwrap();
        let bytes: Vec<&[u8]> = batches.iter().map(|batch| batch.inputs["x"].bytes()).collect();
        assert!(bytes.concat() == counting(&[rows, len]).bytes());
    }

    #[test]
    fn idx_labels_are_found_beside_the_images() {
        let (images, labels) = (idx(&[2, 1, 3], &[0, 1, 2, 3, 4, 5]), idx(&[2], &[9, 4]));
        for files in [
            [("a-images-idx3-ubyte", images.clone()), ("a-labels-idx1-ubyte", labels.clone())],
            [("a-images-idx3-ubyte.gz", gzip(&images)), ("a-labels-idx1-ubyte.gz", gzip(&labels))],
            [("a-images.idx3-ubyte", images.clone()), ("a-labels.idx1-ubyte.gz", gzip(&labels))],
        ] {
            let folder = tempdir().unwrap();
            files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
            let data = Data::open(folder.path().join(files[0].0)).unwrap();
            let batch = batches(&data.samples(&floats(dims!["n", 1, 1, 3])).unwrap(), 8).remove(0);
            assert_eq!((&batch.inputs["x"], batch.labels), (&counting(&[2, 1, 1, 3]), Some(vec![9, 4])));
        }
    }

    #[test]
    fn bad_files_are_named() {
        let huge = idx(&[u32::MAX, 2, 4], &[0; 8]);
        let mut damaged = gzip(&idx(&[1, 2, 4], &[0; 8]));
        let checksum = damaged.len() - 8;
        damaged[checksum] ^= 1;
        let shaped =
            |shape| npy(&format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}"), &[]);
        for (bytes, words) in [
            (Vec::new(), "the file is empty"),
            (b"a,b\n1,2\n".to_vec(), "not an .npz, .npy, safetensors or IDX file"),
            (gzip(b"some text"), "does not hold an IDX file"),
            (fs::read(fixture("stored.npz")).unwrap()[..500].to_vec(), "truncated or corrupt"),
            (gzip(&huge), "needs 34359738360 bytes, but 8 are there"),
            (huge, "needs 34359738360 bytes, but 8 are there"),
            (damaged, "unpacking failed"),
            (shaped("(9999999999999, 9999999999999)"), "too large"),
            (shaped("(-1,)"), "malformed"),
            (shaped("(0, 2, 4)"), "no samples"),
        ] {
            let error = read(&bytes, &floats(dims!["n", 2, 4])).unwrap_err();
            assert_says(&error, "data.bin: ");
            assert_says(&error, words);
        }
    }

    #[test]
    fn no_damaged_byte_causes_a_panic() {
        let graph = floats(dims!["n", 2, 4]);
        for file in ["labelled.npz", "version2.npy"] {
            let bytes = fs::read(fixture(file)).unwrap();
            for at in 0..bytes.len() {
                let mut damaged = bytes.clone();
                damaged[at] ^= if at % 2 == 0 { 0xff } else { 0x09 };
                _ = read(&damaged, &graph);
            }
        }
    }

    #[test]
    fn saved_tensors_come_back_widened_where_numpy_lacks_the_type() {
        use DType::*;
        let folder = tempdir().unwrap();
        let path = folder.path().join("out.npz");
        let tensors = |types: [DType; 3]| {
            let typed = ["/a/b", "../c", "é.grad"].into_iter().zip(types);
            let typed = typed.map(|(name, dtype)| (name, counting(&[2, 3]).cast(dtype).unwrap()));
            let odd = [("scalar", Tensor::scalar(true)), ("empty", counting(&[0, 2]))];
            typed.chain(odd).map(|(name, tensor)| (name.to_owned(), tensor)).collect::<Tensors>()
        };
        save_npz(&path, &tensors([F16, BF16, I4])).unwrap();

        let strings = Tensor::from_strings(&[], vec!["a".into()]).unwrap();
        assert_says(save_npz(&path, &[("text".into(), strings)].into()).unwrap_err(), "array `text`");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

        let data = Data::open(&path).unwrap();
        for (name, tensor) in tensors([F16, F32, I8]) {
            assert_eq!(data.array(&name).unwrap(), Some(tensor));
        }
    }
}

mod feeds {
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
        let error =
            Data::from_arrays([("a", counting(&[2])), ("b", counting(&[2]))]).feeds(&graph).unwrap_err();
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
        assert_says(
            error,
            "is f32[2, 8, 8, 3], but the input `x` is f32[n, 3, 8, 8]; the array looks like NHWC",
        );
    }
}

mod samples {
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
        assert!(
            batches(&samples.unwrap(), 2).iter().all(|batch| batch.inputs["rate"] == Tensor::scalar(8i64))
        );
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
            (only(counting(&[3, 2])), "array `a` is f32[3, 2], but the input `x` is f32[n]"),
            (only(Tensor::vector([0.0, 0.0, 0.0, f32::NAN])), "array `a`, sample 3: it holds NaN"),
            (only(Tensor::vector([0.0, 0.0, 1e300])), "array `a`, sample 2: it holds infinity"),
            (only(Tensor::vector([0, i32::MAX])), "sample 1: the i32 value 2147483647 does not fit"),
        ] {
            assert_says(fault(&data, &floats(dims!["n"])), words);
        }
    }
}
