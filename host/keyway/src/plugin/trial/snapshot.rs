//! A machine's files and units, as the machine itself lists them. The ledger has no say in it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use keyway_engine::Fault;
use keyway_model::is_within;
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
/// What [`Snapshot::add_files`] reads.
const LISTING: &str = r"%p\0%M %U:%G\0%l\0%s\0%T@\0%D %i %C@\0";
const MAX_HASHED_BYTES: u64 = 1 << 20;
const MAX_LISTING_BYTES: usize = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(900);

/// The state of each path, and of each unit by its name.
#[derive(Default)]
pub struct Snapshot(BTreeMap<String, State>);

#[derive(Clone)]
struct State {
    /// What is compared.
    text: String,
    /// Of a file to hash: its inode and the time of its last change, which no program can set.
    stamp: Option<String>,
}

impl Snapshot {
    /// Leaves out the paths and units in `ignored`. Files that nothing has touched since
    /// `earlier` are not read again.
    pub async fn take(shell: &Shell, ignored: &[String], earlier: &Self) -> Result<Self, Fault> {
        let units = Command::new([
            "systemctl",
            "list-units",
            "--no-legend",
            "--plain",
            "--full",
            "--type=service,socket,timer,path,mount,swap",
        ]);
        let (listing, units) = tokio::try_join!(shell.run(find(ignored)), shell.run(units))?;
        let mut snapshot = Self::default();
        snapshot.add_units(&String::from_utf8_lossy(&stdout("units", units)?), ignored);
        let unread = snapshot.add_files(&stdout("files", listing)?, earlier);
        let hash = Command {
            stdin: unread.into(),
            ..lengthy(vec!["xargs", "-0r", "sha256sum", "--zero"])
        };
        // A file that goes before it is hashed fails the command, and is then judged by its size and time.
        let hashes = Output {
            status: 0,
            ..shell.run(hash).await?
        };
        snapshot.add_hashes(&String::from_utf8_lossy(&stdout("files", hashes)?));
        Ok(snapshot)
    }

    /// Whether this path exists, or this unit is in use.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// A line for each path or unit that `matters` and is otherwise in `later`.
    pub fn differences(&self, later: &Self, matters: impl Fn(&str) -> bool) -> Vec<String> {
        let names: BTreeSet<&String> = self.0.keys().chain(later.0.keys()).collect();
        let line = |name: &String| match (self.text(name), later.text(name)) {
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

    fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|state| state.text.as_str())
    }

    /// Gives the files that are still to be hashed, each ended by a NUL.
    fn add_files(&mut self, listing: &[u8], earlier: &Self) -> Vec<u8> {
        let mut unread = Vec::new();
        let fields: Vec<&[u8]> = listing.split(|&byte| byte == 0).collect();
        for fields @ [raw_path, ..] in fields.as_chunks::<6>().0 {
            let [path, rights, target, size, time, stamp] = fields.map(String::from_utf8_lossy);
            let text = match rights.chars().next() {
                Some('-') => format!("{rights}, {size} bytes, written at {time}"),
                Some('l') => format!("{rights}, to {target}"),
                _ => rights.to_string(),
            };
            // Reading all of a disk would take minutes, and programs keep their times when packages restore them.
            let is_hashed = rights.starts_with('-')
                && !is_within(&path, "/usr")
                && size.parse().is_ok_and(|size: u64| size <= MAX_HASHED_BYTES);
            let stamp = is_hashed.then(|| stamp.into_owned());
            let state = match earlier.0.get(&*path) {
                Some(known) if is_hashed && known.stamp == stamp => known.clone(),
                _ => {
                    if is_hashed {
                        unread.extend_from_slice(raw_path);
                        unread.push(0);
                    }
                    State { text, stamp }
                }
            };
            self.0.insert(path.into_owned(), state);
        }
        unread
    }

    /// A hash takes the place of a file's size and time.
    fn add_hashes(&mut self, hashes: &str) {
        for (hash, path) in hashes.split('\0').filter_map(|line| line.split_once("  ")) {
            if let Some(state) = self.0.get_mut(path)
                && let Some((rights, _)) = state.text.split_once(", ")
            {
                state.text = format!("{rights}, sha256 {hash:.16}");
            }
        }
    }

