//! A line for each busy host, redrawn in place.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::vec;

use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use keyway_engine::Event;

use crate::terminal::one_line;

const TICK: Duration = Duration::from_millis(120);
/// More than most terminals show. Each message redraws them all, so other hosts wait for a place.
const MOST_LINES: usize = 64;

/// The lines at the foot of the terminal.
pub struct Live {
    display: MultiProgress,
    lines: BTreeMap<String, ProgressBar>,
    waiting: Mutex<vec::IntoIter<ProgressBar>>,
    width: usize,
    ticker: tokio::task::AbortHandle,
}

impl Live {
    /// `None` unless standard output is a terminal that can redraw.
    pub fn start(hosts: &BTreeSet<String>) -> Option<Self> {
        let target = ProgressDrawTarget::stdout();
        if target.is_hidden() {
            return None;
        }
        let display = MultiProgress::with_draw_target(target);
        let style =
            ProgressStyle::with_template("{spinner:.cyan} {elapsed:>4} {prefix:.bold} {wide_msg}")
                .ok()?;
        let line = |host: &String| {
            let line = ProgressBar::hidden()
                .with_style(style.clone())
                .with_prefix(host.clone());
            (host.clone(), line)
        };
        let lines: BTreeMap<_, _> = hosts.iter().map(line).collect();
        let all: Vec<_> = lines.values().cloned().collect();
        // indicatif's own ticker would take a thread for each host.
        let ticker = tokio::spawn(tick(all.clone())).abort_handle();
        let mut waiting = all.into_iter();
        for line in waiting.by_ref().take(MOST_LINES) {
            display.add(line);
        }
        let width = hosts.iter().map(String::len).max().unwrap_or_default();
        Some(Self {
            display,
            lines,
            waiting: Mutex::new(waiting),
            width,
            ticker,
        })
    }

    /// Brings a host's line up to date.
    pub fn show(&self, host: &str, event: &Event) {
        let Some(line) = self.lines.get(host) else {
            return;
        };
        match event {
            Event::Started(step) => {
                line.set_prefix(one_line(&format!(
                    "{host:width$}  {step}",
                    width = self.width
                )));
                line.set_message("");
            }
            Event::Change { summary: text, .. } | Event::Note(text) => {
                line.set_message(one_line(text))
            }
            Event::Uploaded { done, total } => {
                line.set_message(format!(
                    "{} of {} sent",
                    HumanBytes(*done),
                    HumanBytes(*total)
                ));
            }
            Event::Finished(..) | Event::Audit(_) | Event::BootstrapOutput { .. } => {}
        }
    }

    /// Takes a host's line away, and gives its place to the next that waits.
    pub fn remove(&self, host: &str) {
        let Some(line) = self.lines.get(host) else {
            return;
        };
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let had_place = !line.is_hidden();
        line.finish_and_clear();
        self.display.remove(line);
        if had_place && let Some(next) = waiting.find(|next| !next.is_finished()) {
            self.display.add(next);
        }
    }

    /// Lets `print` write above the lines.
    pub fn suspend(&self, print: impl FnOnce()) {
        self.display.suspend(print);
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.ticker.abort();
    }
}

async fn tick(lines: Vec<ProgressBar>) {
    loop {
        lines
            .iter()
            .filter(|line| !line.is_finished() && !line.is_hidden())
            .for_each(ProgressBar::tick);
        tokio::time::sleep(TICK).await;
    }
}
