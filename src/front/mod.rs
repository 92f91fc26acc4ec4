//! What the command line and the Python package share: the settings, the commands' work, and its answers.
//!
//! Each of the two only brings the models and the data, and shows or returns what comes back.

mod batches;
mod editing;
mod looking;
mod overwriting;
pub mod print;
mod rewriting;
pub mod settings;

use serde::Serialize;

pub use editing::{EditSettings, diff};
pub use looking::{CompareSettings, RunSettings, inspect};
pub use overwriting::Sources;
pub use rewriting::{JobOutputs, Outputs, Rewritten};

use crate::{Error, Graph, Note, NoteKind, Observer, PassError, Result, nan};
use settings::General;

/// What every command has at hand.
pub struct Context<'a> {
    pub general: General,
    pub observer: &'a dyn Observer,
    pub warn: &'a dyn Fn(&Note),
}

impl Context<'_> {
    /// `model` with the shapes that were asked for. A NaN in it is warned of, under this `name`.
    pub fn checked(&self, name: &str, model: Graph) -> Result<Graph> {
        let model = self.general.shaped(model)?;
        self.warn_of_nan(name, nan::in_parameters(&model));
        Ok(model)
    }

    fn warn_of(&self, warnings: impl IntoIterator<Item = Note>) {
        warnings.into_iter().for_each(|warning| (self.warn)(&warning));
    }

    fn warn_of_nan(&self, name: &str, nan: Option<Error>) {
        if let Some(nan) = nan {
            (self.warn)(&NoteKind::Nan.warns(format!("{name}: {nan}.")).about(name));
        }
    }
}

/// What a command found, for programs and for people.
pub struct Answer {
    pub json: String,
    pub text: String,
}

impl Answer {
    pub fn new(json: &impl Serialize, text: String) -> Self {
        Self { json: serde_json::to_string(json).expect("answers have only string keys"), text }
    }
}

/// Whether the input was good, and a check of the result did not hold.
pub fn is_failed_check(error: &Error) -> bool {
    matches!(error, Error::Mismatch { .. } | Error::Budget(_) | Error::Pass(PassError::FixedSize { .. }))
}
