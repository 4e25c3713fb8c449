//! The time and memory that Keyway takes for one piece of work.

use std::process::Command;
use std::time::Instant;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use keyway_e2e::{Cli, Report};
use keyway_lab::Process;

use crate::sample::MEBIBYTE;

pub struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    peak_bytes: f64,
}

impl Cost {
    /// Of a command that must succeed. GNU time tells what a process had used when it ended.
    pub fn of(command: &Command) -> Result<(Self, Report)> {
        let mut timed = Command::new("time");
        timed
            .arg("--format=\n%U %S %M")
            .arg(command.get_program())
            .args(command.get_args());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => timed.env(name, value),
                None => timed.env_remove(name),
            };
        }
        let start = Instant::now();
        let report = Report::of(&mut timed).context("cannot run GNU time")?;
        let seconds = start.elapsed().as_secs_f64();
        ensure!(report.succeeded, "{command:?} failed:\n{report}");
        let figures = report.stderr.lines().last().unwrap_or_default().split(' ');
        let figures: Vec<f64> = figures.map(str::parse).collect::<Result<_, _>>()?;
        let [user, system, kibibytes] = *figures.as_array().context("it is not GNU time")?;
        let cost = Self {
            seconds,
            cpu_seconds: user + system,
            peak_bytes: kibibytes * 1024.0,
        };
        Ok((cost, report))
    }

    /// Of `keyway host ACTION`, with its events.
    pub fn of_action(cli: &Cli<'_>, action: &str, arguments: &[&str]) -> Result<(Self, Report)> {
        Self::of(cli.command(action, arguments)?.arg("--output=json"))
    }

    /// Of a running process, until `work` returns.
    pub fn during(process: &Process, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        // Makes the kernel forget the earlier peak.
        fs::write(format!("/proc/{}/clear_refs", process.pid()), "5")?;
        let (cpu_time, start) = (process.cpu_time()?, Instant::now());
        work()?;
        Ok(Self {
            seconds: start.elapsed().as_secs_f64(),
            cpu_seconds: (process.cpu_time()? - cpu_time).as_secs_f64(),
            peak_bytes: process.peak_rss()? as f64,
        })
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (time, cpu, peak) = (self.seconds, self.cpu_seconds, self.peak_bytes / MEBIBYTE);
        write!(f, "{time:.2} s, {cpu:.2} s, {peak:.0} MiB")
    }
}
