//! Where a recipe's settings came from, which messages about them need to know.

use std::path::PathBuf;

/// What the command line and Python know of a recipe that they made.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Origin {
    pub file: Option<PathBuf>,
    /// Whether other settings changed what the file says.
    pub is_overridden: bool,
    /// The settings that were spelled out, and so count as set even at their defaults.
    pub given: Vec<&'static str>,
}

#[cfg(feature = "cli")]
impl Origin {
    /// `error`, as a fault of the recipe's file if it is about a setting.
    pub fn blame(&self, error: crate::Error) -> crate::Error {
        use crate::Error;
        use crate::PassError::{Ambiguous, BadPattern, Hparams, Opset, Setting, UnusedPattern};

        let is_about_a_setting = matches!(
            error,
            Error::Pass(
                Setting { .. }
                    | BadPattern { .. }
                    | UnusedPattern(_)
                    | Ambiguous { .. }
                    | Hparams { .. }
                    | Opset { .. }
            ) | Error::UnknownRule { .. }
                | Error::Graph(crate::GraphError::NotFound { .. })
        );
        if !is_about_a_setting || self.file.is_none() {
            return error;
        }
        let beside = if self.is_overridden { "with the settings given beside it, " } else { "" };
        Error::Recipe { path: self.file.clone(), cause: format!("{beside}{error}") }
    }
}
