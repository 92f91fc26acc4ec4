//! What only the commands show.

use regraft_passes::{UNFINISHED_SCHEDULE, UNMATCHED_ENTRY};

use crate::report::text::table;
use crate::{Log, Plain, Step, Summaries};

pub fn steps(steps: &[Step]) -> String {
    table(["step", "promise"], steps.iter().map(|step| [step.name.clone(), step.promise.to_string()]))
}

/// The log without what is warned of.
pub fn log(log: &Log) -> String {
    let mut log = log.clone();
    log.skipped.retain(|skipped| ![UNFINISHED_SCHEDULE, UNMATCHED_ENTRY].contains(&&*skipped.rule));
    log.to_string()
}

pub fn summaries(step: u64, summaries: &Summaries) -> String {
    summaries.to_string().lines().map(|line| format!("step {step}  {}\n", Plain(line))).collect()
}
