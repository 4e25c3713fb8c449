//! `cargo xtask bench`: Keyway beside the floor, on the same files and the same link.

mod cluster;
mod floor;
mod payload;
mod prepare;
mod profile;
mod sample;
mod session;
mod stage;

use std::collections::hash_map::{Entry, HashMap};
use std::fmt;
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::payload::{Files, Payload};
use crate::sample::Sample;
use crate::stage::Link;

/// Times Keyway and the floor.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// [default: all]
    names: Vec<Benchmark>,
    /// How many runs each median is of.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Run one side only.
    #[arg(long)]
    only: Option<Side>,
    /// How many hosts `fleet` has.
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..))]
    hosts: u16,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Side {
    Floor,
    Keyway,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Benchmark {
    /// One control plane and two workers, from apply until all Machines are Running.
    Cluster,
    /// The same, 20 ms from the hosts.
    ClusterFar,
    /// The same with 11 workers.
    ClusterLarge,
    /// The same with 3 workers, all behind one link of 100 Mbit/s.
    ClusterNarrow,
    /// One bare host up to a running runtime, with the files cached.
    Prepare,
    /// The same, 20 ms from the host.
    PrepareFar,
    /// The same for a host that was reset, at 100 Mbit/s.
    PrepareAgain,
    /// 200 hosts at once, with small files and a short script as bootstrap data.
    Fleet,
}

/// Who does the work of one run.
#[derive(Clone, Copy)]
enum Runner<'a> {
    Floor(&'a Payload),
    Keyway,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let names = match &options.names[..] {
        [] => Benchmark::value_variants(),
        names => names,
    };
    let mut payloads = HashMap::new();
    for &benchmark in names {
        let mut runners = Vec::new();
        if options.only != Some(Side::Keyway) {
            runners.push(Runner::Floor(match payloads.entry(benchmark.files()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Payload::collect(benchmark.files())?),
            }));
        }
        if options.only != Some(Side::Floor) {
            runners.push(Runner::Keyway);
        }
        compare(benchmark, &runners, &options)?;
    }
    Ok(())
}

/// Prints each runner's medians, and their ratio.
fn compare(benchmark: Benchmark, runners: &[Runner<'_>], options: &Options) -> Result<()> {
    let mut samples = Vec::from_iter(runners.iter().map(|_| Vec::new()));
    // They take turns, so that a slow spell of the machine falls on both.
    for _ in 0..options.runs {
        for (runner, samples) in runners.iter().zip(&mut samples) {
            let start = Instant::now();
            let sample = benchmark.run(*runner, options)?;
            let untimed = start.elapsed().as_secs_f64() - sample.seconds;
            eprintln!("  {runner}: {sample} (and {untimed:.0} s for the lab)");
            samples.push(sample);
        }
    }
    let medians = Vec::from_iter(samples.iter().filter_map(|all| Sample::median(all)));
    for (runner, median) in runners.iter().zip(&medians) {
        println!("{benchmark:?}, {runner}: {median}");
    }
    if let [floor, keyway] = &medians[..] {
        let ratio = keyway.seconds / floor.seconds;
        println!("{benchmark:?}: {ratio:.3} times the floor");
    }
    Ok(())
}

impl fmt::Display for Runner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Floor(payload) => write!(f, "floor ({:.1} MB a node)", payload.size as f64 / 1e6),
            Self::Keyway => f.write_str("Keyway"),
        }
    }
}

impl Benchmark {
    fn files(self) -> Files {
        match self {
            Self::Fleet => Files::Small,
            _ => Files::Real,
        }
    }

    fn run(self, runner: Runner<'_>, options: &Options) -> Result<Sample> {
        match self {
            Self::Cluster => cluster::cluster(runner, 2, Link::Direct),
            Self::ClusterFar => cluster::cluster(runner, 2, Link::Far),
            Self::ClusterLarge => cluster::cluster(runner, 11, Link::Direct),
            Self::ClusterNarrow => cluster::cluster(runner, 3, Link::Narrow),
            Self::Prepare => prepare::bare(runner, Link::Direct),
            Self::PrepareFar => prepare::bare(runner, Link::Far),
            Self::PrepareAgain => prepare::used(runner, Link::Narrow),
            Self::Fleet => cluster::fleet(runner, options.hosts.into()),
        }
    }
}
