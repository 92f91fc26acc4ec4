//! The kinds of op.

use std::fmt;
use std::sync::Arc;

use super::custom::Definition;
use crate::graph::is_standard;

macro_rules! kinds {
    (standard: $($standard:ident)+; own: $($(#[$doc:meta])+ $own:ident)+) => {
        /// Which function an op computes: an ONNX op that regraft knows, one of regraft's own, or any other.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum OpKind {
            $(#[doc = concat!("ONNX's `", stringify!($standard), "`.")] $standard,)+
            $($(#[$doc])+ $own,)+
            /// A user's own op, from [`custom`](Self::custom).
            #[non_exhaustive]
            Custom {
                #[doc(hidden)]
                definition: Definition,
            },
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
            /// Every kind but `Custom` and `Other`.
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
                    Self::Custom { definition } => definition.0.name(),
                    Self::Other { name, .. } => name,
                }
            }

            /// Its domain; empty for the standard one.
            pub fn domain(&self) -> &str {
                match self {
                    $(Self::$own)|+ => Self::OWN_DOMAIN,
                    Self::Custom { definition } => definition.0.domain(),
                    Self::Other { domain, .. } => domain,
                    _ => "",
                }
            }
        }
    };
}

kinds! {
    standard:
        Abs Add And ArgMax ArgMin AveragePool BatchNormalization Cast CastLike Ceil Clip Concat Constant
        ConstantOfShape Conv ConvInteger ConvTranspose Cos CumSum DepthToSpace DequantizeLinear Div Dropout
        DynamicQuantizeLinear Einsum Elu Equal Erf Exp Expand Flatten Floor GRU Gather GatherElements
        GatherND Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GroupNormalization
        HardSigmoid HardSwish Identity If InstanceNormalization IsInf IsNaN LRN LSTM LayerNormalization
        LeakyRelu Less LessOrEqual Log LogSoftmax Loop MatMul MatMulInteger Max MaxPool Mean Min Mish Mod Mul
        Neg NonZero Not OneHot Or PRelu Pad Pow QuantizeLinear RMSNormalization Range Reciprocal ReduceL1
        ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu
        Reshape Resize Round ScatterElements ScatterND Selu Shape Sigmoid Sign Sin Size Slice Softmax
        Softplus SpaceToDepth Split Sqrt Squeeze Sub Sum Tanh Tile TopK Transpose Trilu Unsqueeze Upsample
        Where Xor;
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

    /// Whether it is none of the [`KNOWN`](Self::KNOWN) kinds.
    pub(crate) fn is_foreign(&self) -> bool {
        matches!(self, Self::Custom { .. } | Self::Other { .. })
    }
}

impl fmt::Display for OpKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_foreign() && !self.domain().is_empty() {
            write!(f, "{}.", self.domain())?;
        }
        f.write_str(self.name())
    }
}
