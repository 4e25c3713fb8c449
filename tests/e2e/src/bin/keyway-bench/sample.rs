//! What a run measures, and the medians of several.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use keyway_lab::{Host, Process};

pub const MEBIBYTE: f64 = (1 << 20) as f64;

/// Figures, each with its unit or name.
type Figures = Vec<(&'static str, f64)>;

pub struct Sample {
    pub seconds: f64,
    figures: Figures,
    /// Seconds of processor time, for each part of the lab.
    profile: Figures,
}

impl Sample {
    pub fn of(time: Duration) -> Self {
        Self {
            seconds: time.as_secs_f64(),
            figures: Figures::new(),
            profile: Figures::new(),
        }
    }

    pub fn with(mut self, figure: f64, unit: &'static str) -> Self {
        self.figures.push((unit, figure));
        self
    }

    pub fn with_profile(self, profile: Figures) -> Self {
        Self { profile, ..self }
    }

    /// With the most logins that any host has seen.
    pub fn with_logins(self, hosts: &[Host]) -> Result<Self> {
        let logins = hosts.iter().map(Host::logins).collect::<Result<Vec<_>>>()?;
        let most = logins.into_iter().max().unwrap_or(0);
        Ok(self.with(most as f64, "logins a host"))
    }

    pub fn with_cost_of(self, process: &Process) -> Result<Self> {
        Ok(self
            .with(process.peak_rss()? as f64 / MEBIBYTE, "MiB at the peak")
            .with(process.cpu_time()?.as_secs_f64(), "s of CPU"))
    }

    /// The median of each figure on its own.
    pub fn median(samples: &[Self]) -> Option<Self> {
        let medians = |of: fn(&Self) -> &Figures| {
            let all = || samples.iter().flat_map(of);
            let named = |name| all().filter(move |figure| figure.0 == name);
            let names = of(samples.first()?).iter().map(|figure| figure.0);
            names
                .map(|name| Some((name, median(named(name).map(|figure| figure.1))?)))
                .collect::<Option<Figures>>()
        };
        Some(Self {
            seconds: median(samples.iter().map(|sample| sample.seconds))?,
            figures: medians(|sample| &sample.figures)?,
            profile: medians(|sample| &sample.profile)?,
        })
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} s", self.seconds)?;
        for (unit, figure) in &self.figures {
            write!(f, ", {} {unit}", (figure * 100.0).round() / 100.0)?;
        }
        let mut separator = "; CPU seconds: ";
        for (part, seconds) in &self.profile {
            write!(f, "{separator}{part} {seconds:.1}")?;
            separator = ", ";
        }
        Ok(())
    }
}

fn median(figures: impl Iterator<Item = f64>) -> Option<f64> {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    let below = figures.get(figures.len().checked_sub(1)? / 2)?;
    Some(below.midpoint(*figures.get(figures.len() / 2)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_figure_has_its_own_median() {
        let sample =
            |(seconds, logins)| Sample::of(Duration::from_secs(seconds)).with(logins, "logins");
        let samples = [(9, 2.0), (1, 7.0), (4, 1.0)].map(sample);
        let shown = |samples| Sample::median(samples).map(|median| median.to_string());
        assert_eq!(shown(&samples).unwrap(), "4.00 s, 2 logins");
        assert_eq!(shown(&samples[..2]).unwrap(), "5.00 s, 4.5 logins");
        assert_eq!(shown(&[]), None);
    }
}
