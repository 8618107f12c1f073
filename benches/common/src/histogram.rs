//! Counters and histograms for one writer at a time, which any thread may read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::clock::Micros;

/// Each doubling has 128 buckets, so a value is known to within 0.8%.
const PRECISION: u32 = 7;
const BUCKETS: usize = ((u32::BITS - PRECISION + 1) << PRECISION) as usize;

/// With one writer, a plain load and store does in place of a locked instruction.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get() + amount, Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

pub struct Histogram([Counter; BUCKETS]);

impl Default for Histogram {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Counter::default()))
    }
}

impl Histogram {
    #[inline]
    pub fn record(&self, value: Micros) {
        let value = value.clamp(0, u32::MAX.into()) as u32;
        let shift = (value | 1).ilog2().saturating_sub(PRECISION);
        self.0[((shift << PRECISION) + (value >> shift)) as usize].add(1);
    }

    pub fn absorb(&self, other: &Self) {
        self.0.iter().zip(&other.0).for_each(|(own, other)| own.add(other.get()));
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(Counter::get).sum()
    }

    /// The top of the bucket that holds the quantile, or `None` if nothing was recorded.
    pub fn quantile(&self, quantile: f64) -> Option<Micros> {
        let rank = ((self.count() as f64 * quantile).ceil() as u64).max(1);
        let mut seen = 0;
        let bucket = self.0.iter().position(|count| {
            seen += count.get();
            seen >= rank
        })? as Micros;
        let shift = ((bucket >> PRECISION) - 1).max(0);
        Some(((bucket - (shift << PRECISION) + 1) << shift) - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_comes_back_within_one_percent() {
        for value in (0..600).chain([999_999, 1 << 20, 60_000_000, u32::MAX.into()]) {
            let histogram = Histogram::default();
            histogram.record(value);
            let top = histogram.quantile(1.0).unwrap();
            assert!((value..=value + value / 100).contains(&top), "{value} became {top}");
        }
    }

    #[test]
    fn quantiles_go_by_rank() {
        let histogram = Histogram::default();
        assert_eq!(histogram.quantile(0.5), None);
        (1..=100).for_each(|value| histogram.record(value));
        assert_eq!([0.5, 0.99, 1.0].map(|q| histogram.quantile(q).unwrap()), [50, 99, 100]);
    }
}
