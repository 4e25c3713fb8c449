//! One host up to a running runtime, by the command line.

use std::time::Instant;

use anyhow::Result;
use keyway_e2e::Cli;
use serde_json::json;

use crate::compare::Runner;
use crate::sample::Sample;
use crate::session::Session;
use crate::stage::{Link, Stage};

/// Another host fills Keyway's cache first.
pub fn bare(runner: Runner<'_>, stage: &Stage) -> Result<Sample> {
    if matches!(runner, Runner::Keyway) {
        let other = [stage.lab.host("other")?];
        Cli::new(&stage.lab, &other)?.run("apply", &[])?;
        other[0].power_off()?;
    }
    prepare(runner, stage)
}

/// Keyway has installed and reset the host before.
pub fn used(runner: Runner<'_>, link: Link) -> Result<Sample> {
    let stage = Stage::new(1, link)?;
    let cli = Cli::new(&stage.lab, &stage.hosts)?;
    cli.run("apply", &[])?;
    cli.run("reset", &[])?;
    prepare(runner, &stage)
}

fn prepare(runner: Runner<'_>, stage: &Stage) -> Result<Sample> {
    let (host, instance) = (&stage.hosts[0], &stage.instances[0]);
    let mut cli = Cli::new(&stage.lab, &stage.hosts[..1])?;
    cli.set(&json!({"nodes": {"instances": [instance]}}));
    stage.wait_for_the_disk()?;
    let start = Instant::now();
    let sample = match runner {
        Runner::Floor(payload) => {
            Session::new(&stage.lab, payload, instance).run(|| Ok(String::new()))?;
            Sample::of(start.elapsed())
        }
        Runner::Keyway => {
            let first = cli.run("apply", &[])?;
            let sample = Sample::of(start.elapsed());
            let [first, second] = [first, cli.run("apply", &[])?].map(|report| {
                report
                    .done(host.name())
                    .map(|done| done["roundTrips"].as_f64())
            });
            sample.with(first?.unwrap_or(f64::NAN), "round trips").with(
                second?.unwrap_or(f64::NAN),
                "round trips for a second apply",
            )
        }
    };
    host.sh("systemctl is-active containerd")?;
    Ok(sample)
}
