//! Choosing layers by regular expression.

use regex::Regex;
use regraft_graph::Graph;

use crate::{Error, Layer, Result};

/// Patterns that are searched for in a layer's node name and in its weight's name.
pub(crate) struct Selection(Vec<Regex>);

impl Selection {
    /// Fails if a pattern matches no layer of `graph`, since that is a typing mistake.
    pub fn new(patterns: &[String], graph: &Graph) -> Result<Self> {
        let compile = |pattern: &String| {
            let regex = Regex::new(pattern).map_err(|error| {
                let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                Error::BadPattern { pattern: pattern.clone(), cause }
            })?;
            let used = Layer::all(graph).any(|layer| matches(&regex, &layer));
            if used { Ok(regex) } else { Err(Error::UnusedPattern(pattern.clone())) }
        };
        patterns.iter().map(compile).collect::<Result<_>>().map(Self)
    }

    /// The first pattern that matches `layer`.
    pub fn find(&self, layer: &Layer) -> Option<&str> {
        self.0.iter().find(|regex| matches(regex, layer)).map(Regex::as_str)
    }
}

fn matches(regex: &Regex, layer: &Layer) -> bool {
    regex.is_match(layer.node.label()) || regex.is_match(layer.weight_name())
}
