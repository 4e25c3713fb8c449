//! The engine's own commands. Each is a fixed script, and all that varies is an argument.

use std::time::Duration;

use keyway_ssh::{Command, Output};

use crate::Fault;

/// Holds the ledger and all that a reset needs.
pub const STATE: &str = "/var/lib/keyway";
pub const LEDGER: &str = "/var/lib/keyway/ledger.jsonl";
pub const CACHE: &str = "/var/cache/keyway";
pub const LOCK: &str = "/run/keyway.lock";

const CACHE_LIMIT_BYTES: u64 = 1 << 30;
const TIMEOUT: Duration = Duration::from_secs(300);
const SHOWN_LINES: usize = 6;
const SHOWN_CHARACTERS: usize = 600;

macro_rules! with_state {
    ($file:literal) => {
        concat!(include_str!("scripts/state.sh"), include_str!($file))
    };
}

pub const ATTACH: &str = include_str!("scripts/attach.sh");
pub const CLEAR: &str = include_str!("scripts/clear.sh");
pub const CLOSE_LEDGER: &str = include_str!("scripts/close-ledger.sh");
pub const FACTS: &str = include_str!("scripts/facts.sh");
pub const FETCH: &str = include_str!("scripts/fetch.sh");
pub const OPEN_LEDGER: &str = include_str!("scripts/open-ledger.sh");
pub const PLACE: &str = include_str!("scripts/place.sh");
pub const READ: &str = include_str!("scripts/read.sh");
pub const READ_LOG: &str = include_str!("scripts/read-log.sh");
pub const RESTORE: &str = with_state!("scripts/restore.sh");
pub const RETIRE: &str = include_str!("scripts/retire.sh");
pub const RUNNER: &str = with_state!("scripts/runner.sh");
pub const SURVEY: &str = with_state!("scripts/survey.sh");
pub const UNIT: &str = include_str!("scripts/unit.sh");
pub const UNITS: &str = include_str!("scripts/units.sh");

/// Runs a program with its arguments.
pub fn program<'a>(argv: impl IntoIterator<Item = &'a str>) -> Command {
    let argv: Vec<String> = argv.into_iter().map(String::from).collect();
    Command {
        timeout: TIMEOUT,
        ..Command::new(argv)
    }
}

/// Runs a script with its arguments.
pub fn sh<'a>(script: &'a str, arguments: impl IntoIterator<Item = &'a str>) -> Command {
    program(["sh", "-c", script, "keyway"].into_iter().chain(arguments))
}

/// Replaces a file in one step, with no backup.
pub fn write(path: &str, mode: &str, content: Vec<u8>) -> Command {
    Command {
        stdin: content,
        ..sh(PLACE, ["text", path, "", mode, ""])
    }
}

pub fn reload_units() -> Command {
    program(["systemctl", "daemon-reload"])
}

pub fn prune_cache() -> Command {
    sh(
        include_str!("scripts/prune.sh"),
        [CACHE, &CACHE_LIMIT_BYTES.to_string()],
    )
}

/// As `sha256sum` prints it.
pub fn hash(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

/// The standard output of a command that had to succeed.
pub fn stdout(what: &str, output: Output) -> Result<Vec<u8>, Fault> {
    if output.status != 0 || output.timed_out {
        return Err(failed(what, &output, str::to_owned));
    }
    if output.truncated {
        return Err(garbled(what));
    }
    Ok(output.stdout)
}

/// Why a command failed, with the end of what it said passed through `redact`.
pub fn failed(what: &str, output: &Output, redact: impl Fn(&str) -> String) -> Fault {
    if output.timed_out {
        return Fault::new(
            "CommandTimedOut",
            format!("{what} did not end within its time limit and was killed"),
            "find out on the machine what it waits for, then try again",
        );
    }
    let said = if output.stderr.trim_ascii().is_empty() {
        &output.stdout
    } else {
        &output.stderr
    };
    Fault::new(
        "CommandFailed",
        format!(
            "{what} failed with status {}: {}",
            output.status,
            last_lines(&redact(&String::from_utf8_lossy(said)))
        ),
        "put that right on the machine or in the manifests, then try again",
    )
}

/// The machine answered something that the script cannot have printed.
pub fn garbled(what: &str) -> Fault {
    Fault::new(
        "UnexpectedAnswer",
        format!("the machine's answer to {what} is malformed or too long"),
        "make sure that it has a POSIX shell, coreutils and util-linux",
    )
}

/// The end of some output, as one short line.
pub fn last_lines(text: &str) -> String {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut last: Vec<&str> = lines.rev().take(SHOWN_LINES).collect();
    last.reverse();
    let joined = last.join(" | ");
    let excess = joined.chars().count().saturating_sub(SHOWN_CHARACTERS);
    let shown: String = joined
        .chars()
        .skip(excess)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect();
    if shown.is_empty() {
        "no output".into()
    } else {
        shown
    }
}
