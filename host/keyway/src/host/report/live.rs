//! A line for each busy host, redrawn in place.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use keyway_engine::Event;

use crate::terminal::one_line;

const TICK: Duration = Duration::from_millis(120);

/// The lines at the foot of the terminal.
pub struct Live {
    display: MultiProgress,
    lines: BTreeMap<String, ProgressBar>,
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
            let line = ProgressBar::new_spinner()
                .with_style(style.clone())
                .with_prefix(host.clone());
            (host.clone(), display.add(line))
        };
        let lines: BTreeMap<_, _> = hosts.iter().map(line).collect();
        // indicatif's own ticker would take a thread for each host.
        let ticker = tokio::spawn(tick(lines.values().cloned().collect())).abort_handle();
        let width = hosts.iter().map(String::len).max().unwrap_or_default();
        Some(Self {
            display,
            lines,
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

    /// Takes a host's line away.
    pub fn remove(&self, host: &str) {
        if let Some(line) = self.lines.get(host) {
            line.finish_and_clear();
            self.display.remove(line);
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
            .filter(|line| !line.is_finished())
            .for_each(ProgressBar::tick);
        tokio::time::sleep(TICK).await;
    }
}
