//! `cargo xtask bench`: Keyway beside the floor, on the same files and the same link.

mod floor;
mod payload;

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use keyway_e2e::{Cluster, Controller, install_api, instance, merge};
use keyway_lab::{Host, Lab};
use serde_json::json;

use crate::floor::Floor;
use crate::payload::Payload;

const HOSTS: [&str; 3] = ["control", "worker-1", "worker-2"];

/// Times Keyway and the floor.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    #[arg(default_value = "cluster")]
    name: Benchmark,
    /// How many runs each median is of.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// The round trips to the hosts, in milliseconds.
    #[arg(long, value_delimiter = ',', default_value = "0,20")]
    delays: Vec<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// One control plane and two workers, from apply until all Machines are Running.
    Cluster,
}

#[derive(Clone, Copy, Default)]
struct Sample {
    seconds: f64,
    /// The most that any host saw.
    logins: usize,
    peak_bytes: u64,
    cpu_seconds: f64,
}

fn main() -> Result<()> {
    let Options {
        name: Benchmark::Cluster,
        runs,
        delays,
    } = Options::parse();
    let source = Lab::new()?;
    let payload = Payload::collect(&source)?;
    println!(
        "{} MB of files for each node; the median of {runs} runs, each on fresh hosts",
        payload.size / 1_000_000
    );
    println!("round trip     floor    Keyway   ratio  logins a host  peak memory  CPU time");
    for delay in delays {
        let (mut floors, mut keyways) = (Vec::new(), Vec::new());
        for _ in 0..runs {
            floors.push(cluster(Duration::from_millis(delay), Some(&payload))?);
            keyways.push(cluster(Duration::from_millis(delay), None)?);
        }
        let (floor, keyway) = (
            median(&floors, |run| run.seconds),
            median(&keyways, |run| run.seconds),
        );
        let logins = keyways
            .iter()
            .map(|run| run.logins)
            .max()
            .unwrap_or_default();
        let mebibytes = median(&keyways, |run| run.peak_bytes as f64) / f64::from(1 << 20);
        let cpu = median(&keyways, |run| run.cpu_seconds);
        println!(
            "{delay:7} ms  {floor:6.1} s  {keyway:6.1} s  {:6.3}  {logins:13}  {mebibytes:7.1} MiB  {cpu:6.1} s",
            keyway / floor
        );
    }
    Ok(())
}

/// One run, by the floor if it is given its payload, else by Keyway with an empty cache.
fn cluster(delay: Duration, payload: Option<&Payload>) -> Result<Sample> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&HOSTS)?;
    let (mut instances, mut relays) = (Vec::new(), Vec::new());
    for host in &hosts {
        let mut entry = instance(host);
        let mut port = 22;
        if !delay.is_zero() {
            let relay = lab.relay(host, delay, None)?;
            port = relay.port();
            relays.push(relay);
        }
        merge(&mut entry, &json!({"auth": {"port": port}}));
        instances.push(entry);
    }
    install_api(&lab)?;
    let _floor = payload
        .map(|payload| Floor::start(&lab, payload, &instances))
        .transpose()?;
    let keyway = payload
        .is_none()
        .then(|| Controller::start(&lab, &[], "info"))
        .transpose()?;
    let cluster = Cluster::from_template(&lab, payload::CLUSTER, &instances, HOSTS.len() - 1)?;

    let start = Instant::now();
    cluster.apply()?;
    cluster.wait_until_running(HOSTS.len(), |_, _| {})?;
    let mut sample = Sample {
        seconds: start.elapsed().as_secs_f64(),
        ..Sample::default()
    };
    sample.logins = hosts
        .iter()
        .map(Host::logins)
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .max()
        .unwrap_or_default();
    if let Some(keyway) = &keyway {
        (sample.peak_bytes, sample.cpu_seconds) = (
            keyway.process.peak_rss()?,
            keyway.process.cpu_time()?.as_secs_f64(),
        );
    }
    eprintln!(
        "  {} at {delay:?}: {:.1} s",
        if keyway.is_some() { "Keyway" } else { "floor" },
        sample.seconds
    );
    Ok(sample)
}

fn median(samples: &[Sample], value: impl Fn(&Sample) -> f64) -> f64 {
    let mut values: Vec<f64> = samples.iter().map(value).collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or_default()
}
