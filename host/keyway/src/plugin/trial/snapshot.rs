//! A machine's files and units, as the machine itself lists them. The ledger has no say in it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use keyway_engine::Fault;
use keyway_ssh::{Command, Output, Shell};

use crate::terminal::one_line;

/// What is not on the disk, or changes whatever a plugin does. They are patterns of `find -path`.
const RESTLESS_PATHS: [&str; 12] = [
    "/dev",
    "/proc",
    "/run",
    "/sys",
    "/tmp",
    "/var/cache",
    "/var/log",
    "/var/tmp",
    "/var/lib/systemd/random-seed",
    "/var/lib/systemd/timers",
    "/var/lib/systemd/timesync",
    "/var/lib/wtmpdb",
];
/// Other machines write to these.
const SHARED_FILE_SYSTEMS: [&str; 4] = ["nfs", "nfs4", "cifs", "ceph"];
/// The starts of the names of units that come and go with logins, or on demand.
const RESTLESS_UNITS: [&str; 10] = [
    "user@",
    "user-runtime-dir@",
    "ssh@",
    "sshd@",
    "run-user-",
    "run-credentials-",
    "systemd-hostnamed.",
    "systemd-localed.",
    "systemd-timedated.",
    "systemd-tmpfiles-clean.",
];
const MAX_LISTING_BYTES: usize = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(900);

/// The state of each path, and of each unit by its name.
#[derive(Default)]
pub struct Snapshot(BTreeMap<String, String>);

impl Snapshot {
    /// Leaves out the paths and units in `ignored`.
    pub async fn take(shell: &Shell, ignored: &[String]) -> Result<Self, Fault> {
        let listing = find(
            ignored,
            &["-printf", r"%p\0%M %U:%G\0%l\0%s bytes, written at %T@\0"],
        );
        // Reading all of a disk would take minutes, and programs keep their times when packages restore them.
        let small = [
            "-path", "/usr", "-prune", "-o", "-type", "f", "-size", "-1025k",
        ];
        let hashes = find(
            ignored,
            &[&small[..], &["-exec", "sha256sum", "--zero", "{}", "+"]].concat(),
        );
        let units = Command::new([
            "systemctl",
            "list-units",
            "--no-legend",
            "--plain",
            "--full",
            "--type=service,socket,timer,path,mount,swap",
        ]);
        let (listing, hashes, units) =
            tokio::try_join!(shell.run(listing), shell.run(hashes), shell.run(units))?;
        let mut snapshot = Self::default();
        // A file that goes before it is hashed fails the command, and is then judged by its size and time.
        let hashes = Output {
            status: 0,
            ..hashes
        };
        snapshot.add_files(&text("files", listing)?, &text("files", hashes)?);
        snapshot.add_units(&text("units", units)?, ignored);
        Ok(snapshot)
    }

    /// Whether this path exists, or this unit is in use.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// A line for each path or unit that `matters` and is otherwise in `later`.
    pub fn differences(&self, later: &Self, matters: impl Fn(&str) -> bool) -> Vec<String> {
        let names: BTreeSet<&String> = self.0.keys().chain(later.0.keys()).collect();
        let line = |name: &String| match (self.0.get(name), later.0.get(name)) {
            (Some(before), Some(after)) if before == after => None,
            (Some(before), Some(after)) => Some(format!("changed: {name} ({before}; now {after})")),
            (Some(_), None) => Some(format!("gone: {name}")),
            (None, _) => Some(format!("new: {name}")),
        };
        names
            .into_iter()
            .filter(|name| matters(name))
            .filter_map(line)
            .collect()
    }

