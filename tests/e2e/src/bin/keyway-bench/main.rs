//! `cargo xtask bench`: Keyway beside the floor, on the same files and the same link.

mod cluster;
mod floor;
mod payload;
mod prepare;
mod sample;
mod session;
mod stage;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::payload::{Files, Payload};
use crate::sample::{Sample, Summary};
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
    let Options { mut names, runs } = Options::parse();
    if names.is_empty() {
        names = Benchmark::value_variants().into();
    }
    for benchmark in names {
        let payload = Payload::collect(benchmark.files())?;
        let mut summary = Summary::default();
        // They take turns, so that a slow spell of the machine falls on both.
        for _ in 0..runs {
            summary.add_floor(benchmark.run(Runner::Floor(&payload))?);
            summary.add_keyway(benchmark.run(Runner::Keyway)?);
        }
        let megabytes = payload.size as f64 / 1e6;
        println!("{benchmark:?} ({megabytes:.1} MB a node): {summary}");
    }
    Ok(())
}

impl Benchmark {
    fn files(self) -> Files {
        match self {
            Self::Fleet => Files::Small,
            _ => Files::Real,
        }
    }

    fn run(self, runner: Runner<'_>) -> Result<Sample> {
        match self {
            Self::Cluster => cluster::cluster(runner, 2, Link::Direct),
            Self::ClusterFar => cluster::cluster(runner, 2, Link::Far),
            Self::ClusterLarge => cluster::cluster(runner, 11, Link::Direct),
            Self::ClusterNarrow => cluster::cluster(runner, 3, Link::Narrow),
            Self::Prepare => prepare::bare(runner, Link::Direct),
            Self::PrepareFar => prepare::bare(runner, Link::Far),
            Self::PrepareAgain => prepare::used(runner, Link::Narrow),
            Self::Fleet => cluster::fleet(runner, 200),
        }
    }
}
