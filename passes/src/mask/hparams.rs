//! The hparams string of TensorFlow's `contrib.model_pruning`.

use std::str::FromStr;

use super::{LayerPruning, Pooling, Pruning, Schedule, check, check_share};
use crate::{Error, Result};

macro_rules! hparams {
    ($($key:ident: $type:ty = $default:expr,)+) => {
        /// The settings as they were written.
        #[derive(Debug)]
        #[cfg_attr(test, derive(serde::Serialize))]
        pub(super) struct Hparams {
            $(pub $key: $type,)+
        }

        impl Default for Hparams {
            fn default() -> Self {
                Self { $($key: $default,)+ }
            }
        }

        impl Hparams {
            fn set(&mut self, key: &str, text: &str) -> Result<(), &'static str> {
                match key {
                    $(stringify!($key) => self.$key = Setting::read(text)?,)+
                    _ => return Err("there is no such key"),
                }
                Ok(())
            }
        }
    };
}

// `nbins` and `use_tpu` are accepted, and change nothing.
hparams! {
    name: String = "model_pruning".into(),
    begin_pruning_step: i64 = 0,
    end_pruning_step: i64 = -1,
    weight_sparsity_map: Vec<String> = Vec::new(),
    block_dims_map: Vec<String> = Vec::new(),
    do_not_prune: Vec<String> = Vec::new(),
    threshold_decay: f64 = 0.0,
    pruning_frequency: i64 = 10,
    nbins: i64 = 256,
    block_height: i64 = 1,
    block_width: i64 = 1,
    block_pooling_function: String = "AVG".into(),
    initial_sparsity: f64 = 0.0,
    target_sparsity: f64 = 0.5,
    sparsity_function_begin_step: i64 = 0,
    sparsity_function_end_step: i64 = 100,
    sparsity_function_exponent: f64 = 3.0,
    use_tpu: bool = false,
}

trait Setting: Sized {
    fn read(text: &str) -> Result<Self, &'static str>;
}

impl Setting for i64 {
    fn read(text: &str) -> Result<Self, &'static str> {
        text.trim().parse().map_err(|_| "expected an integer")
    }
}

impl Setting for f64 {
    fn read(text: &str) -> Result<Self, &'static str> {
        text.trim().parse().map_err(|_| "expected a number")
    }
}

impl Setting for bool {
    fn read(text: &str) -> Result<Self, &'static str> {
        match text.trim() {
            "true" | "True" => Ok(true),
            "false" | "False" => Ok(false),
            _ => i64::read(text).map(|number| number != 0).map_err(|_| "expected true or false"),
        }
    }
}

impl Setting for String {
    fn read(text: &str) -> Result<Self, &'static str> {
        if text.contains('[') { Err("expected one value, not a list") } else { Ok(text.to_owned()) }
    }
}

impl Setting for Vec<String> {
    fn read(text: &str) -> Result<Self, &'static str> {
        let entries = text.strip_prefix('[').and_then(|text| text.strip_suffix(']'));
        let entries =
            entries.ok_or("expected a list in brackets")?.split(|c: char| c == ',' || c.is_whitespace());
        Ok(entries.filter(|entry| !entry.is_empty()).map(str::to_owned).collect())
    }
}

impl Hparams {
    pub fn parse(mut text: &str) -> Result<Self> {
        let (mut hparams, mut seen) = (Self::default(), Vec::new());
        while !text.is_empty() {
            let fault = |at: &str, cause| Error::Hparams { at: at.to_owned(), cause };
            let (key, rest) = text.split_once('=').ok_or_else(|| fault(text, "expected key=value"))?;
            let (key, rest) = (key.trim_end(), rest.trim_start());
            let end = if rest.starts_with('[') { rest.find(']').map(|at| at + 1) } else { rest.find(',') };
            let (value, rest) = rest.split_at(end.unwrap_or(rest.len()));
            let pair = &text[..text.len() - rest.len()];
            if seen.contains(&key) {
                return Err(fault(pair, "the key is given twice"));
            }
            seen.push(key);
            hparams.set(key, value).map_err(|cause| fault(pair, cause))?;
            let rest = rest.trim_start();
            let next = rest.strip_prefix(',').or(rest.is_empty().then_some(rest));
            text =
                next.ok_or_else(|| fault(rest, "a list ends at its first `]`, before a comma"))?.trim_start();
        }
        Ok(hparams)
    }

