//! Arrays as people save them.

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
    let more = [("u8", U64), ("f2", F16), ("f4", F32), ("f8", F64), ("big-endian", F32), ("fortran", I16)];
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
    let shaped = |shape| npy(&format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}"), &[]);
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
