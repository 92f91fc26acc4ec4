//! The docs, where a program can hold them to the code.

use std::collections::BTreeSet;
use std::fs::read_to_string;

use regraft::OpKind;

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
    let page = read_to_string(in_project("docs/ops.md")).unwrap();
    let cells = page.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    let listed: BTreeSet<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert_eq!(listed, OpKind::KNOWN.iter().map(OpKind::name).collect());
}
