//! Chooses the instruction set for integer products.

use crate::kernels::simd::architecture;
#[cfg(test)]
use crate::kernels::testing::{FORCED, InstructionSet};

/// AVX-512 with its dot product instructions. It exists only where the processor has them.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub(super) struct Vnni(pub(super) pulp::x86::V4);

/// Which implementation runs.
#[derive(Clone, Copy)]
pub(super) enum Isa {
    Portable,
    /// The layout and the tile of AVX-512, on any processor.
    #[cfg(test)]
    Emulated,
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "x86_64")]
    Vnni(Vnni),
}

impl Isa {
    pub(super) fn best() -> Self {
        #[cfg(test)]
        match FORCED.get() {
            Some(InstructionSet::Emulated512) => return Self::Emulated,
            #[cfg(target_arch = "x86_64")]
            Some(InstructionSet::WithoutVnni(token)) => return Self::Avx512(token),
            _ => {}
        }
        match architecture() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(token) if is_x86_feature_detected!("avx512vnni") => {
                Self::Vnni(Vnni(token))
            }
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(token) => Self::Avx512(token),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3(token) => Self::Avx2(token),
            _ => Self::Portable,
        }
    }

    /// Whether any bytes can be multiplied four to a word.
    #[inline]
    pub(super) fn has_quads(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return matches!(self, Self::Vnni(_));
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// Whether 16-bit products are clearly quicker than float32 ones.
    pub(super) fn beats_floats(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return matches!(self, Self::Avx2(_) | Self::Vnni(_));
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// The words in a register, and so in a line of a panel.
    #[inline]
    pub(super) fn lanes(self) -> usize {
        match self {
            #[cfg(test)]
            Self::Emulated => 16,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) | Self::Vnni(_) => 16,
            _ => 8,
        }
    }
}
