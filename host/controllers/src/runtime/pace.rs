//! How busy the controller keeps the API server. Writes that only show progress wait for a calm
//! moment: with hundreds of machines at work, they would cost more than all that must be recorded.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::lock;

/// What one write adds to the backlog, which runs down with the clock.
const COST: Duration = Duration::from_millis(200);
/// A backlog of 30 writes is still calm, which is why a small cluster seldom waits.
const CALM: Duration = Duration::from_secs(6);
/// However many writes there were, it is calm again soon after the last.
const LONGEST: Duration = Duration::from_secs(10);

/// Holds the time at which the backlog will have run down.
#[derive(Default)]
pub(crate) struct Pace(Mutex<Option<Instant>>);

impl Pace {
    pub fn count_write(&self, now: Instant) {
        let mut end = lock(&self.0);
        *end = Some((end.unwrap_or(now) + COST).clamp(now + COST, now + LONGEST));
    }

    pub fn is_calm(&self, now: Instant) -> bool {
        lock(&self.0).is_none_or(|end| end < now + CALM)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_gets_what_other_writes_leave_of_five_a_second() {
        let (pace, start) = (Pace::default(), Instant::now());
        let shown = |(seconds, others): (u64, usize)| {
            let now = start + Duration::from_secs(seconds);
            (0..others).for_each(|_| pace.count_write(now));
            let calm = (0..1000).take_while(|_| pace.is_calm(now));
            calm.map(|_| pace.count_write(now)).count()
        };
        let moments = [(0, 0), (1, 0), (2, 3), (3, 9000), (8, 0), (3600, 0)];
        assert_eq!(moments.map(shown), [30, 5, 2, 0, 5, 30]);
    }
}
