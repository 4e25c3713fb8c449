//! The measured speed of a link, and what follows from it for the chunks of an upload.

use std::time::Duration;

const MIN_CHUNK: usize = 128 << 10;
/// A chunk costs the machine a process, and holds up the commands behind it.
const MAX_CHUNK: usize = 8 << 20;
/// It waits in memory, and its packed form too.
const MAX_GZIP_CHUNK: usize = 1 << 20;
const CHUNK_TIME: f64 = 0.25;
/// About this many of the latest bytes make up a speed. It exceeds SSH's window of 2 MiB,
/// which accepts bytes at once whatever the link.
const MEMORY: f64 = (8 << 20) as f64;
/// Above this, unpacking on the machine or packing on one thread would be the bottleneck. In bytes
/// a second.
const FAST_LINK: f64 = 20e6;
/// OpenSSH 9 grows its buffer up to this size by copying all of it for each packet, so the first
/// bytes are slow on any link.
const WARM_UP: usize = 4 << 20;

/// A speed that favours the latest measurements.
#[derive(Default)]
pub(super) struct Speed {
    bytes: f64,
    seconds: f64,
}

impl Speed {
    pub fn record(&mut self, bytes: usize, took: Duration) {
        let kept = (-(bytes as f64) / MEMORY).exp();
        self.bytes = self.bytes * kept + bytes as f64;
        self.seconds = self.seconds * kept + took.as_secs_f64();
    }

    /// Endless until something is measured.
    fn per_second(&self) -> f64 {
        if self.seconds > 0.0 {
            self.bytes / self.seconds
        } else {
            f64::INFINITY
        }
    }
}

#[derive(Default)]
pub(super) struct Link {
    speed: Speed,
    /// Leaves out [`WARM_UP`].
    warm_speed: Speed,
    total: usize,
}

impl Link {
    pub fn record(&mut self, bytes: usize, took: Duration) {
        self.speed.record(bytes, took);
        if self.total >= WARM_UP {
            self.warm_speed.record(bytes, took);
        }
        self.total = self.total.saturating_add(bytes);
    }

    /// Grows slowly, since every link seems fast until the window is full.
    pub fn chunk_size(&self) -> usize {
        let by_time = (self.speed.per_second() * CHUNK_TIME) as usize;
        by_time.min(self.total / 4).clamp(MIN_CHUNK, MAX_CHUNK)
    }

    /// Programs shrink to less than half.
    pub fn gzip_chunk_size(&self) -> usize {
        (2 * self.chunk_size()).min(MAX_GZIP_CHUNK)
    }

    /// Many links that are slow only because they share our processors gain nothing from more
    /// work on those, so the `share` of a thread that this one can expect counts too.
    pub fn is_worth_gzip(&self, share: f64, compression: &Speed) -> bool {
        self.warm_speed.per_second() < (FAST_LINK * share).min(compression.per_second() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn link(bytes_a_second: f64) -> Link {
        let mut link = Link::default();
        for _ in 0..100 {
            let size = link.chunk_size();
            link.record(size, Duration::from_secs_f64(size as f64 / bytes_a_second));
        }
        link
    }

    #[test]
    fn chunks_are_small_until_a_link_has_proved_fast() {
        assert_eq!(Link::default().chunk_size(), MIN_CHUNK);
        assert_eq!(link(1e5).chunk_size(), MIN_CHUNK);
        assert_eq!(link(1e9).chunk_size(), MAX_CHUNK);
    }

    #[test]
    fn only_a_link_that_is_slower_than_compressing_is_worth_it() {
        let mut starved = Speed::default();
        starved.record(1_000_000, Duration::from_secs(1));
        let unknown = Speed::default();
        assert!(link(5e6).is_worth_gzip(1.0, &unknown));
        assert!(!link(5e6).is_worth_gzip(1.0, &starved));
        assert!(!link(1e8).is_worth_gzip(1.0, &unknown));
        assert!(!Link::default().is_worth_gzip(1.0, &unknown));
    }

    #[test]
    fn a_slow_start_does_not_pass_for_a_slow_link() {
        let mut link = Link::default();
        for _ in 0..100 {
            let size = link.chunk_size();
            let speed = if link.total < WARM_UP { 5e6 } else { 1e8 };
            link.record(size, Duration::from_secs_f64(size as f64 / speed));
            assert!(!link.is_worth_gzip(1.0, &Speed::default()));
        }
    }

    #[test]
    fn many_links_are_worth_it_only_if_they_are_slow_together() {
        let share = 2.0 / 11.0;
        assert!(!link(14e6).is_worth_gzip(share, &Speed::default()));
        assert!(link(1e6).is_worth_gzip(share, &Speed::default()));
    }
}
