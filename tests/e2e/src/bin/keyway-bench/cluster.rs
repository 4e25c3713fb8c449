//! Machines under Cluster API, made by the controller or by the floor.

use std::time::Instant;

use anyhow::Result;
use keyway_e2e::{
    Cluster, Controller, bare_cluster, bare_machine, kk_cluster, secret, serve_light_files,
};
use serde_json::json;

use crate::Runner;
use crate::floor::Floor;
use crate::payload::CLUSTER;
use crate::profile::Profile;
use crate::sample::Sample;
use crate::stage::{Link, Stage};

const SHORT_SCRIPT: &str = "#cloud-config\nwrite_files:\n- {path: /etc/hello, content: hello}\nruncmd:\n- cat /etc/hello\n";

pub fn cluster(runner: Runner<'_>, workers: usize, link: Link) -> Result<Sample> {
    let stage = Stage::managed(workers + 1, link)?;
    let cluster = Cluster::from_template(&stage.lab, CLUSTER, &stage.instances, workers)?;
    timed(runner, &stage, || {
        cluster.apply()?;
        cluster.wait_until_running(workers + 1, |_, _| {})
    })
}

/// From apply until all are Provisioned: a short script makes no Node.
pub fn fleet(runner: Runner<'_>, count: usize) -> Result<Sample> {
    let stage = Stage::managed(count, Link::Direct)?;
    let cluster = scripted(&stage, count)?;
    timed(runner, &stage, || {
        cluster.apply()?;
        cluster.wait_until("Provisioned", count, |_, _| {})
    })
}

/// A cluster of workers on small files, whose bootstrap data is a short script.
fn scripted(stage: &Stage, count: usize) -> Result<Cluster<'_>> {
    serve_light_files(&stage.lab)?;
    let mut objects = bare_cluster(kk_cluster(&stage.lab, CLUSTER, &stage.instances)?);
    objects.push(secret("data", json!({"value": SHORT_SCRIPT})));
    for number in 0..count {
        objects.extend(bare_machine(
            CLUSTER,
            &format!("machine-{number}"),
            json!({}),
            "data",
        ));
    }
    Cluster::from_objects(&stage.lab, stage.lab.management()?, CLUSTER, objects)
}

/// Keyway starts with an empty state folder.
fn timed(runner: Runner<'_>, stage: &Stage, work: impl Fn() -> Result<()>) -> Result<Sample> {
    let time = |controller| {
        stage.wait_for_the_disk()?;
        let before = Profile::take(&stage.hosts, controller)?;
        let start = Instant::now();
        work()?;
        Sample::of(start.elapsed())
            .with_profile(Profile::take(&stage.hosts, controller)?.since(&before))
            .with_logins(&stage.hosts)
    };
    match runner {
        Runner::Floor(payload) => {
            let _floor = Floor::start(&stage.lab, payload, &stage.instances)?;
            time(None)
        }
        Runner::Keyway => {
            let controller = Controller::start(&stage.lab, &[], "info")?;
            time(Some(controller.process.pid()))?.with_cost_of(&controller.process)
        }
    }
}
