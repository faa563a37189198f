//! Timing for the comparisons. `benches/peers/common.py` times the peers by the same method.

use std::time::Instant;

/// Repeats `job` for 0.4 s (at least once), and returns its last result and its minimum time in seconds.
pub(crate) fn measure_min_time<T, E>(mut job: impl FnMut() -> Result<T, E>) -> Result<(T, f64), E> {
    let first_start = Instant::now();
    let mut min_seconds = f64::INFINITY;
    loop {
        let start = Instant::now();
        let result = std::hint::black_box(job()?);
        min_seconds = min_seconds.min(start.elapsed().as_secs_f64());
        if first_start.elapsed().as_secs_f64() > 0.4 {
            return Ok((result, min_seconds));
        }
    }
}

/// Formats `seconds` with a suitable unit and three significant digits.
pub(crate) fn format_duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (size, unit) = units.into_iter().find(|&(size, _)| seconds >= size).unwrap_or((1e-9, "ns"));
    let value = seconds / size;
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}
