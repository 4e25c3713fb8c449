//! Progress as JSON, one object on each line.

use keyway_engine::{Event, Failure, Outcome};
use serde_json::{Value, json};

use crate::terminal::{self, printable};

/// Writes an event, if it is of a kind that is reported.
pub fn event(host: &str, event: &Event) {
    match event {
        Event::Started(step) => write(host, "started", json!({ "step": step.to_string() })),
        Event::Finished(step, took) => {
            let milliseconds = u64::try_from(took.as_millis()).unwrap_or(u64::MAX);
            write(
                host,
                "finished",
                json!({ "step": step.to_string(), "milliseconds": milliseconds }),
            );
        }
        Event::Note(note) => write(host, "note", json!({ "message": note })),
        Event::Change { summary, diff } => {
            write(host, "change", json!({ "summary": summary, "diff": diff }))
        }
        Event::Audit(record) => write(host, "audit", json!(record)),
        Event::Uploaded { .. } | Event::BootstrapOutput { .. } => {}
    }
}

/// Writes the last object of a host that ended well.
pub fn done(host: &str, outcome: &Outcome) {
    write(host, "done", json!(outcome));
}

/// Writes the last object of a host that failed.
pub fn failed(Failure { host, step, fault }: &Failure) {
    let fields = json!({ "step": step.to_string(), "reason": fault.reason, "cause": fault.cause, "remedy": fault.remedy });
    write(host, "failed", fields);
}

fn write(host: &str, event: &str, mut fields: Value) {
    // `jq -r` would hand escape codes to the terminal.
    for value in fields
        .as_object_mut()
        .into_iter()
        .flat_map(|fields| fields.values_mut())
    {
        if let Value::String(text) = value {
            *text = printable(text);
        }
    }
    fields["host"] = host.into();
    fields["event"] = event.into();
    terminal::print(&fields.to_string());
}
