//! A program that runs in the background of a lab.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::cache::tail;
use crate::site::Site;
use crate::wait::wait_for;

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// A background program. It is killed when this is dropped, and when the lab ends.
#[derive(Debug)]
#[must_use = "dropping a process kills it"]
pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
}

impl Process {
    pub(crate) fn spawn(site: &Site, name: &str, command: &mut Command) -> Result<Self> {
        let log = site.dir.join(format!("logs/{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;
        command
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file);
        // Starting it from inside keeps even a plain `Command::new` in the lab, and in the reaper's sight.
        let child = site.network.within(|| {
            command
                .spawn()
                .with_context(|| format!("cannot start {name}"))
        })?;
        Ok(Self {
            name: name.to_owned(),
            child,
            log,
        })
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The file that takes its standard output and error.
    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// All that it, and earlier processes of its name, have printed.
    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy_owned(fs::read(&self.log)?))
    }

    /// Like `log`, but without a last line that is still on its way.
    pub fn whole_lines(&self) -> Result<String> {
        let mut log = self.log()?;
        log.truncate(log.rfind('\n').map_or(0, |end| end + 1));
        Ok(log)
    }

    /// Waits until its log has `words` so many times.
    pub fn wait_for_log(&self, words: &str, times: usize, timeout: Duration) -> Result<()> {
        wait_for(&format!("{} to say {words:?}", self.name), timeout, || {
            let log = self.log()?;
            ensure!(
                log.matches(words).count() >= times,
                "it has printed:\n{log}"
            );
            Ok(())
        })
    }

    /// The most memory that it has held, in bytes. Ask while it runs.
    pub fn peak_rss(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid()))?;
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_circumfix("VmHWM:", "kB"))
            .with_context(|| format!("{} has ended", self.name))?;
        Ok(kibibytes.trim().parse::<u64>()? * 1024)
    }

    /// The processor time that it has used. Ask while it runs.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid()))?;
        let fields = stat
            .rsplit(')')
            .next()
            .unwrap_or_default()
            .split_whitespace();
        // User and system time, in hundredths of a second.
        let ticks: Result<u64, _> = fields.skip(11).take(2).map(str::parse::<u64>).sum();
        Ok(Duration::from_millis(ticks? * 10))
    }

    /// How it ended, or `None` while it runs.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Waits for it to end.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        Ok(self.child.wait()?)
    }

    /// Sends SIGTERM, and waits for it to end.
    pub fn terminate(&mut self) -> Result<ExitStatus> {
        if self.status()?.is_none() {
            kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        }
        self.wait()
    }

    /// Sends SIGKILL, and waits for it to end.
    pub fn kill(&mut self) -> Result<ExitStatus> {
        self.child.kill()?;
        self.wait()
    }

    /// Waits until `check` succeeds. Fails with the end of the log, at once if the process ends.
    pub fn wait_until_ready(&mut self, mut check: impl FnMut() -> Result<()>) -> Result<()> {
        let ended = wait_for("it to be ready", START_TIMEOUT, || match self.status()? {
            Some(status) => Ok(Err(anyhow::anyhow!("it ended ({status})"))),
            None => check().map(Ok),
        });
        ended
            .flatten()
            .with_context(|| format!("{} did not start:\n{}", self.name, tail(&self.log)))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill().ok();
    }
}
