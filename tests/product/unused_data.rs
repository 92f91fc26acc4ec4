//! Labels are found under their usual names, and data that goes unused is named.

use regraft::{DType, Tensor};

use crate::sandbox::{Sandbox, in_project, number};
use crate::tiny::{model, noise};

#[test]
fn labels_may_have_other_names() {
    let sandbox = Sandbox::with_images(40);
    let [images, labels] = ["image", "labels"].map(|name| sandbox.array("images.npz", name));
    let want = sandbox.json("eval model.onnx --data images.npz");
    for name in ["y", "Y", "label", "Labels", "target", "TARGETS"] {
        sandbox.save_arrays("xy.npz", [("x", images.clone()), (name, labels.clone())]);
        assert_eq!(sandbox.json("eval model.onnx --data xy.npz"), want, "{name}");
    }
    sandbox.save_arrays("only.npz", [("y", images)]);
    assert_eq!(sandbox.warnings("run model.onnx --inputs only.npz -o out.npz"), "");
}

#[test]
fn every_command_names_an_unused_array() {
    let sandbox = Sandbox::with_images(20);
    let images = sandbox.array("images.npz", "image");
    sandbox.save_arrays(
        "d.npz",
        [("image", images), ("labels", sandbox.array("images.npz", "labels")), ("mask", noise(&[20], 0))],
    );
    for line in [
        "run model.onnx --inputs d.npz -o y.npz",
        "compare model.onnx model.onnx --inputs d.npz",
        "eval model.onnx --data d.npz",
        "optimize model.onnx --inputs d.npz -o o.onnx",
        "prune model.onnx --sparsity 0.1 --validate d.npz -o o.onnx",
    ] {
        assert_eq!(sandbox.warnings(line), "Warning: in d.npz, the array `mask` is not used.\n", "{line}");
        assert_eq!(sandbox.json(line)["findings"][0]["subject"], "mask", "{line}");
    }
}

#[test]
fn an_array_that_only_has_the_name_of_labels_stops_no_job() {
    let sandbox = Sandbox::with_images(20);
    for y in [noise(&[20], 0), Tensor::vector([1i64; 3]), Tensor::vector([77i64; 20])] {
        sandbox.save_arrays("d.npz", [("image", sandbox.array("images.npz", "image")), ("y", y)]);
        let said = sandbox.warnings("prune model.onnx --sparsity 0.1 --data d.npz -o o.onnx");
        assert!(said.contains("the array `y` is not used as labels"), "{said}");
    }
}

#[test]
fn eval_warns_of_a_score_near_chance() {
    let sandbox = Sandbox::with_images(40);
    let labels = Tensor::from_fn(&[40], |i| i as i64 % 10);
    sandbox.save_arrays("d.npz", [("image", noise(&[40, 1, 28, 28], 0)), ("labels", labels)]);
    assert_eq!(sandbox.json("eval model.onnx --data d.npz")["findings"][0]["kind"], "near-chance");
}

#[test]
fn an_empty_class_folder_shifts_no_label_and_a_missing_one_is_warned_of() {
    let sandbox = Sandbox::with_images(1);
    // Whatever the image, the last of three classes wins.
    let third = model(DType::F32, &[3, 4, 4], |x| {
        x.mean(&[2, 3]).reshape(&[-1, 3]) * 0.0 + Tensor::vector([0f32, 0.0, 1.0])
    });
    regraft::save(&third, sandbox.path("m.onnx")).unwrap();
    let image = |name| std::fs::read(in_project("train/tests/fixtures/photos").join(name)).unwrap();
    sandbox.write("d/ant/a.png", image("grey.png"));
    sandbox.write("d/cat/a.jfif", image("grey.png"));
    sandbox.write("d/cat/b.TIF", image("grey.tiff"));
    let said = sandbox.warnings("eval m.onnx --data d");
    assert!(said.contains("there are 2 class folders, but the model has 3 classes"), "{said}");

    sandbox.write("d/bee/a.heic", "");
    sandbox.write("d/notes.txt", "");
    let answer = sandbox.json("eval m.onnx --data d");
    assert_eq!((number(&answer, "/samples"), number(&answer, "/top1").round()), (3.0, 67.0));
    let said = answer["notes"].to_string();
    assert!(
        said.contains("2 files were skipped") && said.contains("the class folder `bee` has no images"),
        "{said}"
    );
}
