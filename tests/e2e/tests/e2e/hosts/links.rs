//! Slow links, and links that break.

use std::time::Duration;

use anyhow::{Result, ensure};
use keyway_e2e::Cli;
use keyway_lab::{Bandwidth, Lab, wait_for};
use serde_json::json;

use super::Applying;
use crate::support::TIMEOUT;

const LONG_STEP: &str =
    "#!/bin/sh\necho ran >>/run/runs\nuntil [ -e /run/go ]; do sleep 0.1; done\n";
const AGAIN: &str = "connecting again";

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn an_apply_outlasts_a_cut_in_an_upload_and_a_cut_and_a_silence_in_a_long_step_and_packs_for_a_slow_link()
-> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a"])?;
    let (host, mut cli) = (&hosts[0], Cli::new(&lab, &hosts)?);
    let relay = lab.relay(
        host,
        Duration::from_millis(10),
        Some(&Bandwidth::megabits(200)),
    )?;
    cli.set_host(0, &json!({"auth": {"port": relay.port()}}));
    let apply = Applying::start(&lab, &cli, &["--bootstrap", &cli.file("data", LONG_STEP)?])?;

    // Only the three largest files pass this size, and they are then far from their ends.
    // That lasts for under a second, so the host itself looks.
    let part = host.sh(&format!(
        "timeout {} sh -c \"until find /var/cache/keyway -name '*.part' -size +44M 2>&- | grep -m1 .; do sleep .02; done\"",
        TIMEOUT.as_secs()
    ))?;
    relay.cut();
    let mut least = u64::MAX;
    wait_for("that file to be whole", TIMEOUT, || {
        if let Ok(size) = host.sh(&format!("stat -c %s {part}")) {
            least = least.min(size.parse()?);
        }
        host.sh(&format!("test -e {}", part.trim_end_matches(".part")))
    })?;
    ensure!(least >= 44 << 20, "the upload began again, at {least}");

    wait_for("the long step", TIMEOUT, || host.sh("test -e /run/runs"))?;
    relay.cut();
    apply.wait_until_it_says("started earlier", 1)?;
    relay.go_silent();
    apply.wait_until_it_says(AGAIN, 3)?;
    relay.resume();
    host.write("/run/go", "")?;

    apply.finish()?.done("a")?;
    assert_eq!(
        host.sh("cat /run/runs; find / -xdev -name '*.part' -o -name '.keyway-part'")?,
        "ran"
    );

    // One file is enough for the slow link, as all would take minutes.
    let size: u64 = host.sh("stat -c %s /usr/local/bin/ctr")?.parse()?;
    host.sh("rm /var/cache/keyway/* /usr/local/bin/ctr")?;
    let slow = lab.relay(host, Duration::ZERO, Some(&Bandwidth::megabits(12)))?;
    cli.set_host(0, &json!({"auth": {"port": slow.port()}}));
    let sent = cli.run("apply", &[])?.done("a")?["bytesSent"]
        .as_u64()
        .unwrap();
    assert!(sent < size * 3 / 4, "{sent} bytes were sent for {size}");
    host.sh("ctr --version").map(drop)
}
