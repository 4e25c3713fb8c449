//! cri-dockerd, which serves the CRI on behalf of dockerd.

use keyway_sdk::{Changes, UnitFile, runtime, strings};

use crate::{Cx, daemon, downloads};

pub const SOCKET: &str = "unix:///run/cri-dockerd.sock";
pub const SERVICE: &str = "cri-docker.service";
pub const UNIT: &str = "/etc/systemd/system/cri-docker.service";
const PROGRAM: &str = "/usr/local/bin/cri-dockerd";
pub const PATHS: [&str; 2] = [UNIT, PROGRAM];
pub const STATE: [&str; 3] = [
    "/run/cri-dockerd.sock",
    "/var/lib/cni",
    "/var/lib/cri-dockerd",
];

pub fn apply(cx: &Cx, previous: Option<&Cx>, out: &mut Changes) {
    let asked_anew = runtime::names_anew(cx, previous, "cri-dockerd", |manager| {
        &manager.cri_dockerd_version
    });
    // An adopted node keeps the one that it came with, which suits its Docker.
    let keeps = cx.progress.adopted && !cx.manages(UNIT) && !asked_anew;
    if !keeps && !cx.is_reconfiguring() {
        install(cx, out);
    }
    runtime::install_crictl(cx, previous, out, SOCKET);
}

fn install(cx: &Cx, out: &mut Changes) {
    let mut arguments = strings(&[
        "--container-runtime-endpoint",
        SOCKET,
        "--network-plugin=cni",
    ]);
    arguments.extend(
        cx.exports
            .pause_image
            .iter()
            .map(|image| format!("--pod-infra-container-image={image}")),
    );
    let unit = UnitFile::new("Unit")
        .set("Description", "cri-dockerd")
        .set("After", daemon::SERVICE)
        .set("Wants", daemon::SERVICE)
        .set("StartLimitIntervalSec", "0")
        .section("Service")
        .set("Type", "notify")
        // It looks here for the login to pull the pause image with.
        .set("WorkingDirectory", "-/var/lib/kubelet")
        .exec("ExecStart", PROGRAM, &arguments)
        .set("Restart", "always")
        .set("RestartSec", "2")
        .set("LimitNOFILE", "1048576")
        .wanted_at_boot();
    out.reserve(&STATE);
    out.write_unit(UNIT, &unit);
    out.install_programs("cri-dockerd", &downloads::CRI_DOCKERD, "/usr/local/bin");
    out.start(SERVICE, strings(&PATHS));
}
