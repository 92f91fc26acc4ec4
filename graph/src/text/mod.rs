//! The text forms of a graph: the listing, diffs, DOT and RON.

mod diff;
mod dot;
mod embedded;
mod items;
mod listing;
pub mod ron;
mod statistics;
mod tensor;

use std::fmt::{self, Write};

pub use diff::{Change, Diff, diff};

/// Shows text from a file with its control characters spelled out, so that a terminal does not obey them.
#[derive(Clone, Copy, Debug)]
pub struct Plain<'a>(pub &'a str);

impl fmt::Display for Plain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            // The last two ranges reorder the text around them.
            '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                write!(f, "{}", c.escape_default())
            }
            _ => f.write_char(c),
        })
    }
}

/// How many nodes are named beside a reason that they share.
pub const MOST_NAMED: usize = 3;

/// At `most` so many names, and how many others there are.
pub fn some_of(names: &[&str], most: usize) -> String {
    match names.split_at(names.len().min(most)) {
        (named, []) => named.join(", "),
        (named, others) => format!("{} and {} more", named.join(", "), others.len()),
    }
}
