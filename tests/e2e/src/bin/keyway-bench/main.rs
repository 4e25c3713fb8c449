//! `cargo xtask bench`: Keyway beside the floor, on the same files and the same link.

mod cluster;
mod compare;
mod floor;
mod payload;
mod prepare;
mod profile;
mod sample;
mod session;
mod settled;
mod stage;
mod wide;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::compare::{Comparison, Side};
use crate::payload::Files;
use crate::stage::{Link, Stage};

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
    /// Which parts of `wide` to run [default: all]
    #[arg(long, value_delimiter = ',')]
    groups: Vec<wide::Group>,
    #[command(flatten)]
    settled: settled::Size,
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
    /// The same on a host without OpenSSL.
    PrepareMinimal,
    /// `prepare`, 20 ms from the host.
    PrepareFar,
    /// The same for a host that was reset, at 100 Mbit/s.
    PrepareAgain,
    /// 200 hosts at once, with small files and a short script as bootstrap data.
    Fleet,
    /// 2,000 settled Machines, for ten minutes. It has no floor.
    Settled,
    /// Each command and controller path, at its usual size and ten times it. One run, no floor.
    Wide,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut comparison = Comparison::new(options.runs, options.only);
    or_all(&options.names)
        .iter()
        .try_for_each(|benchmark| benchmark.run(&options, &mut comparison))
}

impl Benchmark {
    fn run(self, options: &Options, comparison: &mut Comparison) -> Result<()> {
        let name = format!("{self:?}");
        let mut cluster = |workers, link| {
            comparison.run(&name, Files::Real, |runner| {
                cluster::cluster(runner, workers, link)
            })
        };
        match self {
            Self::Cluster => cluster(2, Link::Direct),
            Self::ClusterFar => cluster(2, Link::Far),
            Self::ClusterLarge => cluster(11, Link::Direct),
            Self::ClusterNarrow => cluster(3, Link::Narrow),
            Self::Prepare => comparison.run(&name, Files::Real, |runner| {
                prepare::bare(runner, &Stage::new(1, Link::Direct)?)
            }),
            Self::PrepareMinimal => comparison.run(&name, Files::Real, |runner| {
                prepare::bare(runner, &Stage::minimal()?)
            }),
            Self::PrepareFar => comparison.run(&name, Files::Real, |runner| {
                prepare::bare(runner, &Stage::new(1, Link::Far)?)
            }),
            Self::PrepareAgain => comparison.run(&name, Files::Real, |runner| {
                prepare::used(runner, Link::Narrow)
            }),
            Self::Fleet => comparison.run(&name, Files::Small, |runner| {
                cluster::fleet(runner, options.hosts.into())
            }),
            Self::Settled => (0..options.runs).try_for_each(|_| {
                println!("{name}: {}", settled::run(&options.settled)?);
                Ok(())
            }),
            Self::Wide => wide::run(&options.groups),
        }
    }
}

/// Those that are named, or all if none is.
fn or_all<T: ValueEnum>(named: &[T]) -> &[T] {
    match named {
        [] => T::value_variants(),
        _ => named,
    }
}
