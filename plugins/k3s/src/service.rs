//! The services of a server and of an agent. The bootstrap data decides which one runs.

use keyway_sdk::{Changes, Machine, Result, UnitFile, runtime};

use crate::{Cx, PROGRAM};

pub const NAMES: [&str; 2] = ["k3s.service", "k3s-agent.service"];
/// Each one's unit, drop-ins, and the file of variables that the install script makes for one.
pub const PATHS: [[&str; 3]; 2] = [
    [
        "/etc/systemd/system/k3s.service",
        "/etc/systemd/system/k3s.service.d",
        "/etc/systemd/system/k3s.service.env",
    ],
    [
        "/etc/systemd/system/k3s-agent.service",
        "/etc/systemd/system/k3s-agent.service.d",
        "/etc/systemd/system/k3s-agent.service.env",
    ],
];
const PROXY: &str = "/etc/rancher/k3s/proxy.env";

pub fn write(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    for (role, [path, drop_ins, variables]) in ["server", "agent"].into_iter().zip(PATHS) {
        let unit = UnitFile::new("Unit")
            .set("Description", "k3s")
            .set("Wants", "network-online.target")
            .set("After", "network-online.target")
            .set("ConditionPathExists", variables)
            .set("StartLimitIntervalSec", "0")
            .section("Service")
            .set("Type", "notify")
            .set("EnvironmentFile", "-/etc/default/%N")
            .set("EnvironmentFile", "-/etc/sysconfig/%N")
            .set("EnvironmentFile", variables)
            .exec("ExecStart", PROGRAM, &[role.into()])
            // After a power cut, a server is not ready until enough of the others are back.
            .set("TimeoutStartSec", "infinity")
            .set("Restart", "always")
            .set("RestartSec", "5")
            .set("Delegate", "yes")
            // The pods' shims are in this control group, and outlive a restart.
            .set("KillMode", "process")
            .set("LimitNOFILE", "1048576")
            .set("LimitNPROC", "infinity")
            .set("LimitCORE", "infinity")
            .set("TasksMax", "infinity");
        out.reserve(&[variables]);
        out.write_unit(path, &unit.wanted_at_boot());
        runtime::configure_proxy(cx, machine, out, drop_ins, PROXY)?;
    }
    Ok(())
}
