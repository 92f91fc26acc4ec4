//! Choosing layers by regular expression.

use regex::Regex;

use crate::{Error, Layer, Result};

/// Patterns that are searched for in a layer's node name and in its weight's name.
pub(crate) struct Selection(Vec<Regex>);

impl Selection {
    /// Fails if a pattern matches none of `names`.
    pub fn among(patterns: &[String], names: &[&str]) -> Result<Self> {
        let compile = |pattern: &String| {
            let regex = Regex::new(pattern).map_err(|error| {
                let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                Error::BadPattern { pattern: pattern.clone(), cause }
            })?;
            if matches(&regex, names) { Ok(regex) } else { Err(Error::UnusedPattern(pattern.clone())) }
        };
        patterns.iter().map(compile).collect::<Result<_>>().map(Self)
    }

    /// The first pattern that matches `layer`.
    pub fn find(&self, layer: &Layer) -> Option<&str> {
        self.find_in(&names(layer))
    }

    /// The first pattern that matches any of `names`.
    pub fn find_in(&self, names: &[&str]) -> Option<&str> {
        self.0.iter().find(|regex| matches(regex, names)).map(Regex::as_str)
    }
}

/// What a layer is chosen by.
pub(crate) fn names<'g>(layer: &Layer<'g>) -> [&'g str; 2] {
    [layer.node.label(), layer.weight_name()]
}

fn matches(regex: &Regex, names: &[&str]) -> bool {
    names.iter().any(|name| regex.is_match(name))
}
