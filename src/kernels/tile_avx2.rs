//! The inner loop of a tile of 4 rows by 3 vectors on AVX2.
//!
//! It needs all sixteen registers: twelve sums, three vectors and one scalar. The compiler spills
//! some of the sums, which halves the speed, so the loop is written in assembly. Each vector is
//! loaded for the next step as soon as this one is done with it, which gains another tenth.

use std::arch::asm;
use std::arch::x86_64::__m256d;
use std::ops::Range;

#[cfg(test)]
thread_local! {
    /// How often this thread has run the assembly.
    pub(crate) static CALLS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// For each step, adds `a[i][step·a_step] · b[v][step·b_step..]` to `sums[3·i + v]`.
///
/// # Safety
/// The processor must have AVX2 and FMA, and `T` must be `f32` or `f64`. `steps` must not be empty,
/// `b_step` must be positive, and every pointer must be readable at each step, `b`'s for a vector.
#[inline]
#[target_feature(enable = "avx2,fma")]
pub(crate) unsafe fn add_steps<T>(
    sums: &mut [__m256d; 12],
    steps: Range<usize>,
    (a, a_step): ([*const T; 4], isize),
    (b, b_step): ([*const T; 3], usize),
) {
    #[cfg(test)]
    CALLS.set(CALLS.get() + 1);
    let (a_step, b_step) = (a_step * size_of::<T>() as isize, b_step * size_of::<T>());
    // The sums in three registers, for the scalar at `$a`. `$then` follows each of them.
    macro_rules! row {
        ($type:literal, $a:literal, $($sum:literal $vector:literal $then:expr),*) => {
            concat!(
                "vbroadcasts", $type, " ymm15, [", $a, " + {i}]\n",
                $("vfmadd231p", $type, " ymm", $sum, ", ymm15, ymm", $vector, "\n", $then, "\n",)*
            )
        };
    }
    macro_rules! step {
        ($type:literal, $first:literal, $second:literal, $third:literal) => {
            concat!(
                row!($type, "{a0}", 0 12 "", 1 13 "", 2 14 ""),
                row!($type, "{a1}", 3 12 "", 4 13 "", 5 14 ""),
                row!($type, "{a2}", 6 12 "", 7 13 "", 8 14 ""),
                row!($type, "{a3}", 9 12 $first, 10 13 $second, 11 14 $third),
            )
        };
        ($type:literal) => {
            concat!(
                step!($type, "vmovups ymm12, [{b0} + {j}]", "vmovups ymm13, [{b1} + {j}]", "vmovups ymm14, [{b2} + {j}]"),
                "add {i}, {a_step}\n add {j}, {b_step}\n cmp {j}, {end}",
            )
        };
    }
    macro_rules! run {
        ($type:literal) => {
            asm!(
                "vmovups ymm12, [{b0} + {j}]",
                "vmovups ymm13, [{b1} + {j}]",
                "vmovups ymm14, [{b2} + {j}]",
                "add {j}, {b_step}",
                "cmp {j}, {end}",
                "je 3f",
                ".p2align 4",
                "2:",
                step!($type),
                "je 3f",
                step!($type),
                "jne 2b",
                "3:",
                step!($type, "", "", ""),
                a0 = in(reg) a[0], a1 = in(reg) a[1], a2 = in(reg) a[2], a3 = in(reg) a[3],
                b0 = in(reg) b[0], b1 = in(reg) b[1], b2 = in(reg) b[2],
                i = inout(reg) steps.start as isize * a_step => _,
                j = inout(reg) steps.start * b_step => _,
                a_step = in(reg) a_step, b_step = in(reg) b_step, end = in(reg) steps.end * b_step,
                inout("ymm0") sums[0], inout("ymm1") sums[1], inout("ymm2") sums[2],
                inout("ymm3") sums[3], inout("ymm4") sums[4], inout("ymm5") sums[5],
                inout("ymm6") sums[6], inout("ymm7") sums[7], inout("ymm8") sums[8],
                inout("ymm9") sums[9], inout("ymm10") sums[10], inout("ymm11") sums[11],
                out("ymm12") _, out("ymm13") _, out("ymm14") _, out("ymm15") _,
                options(pure, readonly, nostack),
            )
        };
    }
    // SAFETY: the loop ends, as the steps are not empty and `b_step` is positive. It reads only
    // what the caller guarantees, and writes only the registers that it declares.
    unsafe { if size_of::<T>() == 4 { run!("s") } else { run!("d") } }
}

#[cfg(test)]
mod tests {
    use ndarray::{ArrayView2, s};

    use super::*;
    use crate::kernels::testing::{assert_close, uniform, wide};
    use crate::real::Real;

    /// The loop is unrolled twice and its last step is apart, so each count leaves it differently.
    #[test]
    fn every_count_of_steps_is_added_once() {
        fn check<T: Real>(tolerance: f64) {
            let len = 3 * 32 / size_of::<T>();
            let (forward, b) = (uniform::<T>((4, 9), 0), uniform::<T>((9, len), 1));
            let (a, start) = (forward.slice(s![.., ..;-1]), uniform::<T>((4, len), 2));
            for steps in (1..=6).flat_map(|count| [0..count, 3..3 + count]) {
                let mut sums: [__m256d; 12] =
                    bytemuck::pod_read_unaligned(bytemuck::cast_slice(start.as_slice().unwrap()));
                let rows = [0, 1, 2, 3].map(|i| a.as_ptr().wrapping_add(9 * i));
                let vectors = [0, 1, 2].map(|v| b.as_ptr().wrapping_add(v * len / 3));
                // SAFETY: the features were detected, and `a` and `b` hold all nine steps.
                unsafe { add_steps(&mut sums, steps.clone(), (rows, -1), (vectors, len)) };
                let found = ArrayView2::<T>::from_shape((4, len), bytemuck::cast_slice(&sums));
                let added =
                    wide(&a.slice(s![.., steps.clone()])).dot(&wide(&b.slice(s![steps, ..])));
                assert_close(&found.unwrap(), &(added + wide(&start)), tolerance);
            }
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            check::<f32>(2e-6);
            check::<f64>(4e-15);
        }
    }
}
