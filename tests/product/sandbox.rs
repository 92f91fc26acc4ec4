//! A scratch folder to run the binary in.

use std::path::{Path, PathBuf};
use std::process::Command;

use regraft::{Data, Graph, Tensor, Tensors};
use serde_json::Value;
use tempfile::TempDir;

/// Starts with the example as `model.onnx`, and a part of its data as `images.npz`.
pub struct Sandbox(TempDir);

pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Sandbox {
    pub fn with_images(count: usize) -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        std::fs::copy(in_project("examples/fashion/model.onnx"), sandbox.path("model.onnx")).unwrap();
        let samples = Data::open(in_project("examples/fashion/images.npz"))
            .unwrap()
            .samples(&sandbox.load("model.onnx"));
        let batch = samples.unwrap().batches(count).next().unwrap().unwrap();
        let labels = Tensor::from_fn(&[count], |i| batch.labels.as_ref().unwrap()[i] as i64);
        sandbox.save_arrays("images.npz", [("image", batch.inputs["image"].clone()), ("labels", labels)]);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn same(&self, a: &str, b: &str) -> bool {
        self.read(a) == self.read(b)
    }

    pub fn load(&self, name: &str) -> Graph {
        regraft::load(self.path(name)).unwrap()
    }

    pub fn array(&self, file: &str, name: &str) -> Tensor {
        Data::open(self.path(file)).unwrap().array(name).unwrap().unwrap()
    }

    pub fn save_arrays<const N: usize>(&self, name: &str, arrays: [(&str, Tensor); N]) {
        regraft::save_npz(
            self.path(name),
            &Tensors::from(arrays.map(|(name, tensor)| (name.into(), tensor))),
        )
        .unwrap();
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_regraft"));
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command
    }

    pub fn run(&self, line: &str) -> Finished {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Finished { code: output.status.code().unwrap(), stdout, stderr }
    }

    /// A command that must succeed, with nothing but warnings on standard error.
    #[track_caller]
    fn succeed(&self, line: &str) -> Finished {
        let finished = self.run(line);
        // A slow machine also gets lines of progress.
        let is_progress = |said: &str| {
            said.split(' ')
                .any(|word| word.split_once('/').is_some_and(|(done, _)| done.parse::<u32>().is_ok()))
        };
        let is_expected =
            finished.stderr.lines().all(|said| said.starts_with("Warning: ") || is_progress(said));
        assert!(finished.code == 0 && is_expected, "regraft {line}: {}, {}", finished.code, finished.stderr);
        finished
    }

    #[track_caller]
    pub fn text(&self, line: &str) -> String {
        self.succeed(line).stdout
    }

    /// The lines on standard error of a command that is told to be quiet.
    #[track_caller]
    pub fn warnings(&self, line: &str) -> String {
        self.succeed(&format!("{line} --quiet")).stderr
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json"))).unwrap()
    }
}

/// The number at a path such as `/after/bytes`.
#[track_caller]
pub fn number(json: &Value, path: &str) -> f64 {
    json.pointer(path).and_then(Value::as_f64).unwrap_or_else(|| panic!("no number at {path} in {json}"))
}