    fn add_files(&mut self, listing: &str, hashes: &str) {
        let hashes = hashes.split('\0').filter_map(|line| line.split_once("  "));
        let hashes: BTreeMap<&str, &str> = hashes.map(|(hash, path)| (path, hash)).collect();
        let fields: Vec<&str> = listing.split('\0').collect();
        for [path, rights, target, size_and_time] in fields.as_chunks().0 {
            let state = match (rights.chars().next(), hashes.get(path)) {
                (Some('-'), Some(hash)) => format!("{rights}, sha256 {hash:.16}"),
                (Some('-'), None) => format!("{rights}, {size_and_time}"),
                (Some('l'), _) => format!("{rights}, to {target}"),
                _ => (*rights).to_owned(),
            };
            self.0.insert((*path).to_owned(), state);
        }
    }

    fn add_units(&mut self, units: &str, ignored: &[String]) {
        for line in units.lines() {
            let mut words = line.split_whitespace();
            if let (Some(name), Some(state)) = (words.next(), words.nth(1))
                && !RESTLESS_UNITS.iter().any(|start| name.starts_with(start))
                && !ignored.iter().any(|unit| unit == name)
            {
                self.0.insert(name.into(), state.into());
            }
        }
    }
}

fn find(ignored: &[String], action: &[&str]) -> Command {
    let paths = ignored
        .iter()
        .map(|path| path.trim_end_matches('/'))
        .filter(|path| path.starts_with('/'));
    let paths = paths.chain(RESTLESS_PATHS).map(|path| ["-path", path]);
    let left_out = paths.chain(SHARED_FILE_SYSTEMS.map(|kind| ["-fstype", kind]));
    let mut argv = vec!["find", "/", "-ignore_readdir_race"];
    argv.extend(left_out.flat_map(|[test, value]| [test, value, "-prune", "-o"]));
    argv.extend(action);
    Command {
        timeout: TIMEOUT,
        max_output: MAX_LISTING_BYTES,
        ..Command::new(argv)
    }
}

fn text(what: &str, output: Output) -> Result<String, Fault> {
    let cause = if output.timed_out || output.truncated {
        "there are too many".to_owned()
    } else if output.status != 0 {
        one_line(
            String::from_utf8_lossy(&output.stderr)
                .lines()
                .last()
                .unwrap_or("it printed no reason"),
        )
    } else {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    };
    Err(Fault::new(
        "SnapshotFailed",
        format!("cannot list the machine's {what}: {cause}"),
        "use a machine with GNU find, and leave out large or unreadable folders with `--ignore`",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(files: &[[&str; 4]], hashes: &str, units: &str) -> Snapshot {
        let mut snapshot = Snapshot::default();
        snapshot.add_files(&files.concat().join("\0"), hashes);
        snapshot.add_units(units, &["noisy.service".into()]);
        snapshot
    }

    #[test]
    fn a_hashed_file_is_judged_by_its_content_and_another_by_its_size_and_time() {
        let files = |time| {
            [
                ["/etc", "drwx", "", time],
                ["/etc/a  b\n", "-rw-", "", time],
                ["/usr/c", "-rw-", "", time],
            ]
        };
        let before = snapshot(&files("noon"), "11  /etc/a  b\n\0", "");
        let touched = snapshot(&files("night"), "11  /etc/a  b\n\0", "");
        assert_eq!(
            before.differences(&touched, |_| true),
            ["changed: /usr/c (-rw-, noon; now -rw-, night)"]
        );
        let edited = snapshot(&files("noon"), "22  /etc/a  b\n\0", "");
        assert_eq!(
            before.differences(&edited, |_| true),
            ["changed: /etc/a  b\n (-rw-, sha256 11; now -rw-, sha256 22)"]
        );
    }

    #[test]
    fn units_count_unless_they_are_restless_or_ignored() {
        let before = snapshot(
            &[],
            "",
            "a.service loaded active running\nuser@0.service loaded active running",
        );
        let after = snapshot(
            &[],
            "",
            "b.service loaded failed failed\nnoisy.service loaded active running",
        );
        assert_eq!(
            before.differences(&after, |_| true),
            ["gone: a.service", "new: b.service"]
        );
    }
}
