//! Safetensors, folders of arrays, and folders of images.

use std::fs;

use regraft_graph::{Builder, DType, Dim, Fact, Graph, Tensor, dims};
use regraft_runtime::Tensors;
use regraft_train::data::{Batch, Data, Preprocess, save_npz};
use tempfile::{TempDir, tempdir};

use crate::fixture;

fn model(dims: Vec<Dim>) -> Graph {
    let b = Builder::new();
    b.input("x", Fact::new(DType::F32, dims));
    b.finish().unwrap()
}

fn batches(data: &Data, dims: Vec<Dim>) -> Vec<Batch> {
    data.samples(&model(dims)).unwrap().batches(100).collect::<Result<_, _>>().unwrap()
}

/// A folder with copies of fixtures under these names.
fn folder_of(files: &[(&str, &str)]) -> TempDir {
    let folder = tempdir().unwrap();
    for (name, source) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::copy(fixture(source), path).unwrap();
    }
    folder
}

#[test]
fn safetensors_hold_samples_and_labels() {
    let batch = &batches(&Data::open(fixture("labelled.safetensors")).unwrap(), dims!["n", 2, 4])[0];
    assert_eq!(batch.inputs["x"], Tensor::from_fn(&[3, 2, 4], |i| i as f32));
    assert_eq!(batch.labels, Some(vec![2, 0, 1]));
}

#[test]
fn a_truncated_safetensors_file_is_refused_wherever_it_ends() {
    let (folder, bytes) = (tempdir().unwrap(), fs::read(fixture("labelled.safetensors")).unwrap());
    let path = folder.path().join("cut.safetensors");
    for len in 0..bytes.len() {
        fs::write(&path, &bytes[..len]).unwrap();
        assert!(Data::open(&path).and_then(|data| data.samples(&model(dims!["n", 2, 4]))).is_err(), "{len}");
    }
}

#[test]
fn files_share_a_batch_until_their_shape_changes() {
    let folder = folder_of(&[
        ("a.npz", "labelled.npz"),
        ("b.safetensors", "labelled.safetensors"),
        ("notes.txt", "make.py"),
    ]);
    let lone = [("x".into(), Tensor::from_fn(&[2, 7], |_| 1f32)), ("labels".into(), Tensor::scalar(5i64))];
    save_npz(folder.path().join("c.npz"), &Tensors::from(lone)).unwrap();
    let batches = batches(&Data::open(&folder).unwrap(), dims!["n", 2, "width"]);
    let shapes: Vec<_> = batches.iter().map(|batch| batch.inputs["x"].shape()).collect();
    assert_eq!(shapes, [[6, 2, 4], [1, 2, 7]]);
    assert_eq!([&batches[0].labels, &batches[1].labels], [&Some(vec![2, 0, 1, 2, 0, 1]), &Some(vec![5])]);
}

#[test]
fn more_files_than_stay_open_are_read_in_any_order() {
    let folder = tempdir().unwrap();
    for i in 0..80 {
        let arrays = Tensors::from([("x".into(), Tensor::from_fn(&[1, 1], |_| i as f32))]);
        save_npz(folder.path().join(format!("{i:02}.npz")), &arrays).unwrap();
    }
    let order: Vec<usize> = (0..160).map(|i| i * 37 % 80).collect();
    let samples = Data::open(&folder).unwrap().samples(&model(dims!["n", 1])).unwrap().select(&order);
    let batch = samples.batches(160).next().unwrap().unwrap();
    assert_eq!(batch.inputs["x"], Tensor::from_fn(&[160, 1], |i| order[i] as f32));
}

#[test]
fn photos_of_any_colour_space_and_orientation_come_out_upright_in_rgb() {
    let batches = batches(&Data::open(fixture("photos")).unwrap(), dims!["n", "height", "width", 3]);
    let images = &batches[0].inputs["x"];
    assert_eq!(images.shape(), [5, 16, 32, 3]);
    let (coloured, grey) = ([255, 0, 0, 0, 0, 255], [76, 76, 76, 29, 29, 29]);
    for (image, want) in
        images.as_slice::<f32>().unwrap().chunks(16 * 32 * 3).zip([coloured, grey, grey, coloured, coloured])
    {
        let corners = [&image[..3], &image[image.len() - 3..]].concat();
        assert!(corners.iter().zip(want).all(|(got, want)| (got - want as f32).abs() <= 2.0), "{corners:?}");
    }
}

#[test]
fn an_image_is_resized_cropped_and_normalized_for_the_input() {
    let folder = folder_of(&[("flag.png", "photos/rgba.png")]);
    let image = |preprocess, dims| {
        let data = Data::open(&folder).unwrap().preprocess(preprocess).unwrap();
        batches(&data, dims).remove(0).inputs.remove("x").unwrap()
    };
    let imagenet = image(Preprocess::imagenet(), dims!["n", 3, "height", "width"]);
    assert_eq!(imagenet.shape(), [1, 3, 224, 224]);
    assert_eq!(imagenet.as_slice::<f32>().unwrap()[0], (1.0 - 0.485) / 0.229);

    let grey = image(Preprocess::default().std([255.0; 3]), dims!["n", 1, 8, 8]);
    assert_eq!([0, 7].map(|at| grey.as_slice::<f32>().unwrap()[at]), [76.0 / 255.0, 29.0 / 255.0]);
    assert_eq!(image(Preprocess::default().stretch(5, 3), dims!["n", 3, "h", "w"]).shape(), [1, 3, 5, 3]);
}

#[test]
fn folders_give_the_classes_and_stray_files_do_not_count() {
    for (names, labels) in [(["10", "9"], [10, 9]), (["cat", "9"], [1, 0])] {
        let [first, second] = names.map(|name| format!("{name}/a.PNG"));
        let strays = ["README.md", "cover.png", ".cache/b.png", "9/._a.png", "9/Thumbs.db", "docs/a.txt"];
        let mut files = vec![(&*first, "photos/rgba.png"), (&*second, "photos/grey.png")];
        files.extend(strays.map(|name| (name, "make.py")));
        let folder = folder_of(&files);
        let batch = &batches(&Data::open(&folder).unwrap(), dims!["n", 3, 16, 32])[0];
        let is_red = batch.inputs["x"].as_slice::<f32>().unwrap()[0] == 255.0;
        let found = batch.labels.as_ref().unwrap();
        assert_eq!(if is_red { [found[0], found[1]] } else { [found[1], found[0]] }, labels);
    }
}

#[test]
fn a_fault_names_its_file() {
    let fault = |files: &[(&str, &str)], preprocess| {
        let folder = folder_of(files);
        let samples = Data::open(&folder)
            .and_then(|data| data.preprocess(preprocess)?.samples(&model(dims!["n", 3, 8, 8])));
        samples.unwrap_err().to_string()
    };
    let plain = Preprocess::default();
    for (message, words) in [
        (fault(&[("a.txt", "make.py")], plain), "holds no images"),
        (
            fault(&[("a.png", "photos/grey.png"), ("b.jpg", "make.py")], plain),
            "b.jpg: it is no readable image",
        ),
        (fault(&[("a.png", "photos/grey.png")], plain.resize(4)), "a.png: it cannot be resized"),
        (fault(&[("a.npz", "labelled.npz")], plain), "nothing to preprocess"),
    ] {
        assert!(message.contains(words), "{message}");
    }
}
