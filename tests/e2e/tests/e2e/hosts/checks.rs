//! What is found before anything is changed.

use anyhow::Result;
use keyway_e2e::{Cli, instance};
use keyway_lab::Lab;
use serde_json::json;

use super::listen;
use crate::support::{Before, stub};

const SLOW_CLOCK: &str = r#"exec /bin/date -d '10 minutes ago' "$@""#;

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn all_problems_of_a_host_are_told_at_once_with_remedies_and_nothing_changes() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["small", "foreign"])?;
    let (small, foreign) = (&hosts[0], &hosts[1]);
    let mut cli = Cli::new(&lab, &hosts)?;
    stub(small, "date", SLOW_CLOCK)?;
    stub(small, "nproc", "echo 1")?;
    small
        .sh("echo 'MemTotal: 524288 kB' >/run/meminfo; mount --bind /run/meminfo /proc/meminfo")?;
    stub(
        small,
        "stat",
        r#"[ "$1" != -f ] || exec echo disk 1000 4096; exec /usr/bin/stat "$@""#,
    )?;
    listen(small, "kubelet", 6443)?;
    small.sh("iptables -A INPUT -p tcp --dport 2380 -j REJECT")?;
    cli.set_host(0, &json!({"arch": "arm64", "internalAddress": "10.77.9.9"}));

    stub(foreign, "date", SLOW_CLOCK)?;
    stub(foreign, "uname", "echo 6.1.0 riscv64")?;
    foreign.sh("rm /usr/sbin/iptables /etc/os-release; echo ID=plan9 >/etc/os-release")?;
    listen(foreign, "other", 10250)?;
    cli.set_host(1, &json!({"internalAddress": "127.0.0.1"}));
    let before = Before::take(&hosts)?;

    let expected: [(&str, &[&str]); 2] = [
        (
            "small",
            &[
                "arm64",
                "seconds behind",
                "10.77.9.9",
                "MiB free",
                "cores",
                "512 MiB",
                "6443",
                "kubelet.service",
                "iptables blocks 2380/tcp",
            ],
        ),
        (
            "foreign",
            &[
                "lacks iptables",
                "riscv64",
                "seconds behind",
                "127.0.0.1",
                "10250",
            ],
        ),
    ];
    for action in ["check", "apply"] {
        let report = cli.attempt(action, &[])?;
        for (host, problems) in expected {
            let failure = report.failed(host, "check", problems)?;
            let last = format!("({}) ", problems.len());
            assert!(
                failure["remedy"].as_str().unwrap().contains(&last),
                "{failure}"
            );
        }
    }
    before.assert_all_restored()
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_machine_or_a_name_that_is_listed_twice_is_refused_under_both_entries() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["twice", "board", "clone"])?;
    let before = Before::take(&hosts)?;
    let mut cli = Cli::new(&lab, &hosts)?;
    cli.set(&json!({"nodes": {"instances": [
        instance(&hosts[0]),
        {"name": "again", "address": hosts[0].address_v6().to_string()},
        instance(&hosts[1]),
        {"name": "Board", "address": hosts[2].address().to_string()},
    ]}}));
    let report = cli.attempt("apply", &[])?;
    for host in ["twice", "again"] {
        report.failed(host, "check", &["again and twice", "machine ID"])?;
    }
    report.failed(
        "board",
        "connect",
        &[
            &hosts[1].address().to_string(),
            &hosts[2].address().to_string(),
        ],
    )?;
    before.assert_all_restored()
}
