//! Waiting, for a condition or for work on several threads.

use std::panic::resume_unwind;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Calls `check` until it succeeds. After `timeout` it fails with the last error, so let that
/// describe the state: `ensure!(ready == 3, "{ready} nodes are ready")`.
pub fn wait_for<T>(
    what: &str,
    timeout: Duration,
    mut check: impl FnMut() -> Result<T>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        match check() {
            Ok(value) => return Ok(value),
            Err(last) if start.elapsed() >= timeout => {
                return Err(last.context(format!("waited {timeout:?} for {what}")));
            }
            Err(_) => {
                let usual = (start.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                // On a busy machine, asking would slow down what is waited for.
                thread::sleep(usual.max((asked.elapsed() * 2).min(LONGEST_PAUSE * 6)));
            }
        }
    }
}

/// Does `work` for all items at once, and returns the results in order, or the first error.
pub fn in_parallel<I: Sync, T: Send>(
    items: &[I],
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items
            .iter()
            .map(|item| scope.spawn(|| work(item)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_that_runs_out_tells_the_last_state() {
        let error = wait_for::<()>("nodes", Duration::ZERO, || anyhow::bail!("2 are ready"));
        assert_eq!(
            format!("{:#}", error.unwrap_err()),
            "waited 0ns for nodes: 2 are ready"
        );
    }
}