    fn add_units(&mut self, units: &str, ignored: &[String]) {
        for line in units.lines() {
            let mut words = line.split_whitespace();
            if let (Some(name), Some(state)) = (words.next(), words.nth(1))
                && !RESTLESS_UNITS.iter().any(|start| name.starts_with(start))
                && !ignored.iter().any(|unit| unit == name)
            {
                let text = state.into();
                self.0.insert(name.into(), State { text, stamp: None });
            }
        }
    }
}

fn find(ignored: &[String]) -> Command {
    let paths = ignored
        .iter()
        .map(|path| path.trim_end_matches('/'))
        .filter(|path| path.starts_with('/'));
    let paths = paths.chain(RESTLESS_PATHS).map(|path| ["-path", path]);
    let left_out = paths.chain(SHARED_FILE_SYSTEMS.map(|kind| ["-fstype", kind]));
    let mut argv = vec!["find", "/", "-ignore_readdir_race"];
    argv.extend(left_out.flat_map(|[test, value]| [test, value, "-prune", "-o"]));
    argv.extend(["-printf", LISTING]);
    lengthy(argv)
}

fn lengthy(argv: Vec<&str>) -> Command {
    Command {
        timeout: TIMEOUT,
        max_output: MAX_LISTING_BYTES,
        ..Command::new(argv)
    }
}

fn stdout(what: &str, output: Output) -> Result<Vec<u8>, Fault> {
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
        return Ok(output.stdout);
    };
    Err(Fault::new(
        "SnapshotFailed",
        format!("cannot list the machine's {what}: {cause}"),
        "use a machine with GNU find and xargs, and leave out large or unreadable folders with `--ignore`",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(files: &[[&str; 6]]) -> Vec<u8> {
        files.concat().join("\0").into_bytes()
    }

    fn snapshot(files: &[[&str; 6]], hashes: &str, units: &str) -> Snapshot {
        let mut snapshot = Snapshot::default();
        snapshot.add_files(&listing(files), &Snapshot::default());
        snapshot.add_hashes(hashes);
        snapshot.add_units(units, &["noisy.service".into()]);
        snapshot
    }

    #[test]
    fn only_small_files_outside_usr_are_read_and_again_only_if_they_were_touched() {
        let files = |stamp| {
            [
                ["/etc", "drwx", "", "1", "noon", stamp],
                ["/etc/edited", "-rw-", "", "1048576", "noon", stamp],
                ["/etc/large", "-rw-", "", "1048577", "noon", stamp],
                ["/etc/same", "-rw-", "", "1", "noon", "old"],
                ["/usr/c", "-rw-", "", "1", "noon", stamp],
            ]
        };
        let [mut before, mut after] = [Snapshot::default(), Snapshot::default()];
        let unread = before.add_files(&listing(&files("old")), &after);
        assert_eq!(unread, b"/etc/edited\0/etc/same\0");
        before.add_hashes("11  /etc/edited\0aa  /etc/same\0");
        let unread = after.add_files(&listing(&files("new")), &before);
        assert_eq!(unread, b"/etc/edited\0");
        after.add_hashes("22  /etc/edited\0");
        assert_eq!(
            before.differences(&after, |_| true),
            ["changed: /etc/edited (-rw-, sha256 11; now -rw-, sha256 22)"]
        );
    }

    #[test]
    fn a_hashed_file_is_judged_by_its_content_and_another_by_its_size_and_time() {
        let files = |time| {
            [
                ["/etc", "drwx", "", "1", time, time],
                ["/etc/a  b\n", "-rw-", "", "1", time, time],
                ["/usr/c", "-rw-", "", "1", time, time],
            ]
        };
        let before = snapshot(&files("noon"), "11  /etc/a  b\n\0", "");
        let touched = snapshot(&files("night"), "11  /etc/a  b\n\0", "");
        assert_eq!(
            before.differences(&touched, |_| true),
            [
                "changed: /usr/c (-rw-, 1 bytes, written at noon; now -rw-, 1 bytes, written at night)"
            ]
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
