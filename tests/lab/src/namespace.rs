//! Moving commands and threads between network namespaces.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::panic::resume_unwind;
use std::process::{self, Command};
use std::sync::OnceLock;
use std::thread;

use anyhow::{Context, Result};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

/// The machine's own network, noted before any thread leaves it.
static OUTSIDE: OnceLock<File> = OnceLock::new();

/// A command in the machine's own network, even when this thread has entered a lab.
pub(crate) fn outside(program: &str) -> Command {
    match OUTSIDE.get() {
        Some(file) => through(
            &format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd()),
            program,
        ),
        None => Command::new(program),
    }
}

fn through(namespace: &str, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("nsenter");
    command
        .arg(format!("--net={namespace}"))
        .arg("--")
        .arg(program);
    command
}

/// The network namespace of the process with this id.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Network(pub(crate) u32);

impl Network {
    fn path(self) -> String {
        format!("/proc/{}/ns/net", self.0)
    }

    /// A command in this network, from where the machine's proxies are out of reach.
    pub(crate) fn command(self, program: impl AsRef<OsStr>) -> Command {
        let mut command = through(&self.path(), program);
        for variable in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
            command
                .env_remove(variable)
                .env_remove(variable.to_uppercase());
        }
        command
    }

    /// Moves the calling thread here.
    pub(crate) fn enter(self) -> Result<()> {
        let current = File::open("/proc/thread-self/ns/net")?;
        OUTSIDE.get_or_init(|| current);
        let target = File::open(self.path()).context("the lab or host has ended")?;
        Ok(move_into_link_name_space(
            target.as_fd(),
            Some(LinkNameSpaceType::Network),
        )?)
    }

    /// Does `work` here, on another thread. The sockets and threads that it makes stay here.
    pub(crate) fn within<T: Send>(self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        thread::scope(|scope| scope.spawn(|| self.enter().and_then(|()| work())).join())
            .unwrap_or_else(|panic| resume_unwind(panic))
    }
}
