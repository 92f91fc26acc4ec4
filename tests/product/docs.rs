//! The docs, where a program can hold them to the code.

use std::collections::BTreeSet;
use std::fs::read_to_string;

use regraft::{OpKind, passes};

use crate::sandbox::in_project;

#[test]
fn the_readme_shows_the_example_program() {
    let [readme, program] =
        ["README.md", "examples/fold.rs"].map(|path| read_to_string(in_project(path)).unwrap());
    let block = readme.split("```rust\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    assert!(program.ends_with(block));
}

#[test]
fn the_page_of_ops_lists_exactly_the_known_ones() {
    assert_eq!(first_column("docs/ops.md", "#"), OpKind::KNOWN.iter().map(|kind| kind.to_string()).collect());
}

#[test]
fn the_page_on_optimizing_lists_exactly_the_rules() {
    assert_eq!(
        first_column("docs/optimize.md", "## The rules"),
        passes::rules().iter().map(|rule| rule.name().into()).collect()
    );
}

/// The names in backticks in the first column of the tables after `heading`.
fn first_column(path: &str, heading: &str) -> BTreeSet<String> {
    let page = read_to_string(in_project(path)).unwrap();
    let lines = page.split_once(heading).unwrap().1.lines();
    let cells = lines.filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect()
}
