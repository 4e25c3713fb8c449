//! A lab: a closed network and all that is in it.

use std::borrow::BorrowMut;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};

use crate::host::{Disk, Host};
use crate::http;
use crate::management::Management;
use crate::mirror::Mirror;
use crate::parts;
use crate::prerequisites::{install_tools, prerequisites};
use crate::process::Process;
use crate::proxy::Proxy;
use crate::registry::{self, Access, Registry};
use crate::relay::{Bandwidth, Relay};
use crate::run::Run;
use crate::running;
use crate::s3::S3;
use crate::site::{Reaper, Site};
use crate::wait::in_parallel;
use crate::workload::Workload;

/// A closed network for hosts and servers. All of it is removed when this is dropped, or when
/// the process ends in any way.
pub struct Lab {
    site: Site,
    hosts_made: AtomicU16,
    secure_registries_made: AtomicU16,
    mirror: Lazy<Mirror>,
    registry: Lazy<Registry>,
    s3: Lazy<S3>,
    management: Lazy<Management>,
    second_management: Lazy<Management>,
    /// Last, so that it is dropped last.
    _reaper: Reaper,
}

impl Lab {
    /// Makes an empty lab.
    pub fn new() -> Result<Self> {
        prerequisites().map_err(Error::msg)?;
        install_tools()?;
        let (site, reaper) = Site::create()?;
        Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f"])
            .arg(site.private_key())
            .run()?;
        Ok(Self {
            site,
            hosts_made: AtomicU16::new(0),
            secure_registries_made: AtomicU16::new(0),
            mirror: Lazy::new(),
            registry: Lazy::new(),
            s3: Lazy::new(),
            management: Lazy::new(),
            second_management: Lazy::new(),
            _reaper: reaper,
        })
    }

    /// The name by which the `keyway-lab` program knows it.
    pub fn name(&self) -> &str {
        &self.site.name
    }

    /// Its folder, where tests may keep files.
    pub fn dir(&self) -> &Path {
        &self.site.dir
    }

    /// The file of the OpenSSH key that logs in to every host as root. Beside it is the `.pub`.
    pub fn private_key(&self) -> PathBuf {
        self.site.private_key()
    }

    /// A command that runs in the lab's network, with this machine's files.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.site.network.command(program)
    }

    /// Moves the calling thread into the lab's network, and so all threads that it starts later.
    pub fn enter(&self) -> Result<()> {
        self.site.network.enter()
    }

    /// Starts `command` in the background of the lab's network, with its output in `logs/NAME.log`.
    pub fn spawn(&self, name: &str, mut command: impl BorrowMut<Command>) -> Result<Process> {
        Process::spawn(&self.site, name, command.borrow_mut())
    }

    /// The status and the body of the answer to a GET in the lab's network, or with a `body` to a POST.
    pub fn ask(&self, url: &str, body: Option<&str>) -> Result<(u16, String)> {
        http::ask(self.site.network, url, body)
    }

    /// Boots a host.
    pub fn host(&self, name: &str) -> Result<Host> {
        self.host_with(name, &[])
    }

    /// Boots a host that has these Debian packages as well.
    pub fn host_with(&self, name: &str, packages: &[&str]) -> Result<Host> {
        Host::create(
            &self.site,
            name,
            self.next_number(),
            layers(packages)?,
            Disk::Shared,
        )
    }

    /// Boots a host whose disk is in memory, so that a test can fill it.
    pub fn host_in_memory(&self, name: &str) -> Result<Host> {
        Host::create(
            &self.site,
            name,
            self.next_number(),
            layers(&[])?,
            Disk::InMemory,
        )
    }

    /// Boots several hosts at once.
    pub fn hosts(&self, names: &[&str]) -> Result<Vec<Host>> {
        self.hosts_with(names, &[])
    }

    /// Boots several hosts at once, which have these Debian packages as well.
    pub fn hosts_with(&self, names: &[&str], packages: &[&str]) -> Result<Vec<Host>> {
        let layers = layers(packages)?;
        let numbered: Vec<_> = names
            .iter()
            .map(|name| (name, self.next_number()))
            .collect();
        in_parallel(&numbered, |(name, number)| {
            Host::create(&self.site, name, *number, layers.clone(), Disk::Shared)
        })
    }

    /// Puts a relay in front of a host's sshd, which adds `round_trip` to each exchange.
    pub fn relay(
        &self,
        host: &Host,
        round_trip: Duration,
        bandwidth: Option<&Bandwidth>,
    ) -> Result<Relay> {
        Relay::start(host, round_trip, bandwidth)
    }

    /// The download mirror and apt repository, started on first use.
    pub fn mirror(&self) -> Result<&Mirror> {
        self.mirror.get(|| Mirror::start(&self.site))
    }

    /// The image registry, on plain HTTP, started on first use.
    pub fn registry(&self) -> Result<&Registry> {
        self.registry
            .get(|| Registry::start(&self.site, registry::PORT, None))
    }

    /// Starts one more registry with the same images, and TLS from an authority of its own.
    pub fn secure_registry(&self, access: Access<'_>) -> Result<Registry> {
        let port = registry::PORT + 1 + self.secure_registries_made.fetch_add(1, Ordering::Relaxed);
        Registry::start(&self.site, port, Some(access))
    }

    /// The S3 server, started on first use.
    pub fn s3(&self) -> Result<&S3> {
        self.s3.get(|| S3::start(&self.site))
    }

    /// Starts an HTTP proxy.
    pub fn proxy(&self) -> Result<Proxy> {
        Proxy::start(&self.site)
    }

    /// The management cluster, started on first use.
    pub fn management(&self) -> Result<&Management> {
        self.management.get(|| Management::start(&self.site, 0))
    }

    /// Another management cluster, to move objects to, started on first use.
    pub fn second_management(&self) -> Result<&Management> {
        self.second_management
            .get(|| Management::start(&self.site, 1))
    }

    /// The cluster that kubeadm has made on `control_plane`, with no management cluster.
    pub fn workload(&self, control_plane: &Host) -> Result<Workload> {
        Workload::new(
            &self.site,
            control_plane.name(),
            &control_plane.read("/etc/kubernetes/admin.conf")?,
        )
    }

    /// Calls `announce`, and then blocks until `keyway-lab down` asks for the lab's end.
    pub fn stay_up(&self, announce: impl FnOnce() -> Result<()>) -> Result<()> {
        running::stay_up(&self.site, announce)
    }

    fn next_number(&self) -> u16 {
        self.hosts_made.fetch_add(1, Ordering::Relaxed)
    }
}

fn layers(packages: &[&str]) -> Result<Vec<PathBuf>> {
    Ok(match packages {
        [] => vec![parts::root()?],
        _ => vec![parts::layer(packages)?, parts::root()?],
    })
}

/// A server that is started once. If that fails, every caller gets the error.
struct Lazy<T>(OnceLock<Result<T>>);

impl<T> Lazy<T> {
    fn new() -> Self {
        Self(OnceLock::new())
    }

    fn get(&self, start: impl FnOnce() -> Result<T>) -> Result<&T> {
        self.0
            .get_or_init(start)
            .as_ref()
            .map_err(|error| anyhow!("{error:#}"))
    }
}
