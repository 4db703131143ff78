//! Vector registers for `f32` and `f64` on whichever instruction set the processor has.

use bytemuck::Pod;
use pulp::{Simd, WithSimd};

use super::elementary::Elementary;
#[cfg(test)]
use super::testing::{FORCED, InstructionSet};
use crate::real::Real;

/// Chooses the instruction set at run time. Kernels name it in `#[with_simd]`.
pub(crate) struct Cpu;

/// The best instruction set, unless `PCAKIT_NO_AVX512` asks to measure the next.
#[inline]
pub(crate) fn architecture() -> pulp::Arch {
    static CHOSEN: std::sync::LazyLock<pulp::Arch> = std::sync::LazyLock::new(|| {
        #[cfg(target_arch = "x86_64")]
        if std::env::var_os("PCAKIT_NO_AVX512").is_some() {
            return pulp::x86::V3::try_new().map_or(pulp::Arch::Scalar, pulp::Arch::V3);
        }
        pulp::Arch::new()
    });
    #[cfg(test)]
    if let Some(set) = FORCED.get() {
        return set.architecture();
    }
    *CHOSEN
}

impl Cpu {
    #[inline(always)]
    pub(crate) fn dispatch<Op: WithSimd>(self, op: Op) -> Op::Output {
        #[cfg(test)]
        match FORCED.get() {
            Some(InstructionSet::Emulated128) => return pulp::Scalar128b.vectorize(op),
            Some(InstructionSet::Emulated512) => return pulp::Scalar512b.vectorize(op),
            _ => {}
        }
        match architecture() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(simd) => Simd::vectorize(simd, op),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3(simd) => Simd::vectorize(simd, op),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon(simd) => Simd::vectorize(simd, op),
            _ => without_vectors(op),
        }
    }
}

/// pulp's own dispatch would inline, and so compile, this version of a kernel in each of its
/// callers.
#[inline(never)]
fn without_vectors<Op: WithSimd>(op: Op) -> Op::Output {
    op.with_simd(pulp::Scalar::new())
}

/// Compiles `body` once per instruction set and runs the best. Only code inlined into `body`
/// benefits, so mark the closure and what it calls `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    Cpu.dispatch(body)
}

/// A float type that the kernels work in.
pub trait Float: Real + Elementary {
    type Vector<S: Simd>: Pod;
    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    /// `a·b + c`.
    fn fma<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        c: Self::Vector<S>,
    ) -> Self::Vector<S>;
    /// `x`, with `fill` where it is NaN or equals `marker`.
    fn filled<S: Simd>(
        simd: S,
        x: Self::Vector<S>,
        marker: Self::Vector<S>,
        fill: Self::Vector<S>,
    ) -> Self::Vector<S>;
    /// The sum of the lanes.
    fn total<S: Simd>(simd: S, vector: Self::Vector<S>) -> Self;
    /// Reads fewer values than a vector holds; the other lanes are zero.
    fn load_some<S: Simd>(simd: S, values: &[Self]) -> Self::Vector<S>;
    fn store_some<S: Simd>(simd: S, values: &mut [Self], vector: Self::Vector<S>);
}

macro_rules! float {
    ($type:ty, $vector:ident, $splat:ident, $fma:ident, $total:ident, $load:ident, $store:ident, $equal:ident, $select:ident) => {
        impl Float for $type {
            type Vector<S: Simd> = S::$vector;
            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }
            #[inline(always)]
            fn fma<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                simd.$fma(a, b, c)
            }
            #[inline(always)]
            fn filled<S: Simd>(
                simd: S,
                x: S::$vector,
                marker: S::$vector,
                fill: S::$vector,
            ) -> S::$vector {
                simd.$select(simd.$equal(x, marker), fill, simd.$select(simd.$equal(x, x), x, fill))
            }
            #[inline(always)]
            fn total<S: Simd>(simd: S, vector: S::$vector) -> Self {
                simd.$total(vector)
            }
            #[inline(always)]
            fn load_some<S: Simd>(simd: S, values: &[Self]) -> S::$vector {
                simd.$load(values)
            }
            #[inline(always)]
            fn store_some<S: Simd>(simd: S, values: &mut [Self], vector: S::$vector) {
                simd.$store(values, vector)
            }
        }
    };
}
float!(
    f32,
    f32s,
    splat_f32s,
    mul_add_e_f32s,
    reduce_sum_f32s,
    partial_load_f32s,
    partial_store_f32s,
    equal_f32s,
    select_f32s
);
float!(
    f64,
    f64s,
    splat_f64s,
    mul_add_e_f64s,
    reduce_sum_f64s,
    partial_load_f64s,
    partial_store_f64s,
    equal_f64s,
    select_f64s
);

