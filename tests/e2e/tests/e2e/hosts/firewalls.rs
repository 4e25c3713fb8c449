//! firewalld and ufw, really running.

use anyhow::{Result, ensure};
use keyway_e2e::Cli;
use keyway_lab::{Host, Lab, Run, in_parallel, wait_for};
use serde_json::json;

use super::listen;
use crate::support::{Before, TIMEOUT, light_lab};

const RULES: &str = "if command -v ufw >/dev/null; then ufw status; \
    else firewall-cmd --list-all-zones; firewall-cmd --permanent --list-all-zones; fi";

/// Whether a connection from the lab's network gets through to kubelet's port.
fn lets_in(lab: &Lab, host: &Host) -> Result<bool> {
    listen(host, "probe", 10250)?;
    let connect = format!("exec 3<>/dev/tcp/{}/10250", host.address());
    let connected = lab
        .command("timeout")
        .args(["2", "bash", "-c", &connect])
        .run();
    host.sh("systemctl stop probe")?;
    Ok(connected.is_ok())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_firewall_is_reported_or_ignored_or_opened_until_the_reset_and_never_switched_off() -> Result<()>
{
    let lab = light_lab()?;
    let hosts = [
        lab.host_with("firewalld", &["firewalld"])?,
        lab.host_with("ufw", &["ufw"])?,
    ];
    hosts[0].sh("systemctl start firewalld; firewall-cmd --add-port=2379/tcp; firewall-cmd --permanent --add-port=2379/tcp")?;
    hosts[1].sh("ufw allow 22/tcp; ufw allow 2379/tcp; ufw logging off; ufw --force enable")?;
    let rules = || in_parallel(&hosts, |host| host.sh(RULES));
    let open = || in_parallel(&hosts, |host| lets_in(&lab, host));
    assert_eq!(open()?, [false, false]);
    let (rules_before, before) = (rules()?, Before::take(&hosts)?);
    let mut cli = Cli::new(&lab, &hosts)?;
    cli.add_network(&json!({"pods": {"cidrBlocks": ["10.244.0.0/16"]}}));

    let report = cli.attempt("apply", &[])?;
    for host in &hosts {
        let failure = report.failed(
            host.name(),
            "check",
            &[host.name(), "6443", "2380", "10250"],
        )?;
        assert!(!failure.to_string().contains("2379"), "{failure}");
    }

    cli.set(&json!({"firewall": "ignore"}));
    cli.run("apply", &[])?;
    assert_eq!(rules()?, rules_before);

    cli.set(&json!({"firewall": "open"}));
    cli.run("apply", &[])?;
    // A busy machine may not connect in time.
    wait_for("both to let connections in", TIMEOUT, || {
        let open = open()?;
        ensure!(open == [true, true], "{open:?}");
        Ok(())
    })?;
    assert!(rules()?.iter().all(|rules| rules.contains("10.244.0.0/16")));
    let again = cli.run("apply", &[])?;
    assert!(
        hosts
            .iter()
            .all(|host| again.changes(host.name()).is_empty()),
        "{again}"
    );

    cli.run("reset", &[])?;
    assert_eq!(rules()?, rules_before);
    assert_eq!(open()?, [false, false]);
    before.assert_all_restored()
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn nftables_rules_fail_the_check_only_where_they_certainly_block() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = [lab.host_with("a", &["nftables"])?];
    let cli = Cli::new(&lab, &hosts)?;
    let usual = "ct state vmap { established: accept, invalid: drop }; ct state established,related accept; \
                 iif lo accept; icmp type echo-request accept; tcp dport 22 accept";
    for (policy, rule, blocked) in [
        ("accept", "counter", None),
        (
            "drop",
            "udp dport 6443 accept",
            Some("6443/tcp, 2379/tcp, 2380/tcp, 10250/tcp"),
        ),
        (
            "drop",
            "tcp dport { 2379-2380, 10250 } accept",
            Some("blocks 6443/tcp"),
        ),
        (
            "accept",
            "ct state new tcp dport 10250 counter reject",
            Some("blocks 10250/tcp"),
        ),
        ("drop", "ip saddr 10.77.0.0/16 accept", None),
        ("accept", "ip saddr != 10.77.0.0/16 drop", None),
    ] {
        let chain = format!("type filter hook input priority 0; policy {policy}; {usual}; {rule};");
        hosts[0].write(
            "/run/rules",
            format!("flush ruleset\ntable inet filter {{ chain input {{ {chain} }}; }}\n"),
        )?;
        hosts[0].sh("nft -f /run/rules")?;
        let report = cli.attempt("check", &[])?;
        match blocked {
            Some(ports) => report.failed("a", "check", &["nftables", ports])?,
            None => report.done("a")?,
        };
    }
    Ok(())
}
