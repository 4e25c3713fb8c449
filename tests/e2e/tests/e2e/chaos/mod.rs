//! Clusters are made and deleted while the controller, the hosts and the API server are harmed.
//!
//! `KEYWAY_CHAOS_FAULTS` sets the length of the run, and `KEYWAY_CHAOS_SEED` the order of faults.

mod claims;
mod faults;
mod files;
mod round;

use std::collections::BTreeMap;
use std::env;
use std::time::Instant;

use anyhow::{Context, Result};
use keyway_e2e::install_api;
use keyway_lab::{Lab, in_parallel};

use self::claims::Claims;
use self::faults::Chaos;
use self::files::Files;
use self::round::Round;
use crate::support::{Before, alone};

/// One of each kind. They take about as long as the work that they disturb.
const FAULTS_IN_A_ROUND: u64 = 9;

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn no_fault_gives_a_host_away_twice_runs_data_twice_or_leaves_half_a_file() -> Result<()> {
    let seed = setting("KEYWAY_CHAOS_SEED", 1)?;
    let rounds = setting("KEYWAY_CHAOS_FAULTS", 18)?.div_ceil(FAULTS_IN_A_ROUND);
    println!("chaos: seed {seed}");
    let _alone = alone();
    run(seed, rounds).with_context(|| format!("with KEYWAY_CHAOS_SEED={seed}"))
}

fn run(seed: u64, rounds: u64) -> Result<()> {
    let start = Instant::now();
    let lab = Lab::new()?;
    let hosts = ["a", "b", "c", "d"].map(|name| lab.host_in_memory(name));
    let hosts: Vec<_> = hosts.into_iter().collect::<Result<_>>()?;
    let mut before = Before::take(&hosts)?;
    install_api(&lab)?;
    let claims = Claims::watch(&lab)?;
    round::apply_pool(&lab, &hosts)?;
    let mut chaos = Chaos::new(&lab, &hosts, seed)?;

    // A calm round shows what whole files look like.
    let mut round = Round::begin(&lab, &hosts, 0)?;
    round.settle(&[])?;
    let files = Files::learn(&hosts)?;

    let mut endings = BTreeMap::<String, usize>::new();
    for number in 1..=rounds {
        // There are too few hosts for both, so they pass from one round's machines to the next's.
        round.delete()?;
        round = Round::begin(&lab, &hosts, number)?;
        for _ in 0..FAULTS_IN_A_ROUND {
            if let Some(reinstalled) = chaos.strike()? {
                before.retake(reinstalled)?;
            }
            in_parallel(&hosts, |host| files.assert_sizes(host))?;
        }
        for ending in round.settle(&chaos.calm_down()?)? {
            *endings.entry(ending).or_default() += 1;
        }
        in_parallel(&hosts, files::assert_hashes)?;
        claims.check()?;
        round::count_bootstraps(&lab)?;
        println!(
            "chaos: round {number} ended after {:.0?}: {endings:?}",
            start.elapsed()
        );
    }

    round.delete()?;
    round::wait_until_all_is_free(&lab)?;
    before.assert_all_restored()?;
    println!(
        "chaos: seed {seed}, faults {:?}, {} claims, {} runs of bootstrap data, Machines {endings:?}",
        chaos.tally(),
        claims.check()?,
        round::count_bootstraps(&lab)?,
    );
    Ok(())
}

fn setting(variable: &str, default: u64) -> Result<u64> {
    env::var(variable).map_or(Ok(default), |text| {
        text.parse()
            .with_context(|| format!("{variable} is no number"))
    })
}
