//! Shows a run's progress: as live lines on a terminal, as plain lines, or as JSON lines.

mod json;
mod live;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use keyway_engine::{Event, Failure, Outcome};

use self::live::Live;
use super::Verb;
use crate::terminal::{self, one_line};

/// How progress is written to standard output.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Where all hosts of a run report.
pub struct Report {
    format: Format,
    verb: Verb,
    verbose: bool,
    started: Instant,
    live: Option<Live>,
    /// A plan is read as a whole, so each host's is held back until it ends.
    plans: Mutex<BTreeMap<String, Vec<String>>>,
}

impl Report {
    /// Starts the display for these hosts.
    pub(super) fn new(format: Format, verb: Verb, verbose: bool, hosts: &BTreeSet<String>) -> Self {
        let live = if format == Format::Text {
            Live::start(hosts)
        } else {
            None
        };
        Self {
            format,
            verb,
            verbose,
            started: Instant::now(),
            live,
            plans: Mutex::default(),
        }
    }

    /// Shows something that happened on a host.
    pub fn event(&self, host: &str, event: &Event) {
        if matches!(event, Event::Audit(_)) && !self.verbose {
            return;
        }
        if self.format == Format::Json {
            return json::event(host, event);
        }
        if let Some(live) = &self.live {
            live.show(host, event);
        }
        let Some(text) = text::event(host, event) else {
            return;
        };
        match event {
            Event::Finished(..) if self.verb == Verb::Plan => {}
            Event::Started(_) | Event::Change { .. } if self.verb == Verb::Plan => {
                let mut plans = self.plans.lock().unwrap_or_else(PoisonError::into_inner);
                plans.entry(host.to_owned()).or_default().push(text);
            }
            Event::Note(_) | Event::Audit(_) => self.above_live_lines(|| terminal::print(&text)),
            _ if self.live.is_none() || self.verbose => {
                self.above_live_lines(|| terminal::print(&text))
            }
            _ => {}
        }
    }

    /// Shows that a host's job has ended well.
    pub fn done(&self, host: &str, outcome: &Outcome) {
        self.end(host);
        match self.format {
            Format::Json => json::done(host, outcome),
            Format::Text => {
                let line = text::done(host, self.verb, outcome, self.started.elapsed());
                self.above_live_lines(|| terminal::print(&line));
            }
        }
    }

    /// Shows why a host's job has ended early.
    pub fn failed(&self, failure: &Failure) {
        self.end(&failure.host);
        if self.format == Format::Json {
            json::failed(failure);
        }
        self.warn(&failure.to_string());
    }

    /// Shows that a host's turn never came.
    pub fn skipped(&self, host: &str) {
        self.end(host);
        self.warn(&format!(
            "host {host} is left as it was, since an earlier one failed"
        ));
    }

    /// Writes a line to standard error.
    pub fn warn(&self, message: &str) {
        self.above_live_lines(|| terminal::eprint(&format!("keyway: {}", one_line(message))));
    }

    fn end(&self, host: &str) {
        if let Some(live) = &self.live {
            live.remove(host);
        }
        let plan = self
            .plans
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(host);
        if let Some(plan) = plan {
            self.above_live_lines(|| terminal::print(&plan.join("\n")));
        }
    }

    fn above_live_lines(&self, print: impl FnOnce()) {
        match &self.live {
            Some(live) => live.suspend(print),
            None => print(),
        }
    }
}
