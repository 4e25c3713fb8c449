//! What a run measures, and the medians of several.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use keyway_lab::{Host, Process};

const SECONDS: &str = "s";

/// Figures, by their units.
#[derive(Debug)]
pub struct Sample(BTreeMap<&'static str, f64>);

impl Sample {
    pub fn of(time: Duration) -> Self {
        Self([(SECONDS, time.as_secs_f64())].into())
    }

    pub fn with(mut self, figure: f64, unit: &'static str) -> Self {
        self.0.insert(unit, figure);
        self
    }

    /// With the most logins that any host has seen.
    pub fn with_logins(self, hosts: &[Host]) -> Result<Self> {
        let logins = hosts.iter().map(Host::logins).collect::<Result<Vec<_>>>()?;
        Ok(self.with(
            logins.into_iter().max().unwrap_or(0) as f64,
            "logins a host",
        ))
    }

    pub fn with_cost_of(self, process: &Process) -> Result<Self> {
        Ok(self
            .with(
                process.peak_rss()? as f64 / f64::from(1 << 20),
                "MiB at the peak",
            )
            .with(process.cpu_time()?.as_secs_f64(), "s of CPU"))
    }
}

#[derive(Default)]
pub struct Summary {
    floor: Vec<Sample>,
    keyway: Vec<Sample>,
}

impl Summary {
    pub fn add_floor(&mut self, sample: Sample) {
        eprintln!("  floor: {:.2?}", sample.0);
        self.floor.push(sample);
    }

    pub fn add_keyway(&mut self, sample: Sample) {
        eprintln!("  Keyway: {:.2?}", sample.0);
        self.keyway.push(sample);
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keyway = medians(&self.keyway);
        if let (Some(floor), Some(ours)) = (medians(&self.floor).get(SECONDS), keyway.get(SECONDS))
        {
            write!(f, "{:.3} times the floor's {floor:.2} s; ", ours / floor)?;
        }
        let shown = keyway
            .iter()
            .map(|(unit, figure)| format!("{} {unit}", (figure * 100.0).round() / 100.0));
        f.write_str(&Vec::from_iter(shown).join(", "))
    }
}

fn medians(samples: &[Sample]) -> BTreeMap<&'static str, f64> {
    let mut figures = BTreeMap::<_, Vec<f64>>::new();
    for (unit, figure) in samples.iter().flat_map(|sample| &sample.0) {
        figures.entry(*unit).or_default().push(*figure);
    }
    let median = |(unit, mut figures): (_, Vec<f64>)| {
        figures.sort_by(f64::total_cmp);
        (unit, figures[figures.len() / 2])
    };
    figures.into_iter().map(median).collect()
}