    /// `pruning` with the settings that these stand for.
    pub fn apply_to(&self, pruning: Pruning) -> Result<Pruning> {
        check_share("target_sparsity", self.target_sparsity)?;
        let mut pruning = pruning
            .sparsity(self.target_sparsity)
            .block(self.block_height, self.block_width)
            .schedule(self.schedule()?)
            .like_tensorflow(true);
        for entry in &self.weight_sparsity_map {
            let (layers, sparsity) =
                split(entry, |text| f64::from_str(text).ok().filter(|&share| share < 1.0)).ok_or_else(
                    || bad_entry("weight_sparsity_map", entry, "regex:sparsity, with a sparsity below 1"),
                )?;
            pruning = pruning.layer(layers.sparsity(sparsity));
        }
        for entry in &self.block_dims_map {
            let sizes =
                |text: &str| text.split_once('x').and_then(|(h, w)| h.parse().ok().zip(w.parse().ok()));
            let (layers, (inputs, outputs)) =
                split(entry, sizes).ok_or_else(|| bad_entry("block_dims_map", entry, "regex:HxW"))?;
            pruning = pruning.layer(layers.block(inputs, outputs));
        }
        let pool = self.block_pooling_function.trim();
        let unused = pruning.block == (1, 1) && self.block_dims_map.is_empty();
        check(unused || pool == "AVG" || pool == "MAX", "block_pooling_function", pool, "AVG or MAX")?;
        Ok(pruning.pool(if pool == "MAX" { Pooling::Max } else { Pooling::Avg }))
    }

    fn schedule(&self) -> Result<Schedule> {
        let steps = |setting, value: i64| {
            let expected = "at least 0 and below 2^32";
            u32::try_from(value).map_err(|_| Error::Setting { setting, value: value.to_string(), expected })
        };
        let first = steps("begin_pruning_step", self.begin_pruning_step)?;
        let last = self.end_pruning_step;
        let valid = last == -1 || last > self.begin_pruning_step;
        check(valid, "end_pruning_step", last, "after begin_pruning_step, or -1")?;
        let last = (last != -1).then(|| steps("end_pruning_step", last)).transpose()?;
        let schedule = Schedule { window: Some((first, last)), ..Schedule::default() }
            .begin(steps("sparsity_function_begin_step", self.sparsity_function_begin_step)?)
            .end(steps("sparsity_function_end_step", self.sparsity_function_end_step)?)
            .frequency(steps("pruning_frequency", self.pruning_frequency)?)
            .initial_sparsity(self.initial_sparsity)
            .power(self.sparsity_function_exponent)
            .threshold_decay(self.threshold_decay);
        schedule.check().map(|()| schedule)
    }
}

/// The two sides of a map's entry `regex:value`.
fn split<T>(entry: &str, read: impl Fn(&str) -> Option<T>) -> Option<(LayerPruning, T)> {
    let (pattern, value) = entry.split_once(':').filter(|(pattern, _)| regex::Regex::new(pattern).is_ok())?;
    Some((LayerPruning::matching(pattern), read(value)?))
}

fn bad_entry(setting: &'static str, entry: &str, expected: &'static str) -> Error {
    Error::Setting { setting, value: format!("given `{entry}`"), expected }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn strings_are_read_and_refused_as_in_tensorflow() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/hparams.json");
        let golden: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        for case in golden["cases"].as_array().unwrap() {
            let text = case["text"].as_str().unwrap();
            let Ok(hparams) = Hparams::parse(text) else {
                assert_eq!(case["error"], "parse", "{text}");
                continue;
            };
            // Only early releases of contrib have this key.
            if hparams.do_not_prune == ["conv1"] {
                continue;
            }
            let got = json!(hparams);
            for (key, default) in golden["defaults"].as_object().unwrap() {
                let default = if *default == json!([""]) { &json!([]) } else { default };
                assert_eq!(&got[key], case["changed"].get(key).unwrap_or(default), "{key} of {text}");
            }
            let error = hparams.apply_to(Pruning::default()).err().map(|_| "validate");
            assert_eq!(error, case["error"].as_str(), "{text}");
        }
    }
}
