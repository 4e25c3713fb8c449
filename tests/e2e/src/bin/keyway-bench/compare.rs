//! Keyway and the floor at the same work, turn by turn.

use std::collections::hash_map::{Entry, HashMap};
use std::fmt;
use std::time::Instant;

use anyhow::Result;
use clap::ValueEnum;

use crate::payload::{Files, Payload};
use crate::sample::Sample;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Side {
    Floor,
    Keyway,
}

/// Who does the work of one run.
#[derive(Clone, Copy)]
pub enum Runner<'a> {
    Floor(&'a Payload),
    Keyway,
}

pub struct Comparison {
    runs: u8,
    only: Option<Side>,
    payloads: HashMap<Files, Payload>,
}

impl Comparison {
    pub fn new(runs: u8, only: Option<Side>) -> Self {
        Self {
            runs,
            only,
            payloads: HashMap::new(),
        }
    }

    /// Prints each side's medians, and their ratio.
    pub fn run(
        &mut self,
        name: &str,
        files: Files,
        work: impl Fn(Runner<'_>) -> Result<Sample>,
    ) -> Result<()> {
        let mut sides = Vec::new();
        if self.only != Some(Side::Keyway) {
            let payload = match self.payloads.entry(files) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Payload::collect(files)?),
            };
            sides.push((Runner::Floor(payload), Vec::new()));
        }
        if self.only != Some(Side::Floor) {
            sides.push((Runner::Keyway, Vec::new()));
        }
        // They take turns, so that a slow spell of the machine falls on both.
        for _ in 0..self.runs {
            for (runner, samples) in &mut sides {
                let start = Instant::now();
                let sample = work(*runner)?;
                let untimed = start.elapsed().as_secs_f64() - sample.seconds;
                eprintln!("  {runner}: {sample} (and {untimed:.0} s for the lab)");
                samples.push(sample);
            }
        }
        let mut times = Vec::new();
        for (runner, samples) in &sides {
            if let Some(median) = Sample::median(samples) {
                println!("{name}, {runner}: {median}");
                times.push(median.seconds);
            }
        }
        if let [floor, keyway] = times[..] {
            println!("{name}: {:.3} times the floor", keyway / floor);
        }
        Ok(())
    }
}

impl fmt::Display for Runner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Floor(payload) => write!(f, "floor ({:.1} MB a node)", payload.size as f64 / 1e6),
            Self::Keyway => f.write_str("Keyway"),
        }
    }
}