/// The most values any vector holds.
pub(crate) const MOST_LANES: usize = 16;

#[inline(always)]
pub(crate) const fn lanes<T: Float, S: Simd>() -> usize {
    size_of::<T::Vector<S>>() / size_of::<T>()
}

/// A vector's lanes as a slice.
#[inline(always)]
pub(crate) fn values<T: Float, S: Simd>(vector: &T::Vector<S>) -> &[T] {
    bytemuck::cast_slice(std::slice::from_ref(vector))
}

/// Reads one vector.
///
/// # Safety
/// `from` must be valid for a vector's worth of reads. It need not be aligned.
#[inline(always)]
pub(crate) unsafe fn load<T: Float, S: Simd>(from: *const T) -> T::Vector<S> {
    // SAFETY: the caller's guarantee; any bits are a valid vector.
    unsafe { from.cast::<T::Vector<S>>().read_unaligned() }
}

/// Asks for a cache line to be brought near. Any address is allowed.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T1);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// `Σ a[i]·b[i]`, in an order that does not depend on the instruction set.
#[inline(always)]
pub fn dot<T: Real>(a: &[T], b: &[T]) -> T {
    let ((a_groups, a_rest), (b_groups, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut sums = [T::zero(); 16];
    for (a, b) in a_groups.iter().zip(b_groups) {
        for lane in 0..16 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let mut total = T::zero();
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        total += a * b;
    }
    if a_groups.is_empty() {
        return total;
    }
    // Without the barrier the compiler narrows the loop above to suit this sum.
    let sums = std::hint::black_box(sums);
    let quarter = |i: usize| (sums[i] + sums[i + 4]) + (sums[i + 8] + sums[i + 12]);
    total + ((quarter(0) + quarter(1)) + (quarter(2) + quarter(3)))
}

/// `y += factor·x`.
#[inline(always)]
pub fn axpy<T: Real>(y: &mut [T], factor: T, x: &[T]) {
    for i in 0..y.len().min(x.len()) {
        y[i] += factor * x[i];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::testing::{on_each_instruction_set, uniform};

    #[pulp::with_simd(registers = Cpu)]
    fn registers_on<S: Simd>(_simd: S) -> &'static str {
        std::any::type_name::<S>().rsplit("::").next().unwrap()
    }

    #[test]
    fn the_switch_reaches_every_instruction_set_of_the_processor() {
        let mut expected = vec![
            ("emulated 128", "Scalar128b"),
            ("emulated 512", "Scalar512b"),
            ("scalar", "Scalar"),
        ];
        #[cfg(target_arch = "x86_64")]
        {
            let sets = [
                (is_x86_feature_detected!("avx2"), ("AVX2", "V3")),
                (is_x86_feature_detected!("avx512bw"), ("AVX-512", "V4")),
                (is_x86_feature_detected!("avx512vnni"), ("AVX-512 VNNI", "V4")),
            ];
            expected.extend(sets.iter().filter(|set| set.0).map(|set| set.1));
        }
        #[cfg(target_arch = "aarch64")]
        expected.push(("NEON", "Neon"));
        let (before, mut seen) = (registers(), Vec::new());
        // A job of any size must follow the switch too.
        let in_a_job = || crate::parallel::run(f64::INFINITY, |_| Ok(registers())).unwrap();
        on_each_instruction_set(|name| seen.push((name, in_a_job())));
        assert_eq!(seen, expected);
        assert_eq!(registers(), before);
    }

    #[test]
    fn dot_and_axpy_reach_every_entry() {
        on_each_instruction_set(|_| {
            for len in 0..50 {
                let ramp: Vec<_> = (1..=len).map(f64::from).collect();
                let squares = f64::from(len * (len + 1) * (2 * len + 1) / 6);
                assert_eq!(vectorized(|| dot(&ramp, &ramp)), squares);
                let mut sum = ramp.clone();
                vectorized(|| axpy(&mut sum, -3.0, &ramp));
                assert!(sum.into_iter().eq(ramp.iter().map(|x| -2.0 * x)));
            }
        });
    }

    #[test]
    fn dot_has_the_same_bits_on_every_instruction_set() {
        for len in 190..210 {
            let entries = uniform::<f32>((2, len), 0);
            let (a, b) = entries.as_slice().unwrap().split_at(len);
            let expected = dot(a, b).to_bits();
            on_each_instruction_set(|_| {
                let found = vectorized(
                    #[inline(always)]
                    || dot(a, b),
                );
                assert_eq!(found.to_bits(), expected);
            });
        }
    }
}
