//! Progress in words. Each line starts with its host.

use std::time::Duration;

use keyway_engine::{Audit, Event, Outcome};

use crate::host::Verb;
use crate::terminal::one_line;

/// An event's line, and below it a change's diff.
pub fn event(host: &str, event: &Event) -> Option<String> {
    let line = match event {
        Event::Started(step) => format!("{step} started"),
        Event::Finished(step, took) => format!("{step} finished in {}", seconds(*took)),
        Event::Note(note) => note.clone(),
        Event::Change { summary, .. } => format!("  {summary}"),
        Event::Audit(record) => audit(record),
        Event::Uploaded { .. } | Event::BootstrapOutput { .. } => return None,
    };
    let mut text = format!("{host}: {}", one_line(&line));
    if let Event::Change {
        diff: Some(diff), ..
    } = event
    {
        text.extend(diff.lines().flat_map(|line| ["\n        ", line]));
    }
    Some(text)
}

/// The last line of a host that ended well.
pub fn done(host: &str, verb: Verb, outcome: &Outcome, took: Duration) -> String {
    let changes = match outcome.changes {
        0 => "no changes".to_owned(),
        1 => "1 change".to_owned(),
        many => format!("{many} changes"),
    };
    let result = match verb {
        Verb::Check => "fit to be a node".to_owned(),
        Verb::Plan => format!("{changes} to make"),
        Verb::Apply if outcome.bootstrapped => format!("bootstrapped, {changes}"),
        Verb::Apply => format!("prepared, {changes}"),
        Verb::Upgrade => format!("upgraded, {changes}"),
        Verb::Reconfigure => format!("reconfigured, {changes}"),
        Verb::Reset => format!("clean, {changes}"),
    };
    format!("{host}: done in {}: {result}", seconds(took))
}

fn audit(record: &Audit) -> String {
    let verdict = format!("{:?}", record.verdict).to_lowercase();
    let status = record
        .status
        .map(|status| format!(", status {status}"))
        .unwrap_or_default();
    format!(
        "  [{}] {}: {verdict}{status}, {} ms",
        record.plugin, record.request, record.milliseconds
    )
}

fn seconds(duration: Duration) -> String {
    format!("{:.2} s", duration.as_secs_f64())
}
