//! The kinds of op.

use std::fmt;
use std::sync::Arc;

use crate::graph::is_standard;

macro_rules! kinds {
    (standard: $($standard:ident)+; own: $($(#[$doc:meta])+ $own:ident)+) => {
        /// Which function an op computes: an ONNX op that regraft knows, one of regraft's own, or any other.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum OpKind {
            $(#[doc = concat!("ONNX's `", stringify!($standard), "`.")] $standard,)+
            $($(#[$doc])+ $own,)+
            /// An op that regraft keeps as it is. Make one with [`parse`](Self::parse), and tell them
            /// apart by [`name`](Self::name): a later release may know it.
            #[non_exhaustive]
            Other {
                /// Its domain; empty for the standard one.
                domain: Arc<str>,
                /// Its name.
                name: Arc<str>,
            },
        }

        impl OpKind {
            /// Every kind but `Other`.
            pub const KNOWN: &[Self] = &[$(Self::$standard,)+ $(Self::$own,)+];

            /// The kind that an ONNX file calls `name` in `domain`.
            pub fn parse(domain: &str, name: &str) -> Self {
                match (if is_standard(domain) { "" } else { domain }, name) {
                    $(("", stringify!($standard)) => Self::$standard,)+
                    $((Self::OWN_DOMAIN, stringify!($own)) => Self::$own,)+
                    (domain, _) => Self::Other { domain: domain.into(), name: name.into() },
                }
            }

            /// Its name within its domain.
            pub fn name(&self) -> &str {
                match self {
                    $(Self::$standard => stringify!($standard),)+
                    $(Self::$own => stringify!($own),)+
                    Self::Other { name, .. } => name,
                }
            }

            /// Its domain; empty for the standard one.
            pub fn domain(&self) -> &str {
                match self {
                    $(Self::$own)|+ => Self::OWN_DOMAIN,
                    Self::Other { domain, .. } => domain,
                    _ => "",
                }
            }
        }
    };
}

kinds! {
    standard:
        Abs Add And AveragePool BatchNormalization Cast CastLike Ceil Clip Concat Constant ConstantOfShape
        Conv ConvTranspose DequantizeLinear Div Dropout Equal Erf Exp Expand Flatten Floor Gather Gemm
        GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual HardSigmoid HardSwish Identity LeakyRelu Less
        LessOrEqual Log LogSoftmax MatMul Max MaxPool Min Mod Mul Neg Not Or Pow QuantizeLinear Reciprocal
        ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Round Shape Sigmoid Sign Size Slice Softmax
        Sqrt Squeeze Sub Sum Tanh Transpose Unsqueeze Where;
    own:
        /// `ApplyMask(weight, mask)`: their product, marked as pruning.
        ApplyMask
        /// `SelectMask(sparsity, threshold, scores..)`: the new threshold, and for each tensor of scores the
        /// mask that keeps the highest of them all. Among equals, the lower index stays.
        SelectMask
        /// `SelectMByN(scores)`: the mask that drops the `m` lowest of every `n` scores along `axis`.
        SelectMByN
        /// `DropoutMask(x, step)`: in the shape of `x`, 0 with probability `rate` and else `1 / (1 − rate)`.
        DropoutMask
        /// `ZeroFraction(x..)`: the share of zeros among all their elements.
        ZeroFraction
        /// `FakeQuant(x, min, max)`: `x` rounded to an integer grid, and still a float.
        FakeQuant
        /// `Switch(condition, a, b)`: `a` if the boolean scalar is true, else `b`. The other is not computed.
        Switch
        /// `StopGradient(x)`: `x`, which gradients treat as a constant.
        StopGradient
        /// `Moments(x)`: the mean and the biased variance of each channel, as `[2, channels]`.
        Moments
        /// `ScaleShift(x, center, scale, shift)`: `(x − center)·scale + shift`, with one of each per channel.
        ScaleShift
        /// `Grad(inputs.., dy)`: the gradient of the input `input` of the op `of`, by its backward kernel.
        Grad
}

impl OpKind {
    /// The domain of regraft's own ops.
    pub const OWN_DOMAIN: &str = "regraft";

    /// Whether the op says how a tensor is quantized, which computing it ahead of time would erase.
    #[doc(hidden)]
    pub fn is_quantizer(&self) -> bool {
        matches!(self, Self::QuantizeLinear | Self::DequantizeLinear | Self::FakeQuant)
    }
}

impl fmt::Display for OpKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other { domain, name } if !domain.is_empty() => write!(f, "{domain}.{name}"),
            _ => f.write_str(self.name()),
        }
    }
}
