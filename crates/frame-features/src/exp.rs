//! A vectorizable exponential function.

use std::f32::consts::LOG2_E;

/// exp(x), with x clamped to [−40, 0]. The lower bound keeps slow subnormal numbers out of the next product. Unlike
/// `f32::exp`, this vectorises.
#[inline(always)]
pub(crate) fn exp_clamped(x: f32) -> f32 {
    // Adding this constant rounds to an integer, stored in the low mantissa bits.
    const ROUND: f32 = 1.5 * (1 << 23) as f32;
    // ln 2 in two parts, the first short enough that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let x = x.clamp(-40.0, 0.0);
    let shifted = x * LOG2_E + ROUND;
    let power = shifted - ROUND;
    let remainder = x - power * LN_2[0] - power * LN_2[1];
    let factorials = [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0_f32];
    let series = factorials.iter().fold(1.0 / 5040.0, |sum, factorial| sum * remainder + factorial.recip());
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}
