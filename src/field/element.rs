//! The types that a field's values may have.

/// A value type, known at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dtype {
    F32,
    F64,
}

impl Dtype {
    /// Bytes in one value.
    pub fn size(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The one of two things that goes with this type.
    pub fn pick<T>(self, for_f32: T, for_f64: T) -> T {
        if self == Self::F32 { for_f32 } else { for_f64 }
    }
}

impl std::fmt::Display for Dtype {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "f{}", 8 * self.size())
    }
}

/// `f32` or `f64`.
pub trait Element:
    sealed::Sealed + bytemuck::Pod + PartialOrd + std::ops::Sub<Output = Self> + Into<f64> + std::fmt::Debug + Send + Sync
{
    const DTYPE: Dtype;
    /// Stored bits of the mantissa.
    const MANTISSA: u32;

    /// Rounds to the nearest value of this type.
    fn from_f64(value: f64) -> Self;
    /// The value's bits, zero-extended.
    fn bits(self) -> u64;
    fn with_bits(bits: u64) -> Self;
    fn abs(self) -> Self;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! element {
    ($float:ty, $dtype:ident) => {
        impl sealed::Sealed for $float {}

        impl Element for $float {
            const DTYPE: Dtype = Dtype::$dtype;
            const MANTISSA: u32 = <$float>::MANTISSA_DIGITS - 1;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as _
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits() as _
            }

            #[inline(always)]
            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }

            #[inline(always)]
            fn abs(self) -> Self {
                <$float>::abs(self)
            }
        }
    };
}
element!(f32, F32);
element!(f64, F64);
