//! The columns of the table of ops, and the macro that makes [`OpKind`](super::OpKind) of the table.

use std::any::TypeId;
use std::ops::Range;

use super::expansion::Expansion;
use super::{Call, Result};
use crate::Fact;

/// The most inputs of an op that takes any number.
pub(super) const ANY: usize = usize::MAX;

/// What the table says of one op.
#[derive(Debug)]
pub struct Row {
    /// The op's domain; empty for the standard one.
    pub domain: &'static str,
    /// The op's name within its domain.
    pub name: &'static str,
    /// The versions of the domain in which the op exists.
    pub opsets: Range<i64>,
    /// The attributes of all those versions.
    pub attributes: &'static [Attribute],
    pub(super) most_inputs: usize,
    pub(crate) least_outputs: usize,
    pub(super) class: Class,
    pub(super) properties: &'static [Property],
    pub(super) shape_rule: fn(&Call) -> Result<Vec<Fact>>,
    pub(super) expansion: Option<Expansion>,
    pub(super) views: &'static [TypeId],
}

impl Row {
    /// The attribute of this name, in whichever versions the op has it.
    pub(super) fn attribute(&self, name: &str) -> Option<&'static Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }
}

/// A family of ops that kernels, gradients and passes treat alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Maps each element of input 0 on its own. Further inputs are settings.
    Unary,
    /// Combines its inputs element by element, with broadcasting.
    Broadcast,
    /// Compares its inputs element by element, with broadcasting.
    Compare,
    /// Changes the shape, and keeps the elements in their order.
    Reshape,
    /// Copies elements of input 0, chosen along each axis on its own.
    Move,
    /// Combines all elements along some axes.
    Reduce,
    /// Combines the elements under a sliding window.
    Pool,
    /// Normalises each sample by its own statistics.
    Norm,
    /// A convolution or a matrix product, which may have a weight.
    Linear,
    /// Says how a tensor is quantized, which computing it ahead of time would erase.
    Quantizer,
    /// Runs subgraphs.
    Control,
    /// Draws numbers, so that no rewrite may compute it ahead of time or take two nodes for one.
    Random,
    /// In no family: code knows the op by its kind, or not at all.
    Special,
}

/// What holds for some ops, across classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    /// The op makes 0 of 0 with its default settings, so a dead channel stays dead.
    KeepsZero,
    /// The outputs have the rank of input 0, even where the shape rule lacks what it needs for their sizes.
    KeepsRank,
    /// A pattern may match two inputs in either order.
    Commutes,
    /// The op's expansion has a layer or an embedding, and is fit to be written to a file.
    HoldsLayer,
}

/// An attribute that an op may have.
#[derive(Debug)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Attribute {
    pub name: &'static str,
    pub value_type: AttrType,
    /// The versions in which the op has it as an attribute.
    pub opsets: Range<i64>,
    pub input: Option<InputForm>,
    /// The first version in which it must be given. Without a default in the op's view, it always must.
    pub needed_since: i64,
}

/// The type of an attribute, named as the variant of [`Attr`](super::Attr) that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum AttrType {
    Int,
    Ints,
    Float,
    Floats,
    String,
    Strings,
    Tensor,
    Graph,
}

/// The input that takes an attribute's place in newer opsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputForm {
    /// The input's slot.
    pub slot: usize,
    /// The first opset that has the input.
    pub since: i64,
}

/// Lets the shape rule of an op with one output return just that.
#[doc(hidden)]
impl From<Fact> for Vec<Fact> {
    fn from(only: Fact) -> Self {
        vec![only]
    }
}

/// Takes groups of rows by domain. Variants in square brackets have no row, and go into the enum as written.
macro_rules! table {
    ($($owner:ident in $domain:literal {$(
        $(#[$doc:meta])* $kind:ident $(as $name:literal)? $(($inputs:tt $(=> $outputs:literal)?))?:
        $first:literal..$($end:literal)?,
        $class:ident $(+ $property:ident)*,
        $rule:ident $(($expansion:path))? $(as $view:ident $(+ $other_view:ident)*)?
        $({ $(
            $attribute:ident: $type:ident $(in $added:literal..$($dropped:literal)?)?
            $(=> input $slot:literal since $since:literal)? $(needed since $needed:literal)?
        ),+ })?;
    )+} $([$($rowless:tt)+])?)+) => {
        /// Which function an op computes: an ONNX op that regraft knows, one of regraft's own, or any other.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum OpKind {$(
            $(#[doc = concat!(stringify!($owner), "'s `", table!(@name $($name)? $kind), "`.")]
            $(#[$doc])* $kind,)+
            $($($rowless)+)?
        )+}

        impl OpKind {
            /// Every kind but `Custom` and `Other`.
            pub const KNOWN: &[Self] = &[$($(Self::$kind,)+)+];

            pub(super) fn known(domain: &str, name: &str) -> Option<Self> {
                match (domain, name) {
                    $($(($domain, table!(@name $($name)? $kind)) => Some(Self::$kind),)+)+
                    _ => None,
                }
            }

            /// The op's row in the table. `Custom` and `Other` have none.
            #[doc(hidden)]
            pub fn row(&self) -> Option<&'static Row> {
                match self {
                    $($(Self::$kind => Some(&const { Row {
                        domain: $domain,
                        name: table!(@name $($name)? $kind),
                        opsets: $first..table!(@first $($end,)? i64::MAX),
                        attributes: &[$($(Attribute {
                            name: stringify!($attribute),
                            value_type: AttrType::$type,
                            opsets: table!(@first $($added,)? 1)
                                ..table!(@first $($($dropped,)?)? $($since,)? i64::MAX),
                            input: table!(@first $(Some(InputForm { slot: $slot, since: $since }),)? None),
                            needed_since: table!(@first $($needed,)? i64::MAX),
                        }),+)?],
                        most_inputs: table!(@first $($inputs,)? 1),
                        least_outputs: table!(@first $($($outputs,)?)? 1),
                        class: Class::$class,
                        properties: &[$(Property::$property),*],
                        shape_rule: |call| $rule(call).map(Vec::from),
                        expansion: table!(@first $(Some($expansion),)? None),
                        views: &const { [$(TypeId::of::<$view>() $(, TypeId::of::<$other_view>())*)?] },
                    }}),)+)+
                    Self::Custom { .. } | Self::Other { .. } => None,
                }
            }
        }
    };
    (@name $name:literal $kind:ident) => { $name };
    (@name $kind:ident) => { stringify!($kind) };
    (@first $value:expr $(, $default:expr)?) => { $value };
}
pub(super) use table;
