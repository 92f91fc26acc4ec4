//! What can be asked of a kind of op. The answers come from the table.

use std::any::TypeId;
use std::fmt;

use super::{Class, OpKind, Property, View};
use crate::graph::is_standard;

impl OpKind {
    /// The domain of regraft's own ops.
    pub const OWN_DOMAIN: &str = "regraft";

    /// The kind that an ONNX file calls `name` in `domain`.
    pub fn parse(domain: &str, name: &str) -> Self {
        let domain = if is_standard(domain) { "" } else { domain };
        Self::known(domain, name).unwrap_or_else(|| Self::Other { domain: domain.into(), name: name.into() })
    }

    /// Its name within its domain.
    pub fn name(&self) -> &str {
        match self {
            Self::Custom { definition } => definition.0.name(),
            Self::Other { name, .. } => name,
            known => known.row().map_or("", |row| row.name),
        }
    }

    /// Its domain; empty for the standard one.
    pub fn domain(&self) -> &str {
        match self {
            Self::Custom { definition } => definition.0.domain(),
            Self::Other { domain, .. } => domain,
            known => known.row().map_or("", |row| row.domain),
        }
    }

    #[doc(hidden)]
    pub fn class(&self) -> Class {
        self.row().map_or(Class::Special, |row| row.class)
    }

    #[doc(hidden)]
    pub fn has(&self, property: Property) -> bool {
        self.row().is_some_and(|row| row.properties.contains(&property))
    }

    /// Whether the view `V` reads this op's settings.
    #[doc(hidden)]
    pub fn has_view<V: View>(&self) -> bool {
        self.row().is_some_and(|row| row.views.contains(&TypeId::of::<V>()))
    }

    /// The slot of the input that has taken the place of `attribute` by `opset`, if one has.
    #[doc(hidden)]
    pub fn slot_of(&self, attribute: &str, opset: i64) -> Option<usize> {
        let input = self.row()?.attribute(attribute)?.input?;
        (input.since <= opset).then_some(input.slot)
    }

    #[doc(hidden)]
    pub fn is_quantizer(&self) -> bool {
        self.class() == Class::Quantizer
    }

    /// Whether the op is defined through others.
    #[doc(hidden)]
    pub fn has_expansion(&self) -> bool {
        self.row().is_some_and(|row| row.expansion.is_some())
    }

    /// Whether it is none of the [`KNOWN`](Self::KNOWN) kinds.
    #[doc(hidden)]
    pub fn is_foreign(&self) -> bool {
        self.row().is_none()
    }
}

impl fmt::Display for OpKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !["", Self::OWN_DOMAIN].contains(&self.domain()) {
            write!(f, "{}.", self.domain())?;
        }
        f.write_str(self.name())
    }
}
