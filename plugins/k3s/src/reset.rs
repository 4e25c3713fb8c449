//! Stops k3s and its pods, then clears what they have left. Users' volumes stay.

use keyway_sdk::{Changes, Command, Machine, Result, existence};

use crate::{Cx, DATA, LEFTOVERS, config, service};

const CONTROL_GROUP: &str = "systemctl show --property=ControlGroup --value";
const MOUNTS: &str = "findmnt -ln -o TARGET";
pub const QUERIES: [&str; 2] = [CONTROL_GROUP, MOUNTS];
const STOP_PODS: &str = "systemctl stop kubepods.slice";
const KILL: &str = "systemctl kill --signal=SIGKILL";
const UNMOUNT: &str = "umount -cl --";
const DELETE: &str = "rm -rf --one-file-system --";
pub const RUNS: [&str; 4] = [STOP_PODS, KILL, UNMOUNT, DELETE];
const CONFIG: &str = "/etc/rancher/k3s/config.yaml";
/// The parts of a data folder that are k3s's, each with a file that proves it.
const PARTS: [(&str, &str); 3] = [
    ("agent", "client-ca.crt"),
    ("data", ".lock"),
    ("server", "tls/server-ca.crt"),
];

pub fn reset(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    // The record is this plugin's first change, so without it there is nothing of ours.
    let [Some(before), config] = machine.read([LEFTOVERS.record, CONFIG])? else {
        return Ok(());
    };
    match cx.round {
        0 => {
            service::NAMES.iter().for_each(|name| out.stop(name));
            out.again();
        }
        1 => {
            end_pods(machine, out)?;
            out.again();
        }
        _ => {
            let elsewhere = config.as_deref().and_then(config::data_dir);
            if let Some(folder) = elsewhere.filter(|&folder| folder != DATA) {
                clear_data(folder, machine, out)?;
            }
            keep_volumes(machine, out)?;
            LEFTOVERS.clear(cx, machine, Some(&before), out)?;
        }
    }
    Ok(())
}

/// The shims stay in the stopped service's control group. The pods are killed too, since systemd
/// would wait 90 seconds for one that ignores its first signal, and then keep its failed unit.
fn end_pods(machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    let [server, agent] = service::NAMES;
    let units = [server, agent, "kubepods.slice"];
    let groups = machine.query(units.map(|name| Command::new(CONTROL_GROUP).arg(name)))?;
    for (name, group) in units.into_iter().zip(groups) {
        if group.text().is_some_and(|path| !path.is_empty()) {
            out.run(&format!("kill {name}"), Command::new(KILL).arg(name));
        }
    }
    out.run("stop-pods", Command::new(STOP_PODS).timeout(300));
    Ok(())
}

/// The ledger cannot reserve a `data-dir` of the user's choice, and the cluster's keys are there.
fn clear_data(folder: &str, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    let proof = |(part, file): (&str, &str)| format!("{folder}/{part}/{file}");
    let [mounts, found] =
        machine.query([Command::new(MOUNTS), existence::query(PARTS.map(proof))])?;
    let is_proven = |&part: &(&str, &str)| existence::confirms(&found, &proof(part));
    for (part, _) in PARTS.into_iter().filter(is_proven) {
        let path = format!("{folder}/{part}");
        let below = format!("{path}/");
        // What is mounted below belongs to somebody else, a pod's volume for instance.
        for mount in mounts.stdout.lines().rev() {
            if mount.starts_with(&below) {
                out.run(
                    &format!("unmount {mount}"),
                    Command::new(UNMOUNT).arg(mount),
                );
            }
        }
        out.run(&format!("delete {path}"), Command::new(DELETE).arg(path));
    }
    Ok(())
}

fn keep_volumes(machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    let storage = format!("{DATA}/storage");
    match machine.list([&storage])? {
        [Some(volumes)] if volumes.is_empty() => out.remove(&storage),
        [Some(volumes)] => machine.log(&format!(
            "kept the local-path volumes in {storage} ({}): delete them when they are of no more use",
            volumes.len()
        )),
        [None] => {}
    }
    Ok(())
}
