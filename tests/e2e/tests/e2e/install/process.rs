//! Replicas of the controller as plain processes: their probes, leases and logs.

use anyhow::{Context, Result, ensure};
use keyway_e2e::{Controller, install_api};
use keyway_lab::{Lab, wait_for};
use serde_json::Value;

use crate::support::TIMEOUT;

/// The status and the body of the answer from a port on the lab's loopback.
fn get(lab: &Lab, port: u16, path: &str) -> Result<(u16, String)> {
    lab.ask(&format!("http://127.0.0.1:{port}{path}"), None)
}

fn wait_until_says(lab: &Lab, port: u16, status: u16, body: &str) -> Result<()> {
    wait_for(&format!("port {port} to say {body}"), TIMEOUT, || {
        let answer = get(lab, port, "/readyz")?;
        ensure!(answer == (status, body.into()), "it says {answer:?}");
        Ok(())
    })
}

/// A replica with its probes on `port`, and its metrics on the next.
fn replica(lab: &Lab, port: u16, more: &[&str]) -> Result<Controller> {
    let health = format!("--health-addr=127.0.0.1:{port}");
    let metrics = format!("--metrics-addr=:{}", port + 1);
    let arguments = ["--leader-elect", "--log-format=json", &health, &metrics];
    Controller::start(lab, &[&arguments, more].concat(), "info")
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn each_share_has_one_leader_and_a_replica_that_waits_is_healthy() -> Result<()> {
    let lab = Lab::new()?;
    install_api(&lab)?;

    // It runs under another provider's account, whose rights suffice for the lease.
    let mut k3s = replica(&lab, 9000, &["--provider=k3s-bootstrap"])?;
    wait_until_says(&lab, 9000, 200, "working")?;
    assert!(!lab.dir().join("controller").exists(), "it made an engine");

    let mut leader = replica(&lab, 9010, &[])?;
    wait_until_says(&lab, 9010, 200, "working")?;
    let _standby = replica(&lab, 9020, &[])?;
    let _by_namespace = replica(&lab, 9030, &["--namespace=east"])?;
    let _by_filter = replica(&lab, 9040, &["--watch-filter=east"])?;
    wait_until_says(&lab, 9020, 200, "waiting for the lease")?;
    wait_until_says(&lab, 9030, 200, "working")?;
    wait_until_says(&lab, 9040, 200, "working")?;
    assert_eq!(get(&lab, 9020, "/healthz")?.0, 200);
    assert!(
        get(&lab, 9011, "/metrics")?
            .1
            .contains("\nkeyway_leader 1\n")
    );
    assert!(
        get(&lab, 9021, "/metrics")?
            .1
            .contains("\nkeyway_leader 0\n")
    );

    assert_eq!(replica(&lab, 9010, &[])?.process.wait()?.code(), Some(1));
    assert!(k3s.process.terminate()?.success());
    assert!(leader.process.terminate()?.success());
    wait_until_says(&lab, 9020, 200, "working")?;

    let log = leader.process.whole_lines()?;
    let lines = log.lines().map(serde_json::from_str);
    let lines: Vec<Value> = lines.collect::<Result<_, _>>().context(log.clone())?;
    let names_the_flag = |line: &Value| {
        line["level"] == "ERROR" && line["message"].to_string().contains("--health-addr")
    };
    assert!(lines.iter().any(names_the_flag), "{log}");
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_controller_that_cannot_list_its_kinds_is_alive_and_not_ready() -> Result<()> {
    let lab = Lab::new()?;
    install_api(&lab)?;
    let crd = "crd/kkhosts.infrastructure.cluster.x-k8s.io";
    lab.management()?.kubectl(&["delete", crd])?;
    let controller = replica(&lab, 9000, &[])?;
    controller
        .process
        .wait_for_log("cannot watch", 1, TIMEOUT)?;
    assert_eq!(get(&lab, 9000, "/readyz")?, (503, "listing objects".into()));
    assert_eq!(get(&lab, 9000, "/healthz")?.0, 200);
    install_api(&lab)?;
    wait_until_says(&lab, 9000, 200, "working")
}
