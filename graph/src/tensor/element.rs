//! The Rust types that tensors hold.

use bytemuck::{CheckedBitPattern, NoUninit};
use half::{bf16, f16};

use super::DType;

/// A Rust type that a tensor can hold: a primitive number, `bool`, or a 16-bit float of `half`.
pub trait Element: Number + Copy + Send + Sync {
    /// The matching element type.
    const DTYPE: DType;
    #[doc(hidden)]
    const NAME: &'static str;
}

/// Conversions to and from the two wide types. Out of users' reach, which seals [`Element`].
pub trait Number: NoUninit + CheckedBitPattern {
    fn to_float(self) -> f64;
    fn to_int(self) -> i128;
    fn from_float(value: f64) -> Self;
    fn from_int(value: i128) -> Self;
}

macro_rules! elements {
    ($($type:ident => $dtype:ident),+: |$x:ident| $to_float:expr, $to_int:expr, $from_float:expr, $from_int:expr) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            const NAME: &'static str = stringify!($type);
        }

        impl Number for $type {
            #[inline]
            fn to_float(self) -> f64 { let $x = self; $to_float }
            #[inline]
            fn to_int(self) -> i128 { let $x = self; $to_int }
            #[inline]
            fn from_float($x: f64) -> Self { $from_float }
            #[inline]
            fn from_int($x: i128) -> Self { $from_int }
        }
    )+};
}

elements!(f32 => F32, f64 => F64: |x| x as f64, x as i128, x as Self, x as Self);
elements!(f16 => F16, bf16 => BF16: |x| x.to_f64(), x.to_f64() as i128, Self::from_f64(x), Self::from_f64(x as f64));
elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64: |x| x as f64, x.into(), x as i64 as Self, x as Self);
elements!(u8 => U8, u16 => U16, u32 => U32: |x| x.into(), x.into(), x as i64 as Self, x as Self);
elements!(u64 => U64: |x| x as f64, x.into(), x as i128 as Self, x as Self);
elements!(bool => Bool: |x| x.into(), x.into(), x != 0.0, x != 0);

/// Evaluates `$body` with `$T` as the Rust type of `$dtype`, or `$other` if there is none.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr, _ => $other:expr) => {
        with_element!(@ $dtype, $T, $body, $other, F32 f32, F64 f64, F16 half::f16, BF16 half::bf16, I8 i8,
            I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, Bool bool)
    };
    (@ $dtype:expr, $T:ident, $body:expr, $other:expr, $($variant:ident $type:ty),+) => {
        match $dtype {
            $(DType::$variant => { type $T = $type; $body })+
            _ => $other,
        }
    };
}
pub(super) use with_element;
