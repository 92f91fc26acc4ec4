//! Rewriting: a rule looks at a node and fills a patch, or says why not; the driver commits the patch.

mod commit;
mod driver;
mod log;
mod opset;
mod patch;
mod region;
mod rule;

pub use driver::{Watch, rewrite, rewrite_once, rewrite_watching};
pub use log::{Log, Skipped};
pub use patch::Patch;
pub use rule::{Outcome, Rule, Skip};

use crate::ops::Call;
use crate::{OpError, Tensor};

/// Computes an op whose inputs are all constants.
pub type Evaluator = fn(&Call) -> Result<Vec<Tensor>, OpError>;
