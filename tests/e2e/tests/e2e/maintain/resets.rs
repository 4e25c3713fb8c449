//! A reset after work that failed half-way, on a host that has other duties.

use anyhow::{Result, ensure};
use keyway_e2e::Cli;
use keyway_lab::{Host, Lab, parts};

use super::invocation;
use crate::support::{Before, TOUCH};

/// A service, firewall rules and an etcd's data, all of them the user's.
const BYSTANDERS: &str = "systemd-run --quiet --unit bystander sleep infinity
iptables -A INPUT -p tcp --dport 5000 -j ACCEPT
iptables -t nat -A PREROUTING -p tcp --dport 5001 -j REDIRECT --to-ports 5000
mkdir -p /var/lib/etcd; echo theirs >/var/lib/etcd/data";

/// A folder where a file must go fails the step that writes the file.
const OBSTACLES: [(&str, &str); 3] = [
    ("os", "/etc/modules-load.d/keyway.conf"),
    ("runtime", "/etc/crictl.yaml"),
    ("distribution", "/usr/local/bin/kubeadm"),
];

struct Shared<'a> {
    host: &'a Host,
    duties: String,
}

impl<'a> Shared<'a> {
    fn new(host: &'a Host) -> Result<Self> {
        host.sh(BYSTANDERS)?;
        let duties = Self::duties(host)?;
        Ok(Self { host, duties })
    }

    fn duties(host: &Host) -> Result<String> {
        let rules = host.sh("iptables -S; iptables -t nat -S; cat /var/lib/etcd/data")?;
        Ok(rules + &invocation(host, "bystander")?)
    }

    /// Runs `work`, then two resets, of which the second has nothing to do.
    fn resets_after(&self, cli: &Cli, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let before = Before::take(std::slice::from_ref(self.host))?;
        work()?;
        let first = cli.run("reset", &[])?;
        ensure!(
            first.changes("a").contains(&"remove the ledger".into()),
            "{first}"
        );
        let second = cli.run("reset", &[])?;
        ensure!(second.changes("a").is_empty(), "{second}");
        assert_eq!(Self::duties(self.host)?, self.duties);
        before.assert_all_restored()
    }
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_reset_follows_a_failure_at_any_step_and_spares_what_is_the_users() -> Result<()> {
    let lab = Lab::new()?;
    lab.mirror()?.add_containerd(parts::CONTAINERD_1_7)?;
    let hosts = lab.hosts(&["a"])?;
    let (host, shared) = (&hosts[0], Shared::new(&hosts[0])?);
    let cli = Cli::new(&lab, &hosts)?;
    let fails = |cli: &Cli, action, arguments: &[&str], step| {
        println!("{action} fails at {step}");
        cli.attempt(action, arguments)?
            .failed("a", step, &[])
            .map(drop)
    };

    for (step, path) in OBSTACLES {
        host.sh(&format!("mkdir {path}"))?;
        shared.resets_after(&cli, || fails(&cli, "apply", &[], step))?;
        host.sh(&format!("rmdir {path}"))?;
    }
    let mut unknown = Cli::new(&lab, &hosts)?;
    unknown.set_template(&serde_json::json!({"repository": {"packages": ["no-such"]}}));
    shared.resets_after(&cli, || fails(&unknown, "apply", &[], "repository"))?;

    let failing = cli.file("failing", "#!/bin/sh\nexit 1\n")?;
    shared.resets_after(&cli, || {
        fails(&cli, "apply", &["--bootstrap", &failing], "bootstrap")?;
        // systemd has not heard of the removal, as after a reset that was cut there.
        host.sh("rm /etc/systemd/system/kubelet.service").map(drop)
    })?;

    // The new programs are in place, and the service does not start.
    shared.resets_after(&cli, || {
        let mut cli = Cli::new(&lab, &hosts)?;
        cli.set_containerd(parts::CONTAINERD_1_7);
        cli.run("apply", &["--bootstrap", &cli.file("data", TOUCH)?])?;
        cli.set_containerd(parts::CONTAINERD);
        cli.cluster["spec"]["plugins"][0]["settings"]["config"]["root"] = "/dev/null/x".into();
        fails(&cli, "upgrade", &[], "runtime")
    })
}
