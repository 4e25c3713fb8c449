//! kubelet's service, which kubeadm starts.

use keyway_sdk::{Changes, UnitFile, strings};

use crate::Cx;

pub const SERVICE: &str = "kubelet.service";
/// kubeadm writes this just before it starts kubelet.
pub const CONFIG: &str = "/var/lib/kubelet/config.yaml";
const UNIT: &str = "/etc/systemd/system/kubelet.service";
/// It has the name of the drop-in in kubeadm's own packages, and so hides that one.
const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/10-kubeadm.conf";
/// It would come after ours, and replace the whole command line.
pub const CAPKK_DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/kubelet.conf";
pub const PATHS: [&str; 3] = [UNIT, DROP_IN, CAPKK_DROP_IN];
pub const PROGRAM: &str = "/usr/local/bin/kubelet";
pub const COMMAND_LINE: &str = "systemctl show --property=ExecStart kubelet.service";

pub fn apply(cx: &Cx, out: &mut Changes) {
    let mut unit = UnitFile::new("Unit")
        .set("Description", "kubelet")
        .set("Wants", "network-online.target")
        .set("After", "network-online.target")
        .set("ConditionPathExists", CONFIG)
        .set("StartLimitIntervalSec", "0");
    if let Some(runtime) = &cx.exports.runtime_unit {
        unit = unit.unit("After", runtime);
    }
    let unit = unit
        .section("Service")
        .exec("ExecStart", PROGRAM, &[])
        .set("Restart", "always")
        .set("RestartSec", "2");
    out.write_unit(UNIT, &unit.wanted_at_boot());

    let drop_in = UnitFile::new("Service")
        .set("EnvironmentFile", "-/var/lib/kubelet/kubeadm-flags.env")
        .set("EnvironmentFile", "-/etc/default/kubelet")
        .set("EnvironmentFile", "-/etc/sysconfig/kubelet")
        .set("ExecStart", "")
        .exec("ExecStart", PROGRAM, &arguments(cx))
        // These come last, so that kubeletExtraArgs can add a second address.
        .with_variables(&["KUBELET_KUBEADM_ARGS", "KUBELET_EXTRA_ARGS"]);
    out.write_unit(DROP_IN, &drop_in);
    out.remove(CAPKK_DROP_IN);
    out.enable_watching(SERVICE, strings(&[PROGRAM, UNIT, DROP_IN]));
}

fn arguments(cx: &Cx) -> Vec<String> {
    let host = &cx.request.host;
    let gates: Vec<String> = cx
        .exports
        .kubelet_feature_gates
        .iter()
        .map(|(gate, on)| format!("{gate}={on}"))
        .collect();
    let flags = [
        (
            "bootstrap-kubeconfig",
            "/etc/kubernetes/bootstrap-kubelet.conf",
        ),
        ("kubeconfig", "/etc/kubernetes/kubelet.conf"),
        ("config", CONFIG),
        ("hostname-override", &host.name),
        ("node-ip", &host.internal_address),
        ("provider-id", &host.provider_id),
        ("feature-gates", &gates.join(",")),
    ];
    flags
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(flag, value)| format!("--{flag}={value}"))
        .collect()
}
