//! The engine's own commands. Each is a fixed script, and all that varies is an argument.

use std::time::Duration;

use bytes::Bytes;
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

/// Joins files of `scripts/`. The first ones define functions for the last.
macro_rules! script {
    ($($name:literal),+) => {
        concat!($(include_str!(concat!("scripts/", $name, ".sh"))),+)
    };
}

pub const ATTACH: &str = script!("attach");
pub const CLEAR: &str = script!("clear");
pub const CLOSE_LEDGER: &str = script!("close-ledger");
pub const ENABLE_NEW: &str = script!("enable-new");
pub const FACTS: &str = script!("facts");
pub const FETCH: &str = script!("fetch");
pub const OPEN_LEDGER: &str = script!("open-ledger");
pub const PLACE: &str = script!("place");
pub const READ: &str = script!("links", "read");
pub const READ_LOG: &str = script!("read-log");
pub const REAL_PATHS: &str = script!("links", "real-paths");
pub const RESTORE: &str = script!("state", "restore");
pub const RETIRE: &str = script!("retire");
pub const RUNNER: &str = script!("state", "runner");
pub const SURVEY: &str = script!("links", "state", "survey");
pub const UNIT: &str = script!("unit");
pub const UNITS: &str = script!("units");

/// Runs a program with its arguments.
pub fn program<'a>(argv: impl IntoIterator<Item = &'a str>) -> Command {
    Command {
        timeout: TIMEOUT,
        ..Command::new(argv)
    }
}

/// Runs a script with its arguments. It must keep to the terms of [`Command::script`].
pub fn sh<'a>(script: &'static str, arguments: impl IntoIterator<Item = &'a str>) -> Command {
    Command {
        timeout: TIMEOUT,
        ..Command::script(script, arguments)
    }
}

/// Runs a script as a program: its output is capped, it gets SIGTERM, and the ledger can hold it.
pub fn sh_apart<'a>(script: &'a str, arguments: impl IntoIterator<Item = &'a str>) -> Command {
    program(["sh", "-c", script, "keyway"].into_iter().chain(arguments))
}

/// The commands that put private files in our own folders, and then an entry in the ledger.
/// Nothing reads the files before the entry says that they are whole.
pub fn store(files: Vec<(String, Bytes)>, then: Command) -> Vec<Command> {
    let paths = files.iter().map(|(path, _)| path.as_str());
    let sync = (!files.is_empty()).then(|| sh(r#"exec sync -- "$@""#, paths));
    let write = |(path, content): (String, Bytes)| Command {
        stdin: content,
        ..sh(r#"umask 077 && input >"$1""#, [path.as_str()])
    };
    let writes = files.into_iter().map(write);
    writes.chain(sync).chain([then]).collect()
}

pub fn reload_units() -> Command {
    sh("exec systemctl daemon-reload", [])
}

pub fn prune_cache() -> Command {
    sh(script!("prune"), [CACHE, &CACHE_LIMIT_BYTES.to_string()])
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
