//! The released flags and JSON keys stay. The listings in `tests/released/` only grow.

use std::collections::BTreeSet;
use std::fs::read_to_string;

use regraft::{Batch, DataError, Graph, Node, Samples};
use serde_json::Value;

use crate::sandbox::{Sandbox, in_project};

/// Each paragraph of a listing: a command line, and what that must still give, one thing a line.
fn check(listing: &str, gives: impl Fn(&str) -> BTreeSet<String>) {
    let text = read_to_string(in_project(listing)).unwrap().replace("\r\n", "\n");
    for paragraph in text.split("\n\n") {
        let (line, released) = paragraph.split_once('\n').unwrap();
        let given = gives(line);
        let gone: Vec<_> = released.lines().filter(|item| !given.contains(item.trim())).collect();
        assert!(gone.is_empty(), "`regraft {line}` has lost {gone:#?}");
    }
}

#[test]
fn every_command_keeps_its_flags_and_their_choices() {
    let sandbox = Sandbox::with_images(1);
    check("tests/released/flags.txt", |command| flags(&sandbox.text(&format!("{command} -h"))));
}

#[test]
fn every_answer_keeps_its_keys_and_their_types() {
    let sandbox = Sandbox::with_images(16);
    check("tests/released/json.txt", |line| {
        let answer = sandbox.run(&format!("{line} --json")).stdout;
        keys("", &serde_json::from_str(&answer).unwrap())
    });
}

/// Each flag in a short help, such as `-o` or `--out VALUE`, and each choice, such as `--pool max`.
fn flags(help: &str) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for entry in help.replace("\n      --", "\n  --").split("\n  -").skip(1) {
        let entry = format!("-{}", entry.split_whitespace().collect::<Vec<_>>().join(" "));
        let mut words = entry.split(' ');
        let long = match words.next().unwrap().split_once(',') {
            Some((short, _)) => {
                found.insert(short.to_owned());
                words.next().unwrap()
            }
            None => entry.split(' ').next().unwrap(),
        };
        let takes_value = words.next().is_some_and(|word| word.starts_with('<'));
        found.insert(if takes_value { format!("{long} VALUE") } else { long.to_owned() });
        if let Some((_, choices)) = entry.split_once("[possible values: ") {
            let choices = choices.split(']').next().unwrap().split(", ");
            found.extend(choices.map(|choice| format!("{long} {choice}")));
        }
    }
    found
}

/// The path and the type of each leaf, such as `.checks[].step string`.
fn keys(path: &str, json: &Value) -> BTreeSet<String> {
    let kind = match json {
        Value::Object(map) => {
            return map.iter().flat_map(|(key, value)| keys(&format!("{path}.{key}"), value)).collect();
        }
        Value::Array(items) => {
            return items.iter().flat_map(|item| keys(&format!("{path}[]"), item)).collect();
        }
        Value::Null => "null",
        Value::Bool(_) => "bool",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    BTreeSet::from([format!("{path} {kind}")])
}

/// rustdoc's pages leave these out, so the compiler holds them.
#[expect(dead_code, reason = "it only has to compile")]
fn items_and_re_exports<'g>(graph: &'g Graph, node: Node<'g>, samples: &Samples) {
    let _: Vec<Node<'g>> = graph.nodes().collect();
    let _: Vec<Option<regraft::Value<'g>>> = node.inputs().chain(node.outputs()).collect();
    let _: Vec<Result<Batch, DataError>> = samples.batches(1).collect();
    let _: regraft::ndarray::Array1<regraft::half::f16> = Default::default();
}
