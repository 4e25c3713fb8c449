//! `keyway host check|plan|apply|reset`, and the ledger behind them.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use keyway_e2e::{Cli, Report};
use keyway_lab::{Lab, parts, wait_for};
use serde_json::json;

use crate::support::{Before, TIMEOUT, TOUCH, light_lab};

const SIZE_OF_PROGRAMS: &str =
    "du -bc /usr/local/bin /usr/local/sbin /opt/cni/bin | tail -n1 | cut -f1";
/// What an apply may send besides a node's programs: mostly the plugins, which a host keeps.
const LITTLE: u64 = 2_000_000;

/// One of the figures that end the work on the host `node-a`.
fn count(report: &Report, name: &str) -> Result<u64> {
    let figure = report.done("node-a")?[name].as_u64();
    figure.with_context(|| format!("there is no {name}:\n{report}"))
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_plan_foretells_the_apply_a_second_apply_does_nothing_and_a_reset_undoes_it() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a"])?;
    let (host, before) = (&hosts[0], Before::take(&hosts)?);
    let mut cli = Cli::new(&lab, &hosts)?;
    cli.set(&json!({"registry": {"auth": {"username": "puller", "password": "registry-MARKER"}}}));
    cli.set_host(0, &json!({"name": "Node-A"}));

    cli.run("check", &[])?;
    let plan = cli.run("plan", &[])?;
    before.assert_all_restored()?;
    assert_eq!(
        host.sh("ls -d /var/cache/keyway /run/keyway* 2>/dev/null || true")?,
        ""
    );
    let shown = Report::of(&mut cli.command("plan", &[])?)?.stdout;
    assert!(
        shown.contains("+ExecStart=") && shown.contains("systemctl start containerd"),
        "{shown}"
    );
    assert!(
        !shown.contains("MARKER")
            && !plan.stdout.contains("MARKER")
            && shown.contains("holds a secret"),
        "{shown}"
    );

    let logins = host.logins()?;
    let apply = cli.run("apply", &[])?;
    assert_eq!(apply.changes("node-a"), plan.changes("node-a"));
    let files: u64 = host.sh(SIZE_OF_PROGRAMS)?.parse()?;
    assert!(count(&apply, "roundTrips")? <= 25, "{apply}");
    let sent = count(&apply, "bytesSent")?;
    assert!(
        (files / 10..files + LITTLE).contains(&sent),
        "{sent} bytes were sent for {files}"
    );
    assert_eq!(
        host.sh("stat -c %h /usr/local/bin/kubelet")?,
        "2",
        "the host's cache has no copy of its own"
    );
    assert_eq!(host.sh("hostname")?, "node-a");
    let applied = Before::take(&hosts)?;

    let again = cli.run("apply", &[])?;
    assert_eq!(again.changes("node-a"), [""; 0]);
    assert!(count(&again, "roundTrips")? <= 10, "{again}");
    assert!(count(&again, "bytesSent")? < 100_000, "{again}");
    assert_eq!(host.logins()?, logins + 2, "one login for each apply");
    assert_eq!(cli.run("plan", &[])?.changes("node-a"), [""; 0]);
    applied.assert_all_restored()?;

    host.reboot()?;
    wait_for("containerd", TIMEOUT, || host.sh("crictl info"))?;
    assert_eq!(
        host.sh("hostname; cat /proc/sys/net/ipv4/ip_forward; systemctl is-enabled kubelet")?,
        "node-a\n1\nenabled"
    );

    cli.run("reset", &[])?;
    before.assert_all_restored()?;
    assert_eq!(cli.run("reset", &[])?.changes("node-a"), [""; 0]);

    let cached = cli.run("apply", &[])?;
    assert!(count(&cached, "bytesSent")? < LITTLE, "{cached}");
    cli.run("reset", &["--purge"])?;
    host.sh("test ! -e /var/cache/keyway").map(drop)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn each_line_of_containerd_runs_with_its_own_schema() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a"])?;
    let before = Before::take(&hosts)?;
    let mut cli = Cli::new(&lab, &hosts)?;
    for version in [
        parts::CONTAINERD_1_6,
        parts::CONTAINERD_1_7,
        parts::CONTAINERD,
    ] {
        lab.mirror()?.add_containerd(version)?;
        cli.set_containerd(version);
        cli.run("apply", &[])?;
        assert!(hosts[0].sh("containerd --version")?.contains(version));
        let effective = hosts[0].sh("containerd config dump")?;
        assert!(
            effective.contains("restrict_oom_score_adj = true")
                && effective.contains("SystemdCgroup = true"),
            "{effective}"
        );
        hosts[0].sh(&format!(
            "crictl pull {}/busybox",
            lab.registry()?.address()
        ))?;
        cli.run("reset", &[])?;
        before.assert_all_restored()?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_reset_brings_back_what_was_replaced_and_keeps_what_the_user_has_edited() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a"])?;
    let host = &hosts[0];
    host.sh("echo theirs >/usr/local/bin/kubectl; chown daemon /usr/local/bin/kubectl; echo old >/etc/motd; mkdir /srv/volume; echo data >/srv/volume/file")?;
    let cli = Cli::new(&lab, &hosts)?;
    let data = "#cloud-config\nwrite_files:\n- {path: /etc/motd, content: new}\n- {path: /opt/a/b, content: b}\n- {path: /opt/c, content: c}\n";
    cli.run("apply", &["--bootstrap", &cli.file("data", data)?])?;
    host.sh("echo '# mine' | tee -a /etc/crictl.yaml >>/opt/c")?;
    for volume in [
        "/var/lib/kubelet/pods/volume",
        "/var/lib/containerd/a volume",
    ] {
        host.sh(&format!(
            "mkdir -p '{volume}'; mount --bind /srv/volume '{volume}'"
        ))?;
    }

    cli.run("reset", &[])?;
    assert_eq!(host.sh("stat -c %U /usr/local/bin/kubectl; cat /usr/local/bin/kubectl /etc/motd /srv/volume/file")?, "daemon\ntheirs\nold\ndata");
    assert_eq!(
        host.sh("tail -n1 /etc/crictl.yaml; cat /opt/c; ls /opt /var/lib/kubelet")?,
        "# mine\nc# mine\n/opt:\nc\n\n/var/lib/kubelet:"
    );
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn bootstrap_data_runs_once_across_a_kill_and_never_after_a_reboot() -> Result<()> {
    let lab = light_lab()?;
    let hosts = lab.hosts(&["killed", "rebooted"])?;
    let before = Before::take(&hosts)?;
    let cli = Cli::new(&lab, &hosts)?;
    let slow = cli.file("data", "#!/bin/sh\necho ran >>/var/log/runs; sync /var/log/runs\nuntil [ -e /run/go ]; do sleep 0.1; done\n")?;
    let mut first = cli
        .command("apply", &["--bootstrap", &slow])?
        .stdout(Stdio::null())
        .spawn()?;
    for host in &hosts {
        wait_for("the bootstrap data to start", TIMEOUT, || {
            host.sh("test -s /var/log/runs")
        })?;
    }
    first.kill()?;
    first.wait()?;
    hosts[0].write("/run/go", "")?;
    hosts[1].reboot()?;

    let second = cli.attempt("apply", &["--bootstrap", &slow])?;
    assert_eq!(second.done("killed")?["bootstrapped"], true);
    second.failed("rebooted", "bootstrap", &["interrupted"])?;
    for host in &hosts {
        assert_eq!(
            host.sh("cat /var/log/runs; ls /var/lib/keyway/bootstrap/script 2>/dev/null || true")?,
            "ran"
        );
    }
    cli.run("reset", &[])?;
    before.assert_all_restored()
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_machine_that_another_holds_is_refused_and_left_alone() -> Result<()> {
    let lab = light_lab()?;
    let hosts = lab.hosts(&["a"])?;
    let mut cli = Cli::new(&lab, &hosts)?;
    cli.run("apply", &["--bootstrap", &cli.file("data", TOUCH)?])?;
    let held = Before::take(&hosts)?;
    cli.attempt("apply", &["--kubernetes-version", "v1.33.4"])?
        .failed("a", "connect", &["v1.33.4"])?;

    cli.cluster["metadata"]["name"] = json!("other");
    for action in ["apply", "reset"] {
        cli.attempt(action, &[])?
            .failed("a", "connect", &["cli/lab/a"])?;
    }
    held.assert_all_restored()?;
    let report = cli.run("reset", &["--claim", "cli/lab/a"])?;
    ensure!(
        report.changes("a").contains(&"remove the ledger".into()),
        "{report}"
    );
    Ok(())
}
