//! Where a run's time goes.

use std::collections::BTreeMap;
use std::time::Duration;

use regraft_graph::Node;

/// The time spent in each kind of op.
#[derive(Clone, Debug, Default)]
pub struct Profile(BTreeMap<String, Duration>);

impl Profile {
    pub(crate) fn add(&mut self, node: Option<Node>, time: Duration) {
        let op = node.map_or("(layout)".into(), |node| {
            format!("{}{}", node.op().string("of").unwrap_or_default(), node.kind())
        });
        *self.0.entry(op).or_default() += time;
    }

    /// Each op with its time, slowest first. A fused activation counts as part of its layer.
    pub fn by_op(&self) -> Vec<(&str, Duration)> {
        let mut times: Vec<_> = self.0.iter().map(|(op, &time)| (op.as_str(), time)).collect();
        times.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
        times
    }
}
