//! Eight small problems at once, one per lane of a vector.
//!
//! No lane's result depends on another's: a lane that is done goes through exact identities.
//! Everything is inlined, so that it is compiled for the instruction set of a `vectorized` caller.

mod cholesky;
mod eigen;
mod interleave;
mod moments;

use std::hint::select_unpredictable;
use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

pub use cholesky::{cholesky, invert, packed, solve};
pub use eigen::{jacobi, sort_falling, tridiagonal_ql};
pub use interleave::{deinterleave, interleave};
pub use moments::{FEW, FewMoments, few_moments};

pub const LANES: usize = 8;

#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f64; LANES]);

/// Keeps the compiler from vectorising the loop *around* an operation on lanes, which it would do
/// with gathers, at a tenth of the speed. It emits no instruction.
#[inline(always)]
fn keep_lanes_together() {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: the block is empty.
    unsafe {
        std::arch::asm!("", options(nomem, nostack, preserves_flags));
    }
}

/// Lanes from an expression in the lane's index.
macro_rules! per_lane {
    ($i:ident => $value:expr) => {{
        let mut out = $crate::kernels::lanes::Lanes::ZERO;
        for $i in 0..$crate::kernels::lanes::LANES {
            out.0[$i] = $value;
        }
        out
    }};
}
pub(crate) use per_lane;

impl Lanes {
    pub const ZERO: Self = Self::all(0.0);
    pub const ONE: Self = Self::all(1.0);

    pub fn zeros(len: usize) -> crate::error::Result<Vec<Self>> {
        crate::memory::collect(std::iter::repeat_n(Self::ZERO, len))
    }

    #[inline(always)]
    pub const fn all(value: f64) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        per_lane!(i => self.0[i].abs())
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        per_lane!(i => self.0[i].sqrt())
    }

    #[inline(always)]
    pub fn with_sign_of(self, other: Self) -> Self {
        per_lane!(i => self.0[i].copysign(other.0[i]))
    }

    /// `yes` where `self > other`, and `no` elsewhere, as where either is NaN.
    #[inline(always)]
    pub fn if_above(self, other: Self, yes: Self, no: Self) -> Self {
        keep_lanes_together();
        // An `if` would become a branch per lane on AVX2.
        per_lane!(i => select_unpredictable(self.0[i] > other.0[i], yes.0[i], no.0[i]))
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.if_above(other, self, other)
    }

    #[inline(always)]
    pub fn any_above(self, other: Self) -> bool {
        (0..LANES).fold(false, |any, i| any | (self.0[i] > other.0[i]))
    }
}

macro_rules! operator {
    ($trait:ident $name:ident $op:tt $(, $assign:ident $assign_name:ident)?) => {
        impl $trait for Lanes {
            type Output = Self;
            #[inline(always)]
            fn $name(self, other: Self) -> Self {
                keep_lanes_together();
                per_lane!(i => self.0[i] $op other.0[i])
            }
        }
        $(impl $assign for Lanes {
            #[inline(always)]
            fn $assign_name(&mut self, other: Self) {
                *self = self.$name(other);
            }
        })?
    };
}
operator!(Add add +, AddAssign add_assign);
operator!(Sub sub -, SubAssign sub_assign);
operator!(Mul mul *, MulAssign mul_assign);
operator!(Div div /);

impl Neg for Lanes {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        per_lane!(i => -self.0[i])
    }
}

#[inline(always)]
pub fn dot(a: &[Lanes], b: &[Lanes]) -> Lanes {
    let mut sum = Lanes::ZERO;
    for (&a, &b) in a.iter().zip(b) {
        sum += a * b;
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::testing::on_each_instruction_set;
    use crate::kernels::vectorized;

    #[test]
    fn a_selection_treats_ties_and_nan_as_not_above() {
        let values = Lanes([1.0, -1.0, 0.0, f64::NAN, f64::INFINITY, -0.0, 1e-300, -2.0]);
        on_each_instruction_set(|_| {
            let chosen = vectorized(
                #[inline(always)]
                || values.if_above(Lanes::ZERO, Lanes::ONE, -Lanes::ONE),
            );
            assert_eq!(chosen.0, [1.0, -1.0, -1.0, -1.0, 1.0, -1.0, 1.0, -1.0]);
        });
        assert!(values.any_above(Lanes::all(f64::MAX)) && !values.any_above(values));
    }
}
