//! Machines under Cluster API, made by the controller or by the floor.

use std::time::Instant;

use anyhow::Result;
use keyway_e2e::{
    Cluster, Controller, Requests, bare_cluster, bare_machine, kk_cluster, secret,
    serve_light_files,
};
use keyway_lab::Lab;
use serde_json::{Value, json};

use crate::compare::Runner;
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
    serve_light_files(&stage.lab)?;
    let cluster = scripted(&stage.lab, CLUSTER, &stage.instances, SHORT_SCRIPT)?;
    timed(runner, &stage, || {
        cluster.apply()?;
        cluster.wait_until("Provisioned", count, |_, _| {})
    })
}

/// A cluster with a worker for each instance, whose bootstrap data is `data`.
pub fn scripted<'a>(
    lab: &'a Lab,
    name: &str,
    instances: &[Value],
    data: &str,
) -> Result<Cluster<'a>> {
    let mut objects = bare_cluster(kk_cluster(lab, name, instances)?);
    objects.push(secret(name, json!({"value": data})));
    for number in 0..instances.len() {
        objects.extend(bare_machine(
            name,
            &format!("{name}-{number}"),
            json!({}),
            name,
        ));
    }
    Cluster::from_objects(lab, lab.management()?, name, objects)
}

/// Keyway starts with an empty state folder.
fn timed(runner: Runner<'_>, stage: &Stage, work: impl Fn() -> Result<()>) -> Result<Sample> {
    let management = stage.lab.management()?;
    let time = |controller| {
        stage.wait_for_the_disk()?;
        let asked = Requests::count(management)?;
        let before = Profile::take(&stage.hosts, controller)?;
        let start = Instant::now();
        work()?;
        let sample = Sample::of(start.elapsed())
            .with_profile(Profile::take(&stage.hosts, controller)?.since(&before));
        let asked = Requests::count(management)?.since(&asked);
        eprint!("{asked}");
        sample
            .with(asked.writes("") as f64, "API writes by all")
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
