//! Where the machine's processor time goes, from `/proc`.

use std::collections::{BTreeMap, HashMap};
use std::{fs, iter, process};

use anyhow::{Context, Result};
use keyway_lab::Host;

const TICKS_A_SECOND: f64 = 100.0;
/// kubectl, the mirror, the registry, the relays, and the floor with its `ssh`.
const HARNESS: &str = "harness and floor";

/// The processor time that each part of a lab has used so far, in seconds.
pub struct Profile(BTreeMap<&'static str, f64>);

struct Task {
    name: String,
    parent: u32,
    /// Its own, and those of its children that have ended.
    ticks: u64,
}

impl Profile {
    pub fn take(hosts: &[Host], controller: Option<u32>) -> Result<Self> {
        let tasks: HashMap<u32, Task> = fs::read_dir("/proc")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .filter_map(|pid| Some((pid, Task::read(pid)?)))
            .collect();
        let mut roots: HashMap<_, _> = hosts.iter().map(|host| (host.pid(), "hosts")).collect();
        roots.insert(process::id(), HARNESS);
        for (pid, task) in &tasks {
            if task.parent == process::id() {
                roots.insert(*pid, task.part());
            }
        }
        roots.extend(controller.map(|pid| (pid, "controller")));

        let mut parts = BTreeMap::new();
        for (pid, task) in &tasks {
            let mut ancestors = iter::successors(Some(pid), |pid| Some(&tasks.get(pid)?.parent));
            if let Some(part) = ancestors.find_map(|pid| roots.get(pid)) {
                *parts.entry(*part).or_default() += task.ticks as f64 / TICKS_A_SECOND;
            }
        }
        let (busy, idle) = machine().context("cannot read /proc/stat")?;
        parts.insert("all else", busy - parts.values().sum::<f64>());
        parts.insert("idle", idle);
        Ok(Self(parts))
    }

    /// What each part has used since the earlier profile.
    pub fn since(self, earlier: &Self) -> Vec<(&'static str, f64)> {
        let used = |(part, seconds)| (part, seconds - earlier.0.get(part).unwrap_or(&0.0));
        self.0.into_iter().map(used).collect()
    }
}

impl Task {
    fn read(pid: u32) -> Option<Self> {
        Self::parse(&fs::read_to_string(format!("/proc/{pid}/stat")).ok()?)
    }

    fn parse(stat: &str) -> Option<Self> {
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<_> = rest.split_whitespace().collect();
        let times = fields.get(11..15)?.iter();
        Some(Self {
            name: name.into(),
            parent: fields.get(1)?.parse().ok()?,
            ticks: times
                .map(|ticks| ticks.parse::<u64>().ok())
                .sum::<Option<_>>()?,
        })
    }

    /// For a child of ours. The kernel cuts names to 15 bytes.
    fn part(&self) -> &'static str {
        match self.name.as_str() {
            "etcd" | "kube-apiserver" | "kube-controller" => "Kubernetes and etcd",
            "core" | "bootstrap" | "controlplane" => "Cluster API",
            _ => HARNESS,
        }
    }
}

/// The seconds that all cores have been busy, and idle.
fn machine() -> Option<(f64, f64)> {
    let stat = fs::read_to_string("/proc/stat").ok()?;
    let ticks = stat.split_whitespace().skip(1).take(8);
    let ticks: Vec<f64> = ticks.map(|n| n.parse().ok()).collect::<Option<_>>()?;
    let idle: f64 = ticks.get(3..5)?.iter().sum();
    let busy = ticks.iter().sum::<f64>() - idle;
    Some((busy / TICKS_A_SECOND, idle / TICKS_A_SECOND))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_counts_its_ended_children_whatever_its_name() {
        let task = Task::parse("7 ((sd) x) S 5 7 7 0 -1 0 9 9 9 9 1 20 300 4000 20 0").unwrap();
        assert_eq!((&*task.name, task.parent, task.ticks), ("(sd) x", 5, 4321));
    }
}
