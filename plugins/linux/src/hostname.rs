//! The host name, and its address in /etc/hosts.

use keyway_sdk::{Changes, Command};

use crate::Cx;
use crate::files::Files;

pub const HOSTS: &str = "/etc/hosts";
pub const CLOUD_INIT: &str = "/etc/cloud/cloud.cfg";
const STATIC_NAME: &str = "/etc/hostname";
const CLOUD_INIT_DROP_IN: &str = "/etc/cloud/cloud.cfg.d/99-keyway.cfg";
const PROBE: &str = "hostname --version";
const SET: &str = "hostname --";
const SET_THROUGH_SYSTEMD: &str = "hostnamectl --transient set-hostname --";

pub const QUERIES: [&str; 1] = [PROBE];
pub const RUNS: [&str; 2] = [SET, SET_THROUGH_SYSTEMD];
pub const WRITES: [&str; 3] = [HOSTS, STATIC_NAME, CLOUD_INIT_DROP_IN];

/// Where the name is to change: succeeds if the machine has `hostname`, which works without D-Bus.
pub fn query(cx: &Cx) -> Option<Command> {
    (cx.facts.hostname != cx.request.host.name).then(|| Command::new(PROBE))
}

pub fn apply(cx: &Cx, files: &Files, has_tool: bool, out: &mut Changes) {
    let host = &cx.request.host;
    // First the address, or sudo would complain of a name that it cannot resolve.
    if !host.internal_address.is_empty() && !lists(&files.text(HOSTS), &host.name) {
        let mut hosts = files.bytes(HOSTS).to_vec();
        if hosts.last().is_some_and(|&last| last != b'\n') {
            hosts.push(b'\n');
        }
        hosts.extend(format!("{} {}\n", host.internal_address, host.name).bytes());
        out.write(HOSTS, hosts);
    }
    out.write(STATIC_NAME, format!("{}\n", host.name));
    if cx.facts.hostname != host.name {
        let set = |name| Command::new(if has_tool { SET } else { SET_THROUGH_SYSTEMD }).arg(name);
        out.run_with_undo("hostname", set(&host.name), set(&cx.facts.hostname));
    }
    if files.has(CLOUD_INIT) {
        out.write(CLOUD_INIT_DROP_IN, "preserve_hostname: true\n");
    }
}

fn lists(hosts: &str, name: &str) -> bool {
    let entries = hosts.lines().filter_map(|line| line.split('#').next());
    entries
        .flat_map(|entry| entry.split_whitespace().skip(1))
        .any(|n| n.eq_ignore_ascii_case(name))
}
