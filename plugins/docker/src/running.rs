//! What a dockerd needs before it is changed under running pods.

use keyway_sdk::{Changes, Command, Machine, Problem, Result, Version, json, merge, runtime};

use crate::{Cx, daemon, downloads};

pub const LIVE_RESTORE: &str = "docker info --format {{.LiveRestoreEnabled}}";
pub const RELOAD: &str = "systemctl kill --kill-who=main --signal=SIGHUP docker.service";

/// Refuses another version of a dockerd that we did not install, or an earlier major one of ours.
pub fn ensure_upgradable(cx: &Cx, previous: &Cx, machine: &dyn Machine) -> Result<()> {
    let [answer] = machine.query([Command::new(daemon::PROBE)])?;
    let Some(found) = Version::find(&answer.stdout) else {
        return Ok(());
    };
    let wanted = Version::named("docker", &downloads::docker(cx)?.version)?;
    let named = runtime::names_anew(cx, Some(previous), "docker", |manager| &manager.version);
    match cx.manages(daemon::UNIT) {
        true if wanted.major < found.major => Err(Problem::new(
            format!("the machine has Docker {found}, whose data the older {wanted} may not read"),
            "name that version or a later one, or replace the Machine",
        )),
        false if named && wanted.numbers() != found.numbers() => Err(Problem::new(
            format!("Keyway did not install the machine's Docker {found}, and does not replace it"),
            format!("install Docker {wanted} there yourself, or replace the Machine"),
        )),
        _ => Ok(()),
    }
}

/// Whether anything may change that dockerd reads only at its start.
pub fn may_restart(cx: &Cx, previous: &Cx) -> Result<bool> {
    Ok(cx.manages(daemon::UNIT)
        || cx.progress.adopted
        || cx.request.proxy.is_some()
        || previous.request.proxy.is_some()
        || cx.settings.config != previous.settings.config
        || cx.exports.cgroup_driver != previous.exports.cgroup_driver
        || daemon::registry_settings(cx)? != daemon::registry_settings(previous)?)
}

/// Without live-restore, a restart stops every container. A reload turns it on, so where it is
/// off that takes a round of its own.
pub fn containers_outlive_a_restart(
    cx: &Cx,
    machine: &dyn Machine,
    out: &mut Changes,
) -> Result<bool> {
    let [answer] = machine.query([Command::new(LIVE_RESTORE)])?;
    // A dockerd that does not answer may be waiting for just this change.
    if answer.text() != Some("false") {
        return Ok(true);
    }
    if cx.round > 0 {
        let cause = "dockerd has not turned live-restore on, so a restart would stop the pods";
        return Err(Problem::new(cause, "see `journalctl -u docker`").retry());
    }
    let mut config = daemon::own_config(machine)?;
    merge(&mut config, json!({ "live-restore": true }));
    out.write_secret(daemon::CONFIG, format!("{config:#}\n"));
    let watch = vec![daemon::CONFIG.into()];
    out.run_watching("live-restore", Command::new(RELOAD), watch);
    out.again();
    Ok(false)
}
