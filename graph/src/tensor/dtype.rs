//! Element types.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! dtypes {
    ($($variant:ident = $code:literal, $name:literal, $bits:literal;)+) => {
        /// The type of a tensor's elements. Every ONNX type is kept, also those that no kernel computes.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum DType {
            /// Not inferred, or not a tensor. No [`Tensor`](crate::Tensor) has this type.
            #[default]
            Unknown = 0,
            $(#[doc = concat!("`", $name, "`")] $variant = $code,)+
        }

        impl DType {
            /// The type that ONNX numbers `code`.
            pub fn from_code(code: i64) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)+
                    _ => None,
                }
            }

            /// The bits that one element takes; 0 for strings.
            pub fn bits(self) -> usize {
                match self {
                    Self::Unknown => 0,
                    $(Self::$variant => $bits,)+
                }
            }
        }

        impl fmt::Display for DType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    Self::Unknown => "?",
                    $(Self::$variant => $name,)+
                })
            }
        }
    };
}

dtypes! {
    F32 = 1, "f32", 32;
    U8 = 2, "u8", 8;
    I8 = 3, "i8", 8;
    U16 = 4, "u16", 16;
    I16 = 5, "i16", 16;
    I32 = 6, "i32", 32;
    I64 = 7, "i64", 64;
    String = 8, "string", 0;
    Bool = 9, "bool", 8;
    F16 = 10, "f16", 16;
    F64 = 11, "f64", 64;
    U32 = 12, "u32", 32;
    U64 = 13, "u64", 64;
    Complex64 = 14, "complex64", 64;
    Complex128 = 15, "complex128", 128;
    BF16 = 16, "bf16", 16;
    F8E4M3FN = 17, "f8e4m3fn", 8;
    F8E4M3FNUZ = 18, "f8e4m3fnuz", 8;
    F8E5M2 = 19, "f8e5m2", 8;
    F8E5M2FNUZ = 20, "f8e5m2fnuz", 8;
    U4 = 21, "u4", 4;
    I4 = 22, "i4", 4;
    F4E2M1 = 23, "f4e2m1", 4;
    F8E8M0 = 24, "f8e8m0", 8;
    U2 = 25, "u2", 2;
    I2 = 26, "i2", 2;
    F6E2M3 = 27, "f6e2m3", 6;
    F6E3M2 = 28, "f6e3m2", 6;
}

impl DType {
    /// The number that ONNX gives this type.
    pub fn code(self) -> i64 {
        self as i64
    }

    /// Whether this is a floating-point type that kernels compute: f16, bf16, f32 or f64.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// The least and the greatest value of an integer type.
    #[doc(hidden)]
    pub fn int_range(self) -> Option<(i128, i128)> {
        let levels = 1i128 << self.bits().min(64);
        match self {
            Self::I2 | Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64 => {
                Some((-levels / 2, levels / 2 - 1))
            }
            Self::U2 | Self::U4 | Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some((0, levels - 1)),
            _ => None,
        }
    }
}
