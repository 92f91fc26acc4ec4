//! Markup that users' text can enter only as text.

use std::fmt;
use std::ops::Add;

use crate::Plain;

#[derive(Default)]
pub(super) struct Html(String);

impl Html {
    pub fn text(text: &str) -> Self {
        let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
        Self(
            entities
                .iter()
                .fold(Plain(text).to_string(), |text, (special, entity)| text.replace(*special, entity)),
        )
    }

    /// Markup that holds only literals, numbers and other [`Html`].
    pub fn raw(markup: impl Into<String>) -> Self {
        Self(markup.into())
    }

    pub fn join(parts: impl IntoIterator<Item = Self>) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }

    /// In an element, given as its name and any attributes. Nothing stays nothing.
    pub fn within(self, tag: &'static str) -> Self {
        let name = tag.split(' ').next().unwrap_or(tag);
        if self.is_empty() { self } else { Self(format!("<{tag}>{self}</{name}>\n")) }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Add for Html {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + &other.0)
    }
}

impl fmt::Display for Html {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A cell of a table.
pub(super) struct Cell(Html);

impl Cell {
    /// A line with a smaller one below it.
    pub fn titled(first: &str, second: &str) -> Self {
        Self((Html::text(first) + Html::text(second).within("small")).within("td"))
    }

    /// A figure, which is sorted by its value and not by its text.
    pub fn number(value: Option<f64>, show: impl Fn(f64) -> String) -> Self {
        let (text, key) =
            (value.map_or("–".into(), show), value.unwrap_or(f64::MIN).clamp(f64::MIN, f64::MAX));
        Self(Html::raw(format!("<td data-value=\"{key:e}\">{}</td>", Html::text(&text))))
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self(Html::raw(format!("<td>{}</td>", Html::text(text.as_ref()))))
    }
}

/// Nothing, if there are no rows.
pub(super) fn table<const N: usize>(
    class: &'static str,
    head: [&'static str; N],
    rows: impl Iterator<Item = [Cell; N]>,
) -> Html {
    let body = Html::join(rows.map(|row| Html::join(row.map(|cell| cell.0)).within("tr")));
    if body.is_empty() {
        return body;
    }
    let head: String = head.iter().map(|name| format!("<th scope=\"col\">{name}</th>")).collect();
    Html::raw(format!(
        "<table class=\"{class}\"><thead><tr>{head}</tr></thead>\n<tbody>{body}</tbody></table>"
    ))
    .within("div class=\"scroll\"")
}
