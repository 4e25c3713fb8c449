//! A throw-away machine with systemd and sshd.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::net::{Ipv4Addr, Ipv6Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::container::{self, BOUND_FOLDERS};
use crate::run::Run;
use crate::site::{GATEWAY, GATEWAY_V6, Site};
use crate::snapshot::Snapshot;
use crate::wait::wait_for;
use crate::{mirror, parts};

const BOOT_TIMEOUT: Duration = Duration::from_secs(120);
/// Only what is written takes memory.
const MEMORY_DISK_BYTES: u64 = 32 << 30;

/// Where a host's writes go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Disk {
    Shared,
    InMemory,
}

/// A machine in a lab. Clones are handles to the same machine, which lives as long as the lab.
#[derive(Clone, Debug)]
pub struct Host {
    site: Site,
    name: String,
    number: u16,
    runc: PathBuf,
    /// The read-only layers of its disk, topmost first.
    layers: Vec<PathBuf>,
    pid: Arc<AtomicU32>,
}

/// Where the lab at `lab_dir` keeps a host's disk and state.
pub(crate) fn host_dir(lab_dir: &Path, name: &str) -> PathBuf {
    lab_dir.join("hosts").join(name)
}

/// runc, for the host in `dir`.
pub(crate) fn runc(program: &Path, dir: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg("--root").arg(dir.join("state"));
    command
}

impl Host {
    pub(crate) fn create(
        site: &Site,
        name: &str,
        number: u16,
        layers: Vec<PathBuf>,
        disk: Disk,
    ) -> Result<Self> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
        ensure!(
            name.starts_with(char::is_alphanumeric) && name.len() < 64 && name.bytes().all(allowed),
            "{name:?} is no host name: use up to 63 letters, digits, hyphens and dots"
        );
        let host = Self {
            site: site.clone(),
            name: name.to_owned(),
            number,
            runc: parts::host_runc()?,
            layers,
            pid: Arc::default(),
        };
        let dir = host.dir();
        fs::create_dir(&dir).with_context(|| format!("cannot make a host named {name}"))?;
        if disk == Disk::InMemory {
            Command::new("mount")
                .args([
                    "-t",
                    "tmpfs",
                    "-o",
                    &format!("size={MEMORY_DISK_BYTES}"),
                    "tmpfs",
                ])
                .arg(&dir)
                .run()?;
        }
        fs::create_dir(dir.join("root"))?;
        host.make_disk()?;
        fs::copy(
            parts::signing_key()?.join("public.gpg"),
            dir.join("signing-key.gpg"),
        )?;
        fs::write(
            dir.join("config.json"),
            container::configuration(site, name, &dir)?.to_string(),
        )?;
        host.power_on()?;
        Ok(host)
    }

    fn make_disk(&self) -> Result<()> {
        let dir = self.dir();
        for folder in ["upper", "work"] {
            fs::create_dir(dir.join(folder))?;
        }
        for folder in BOUND_FOLDERS {
            fs::create_dir_all(dir.join("bound").join(folder))?;
        }
        Ok(())
    }

    fn dir(&self) -> PathBuf {
        host_dir(&self.site.dir, &self.name)
    }

    /// Its host name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its IPv4 address: 10.77.1.1 for a lab's first host, and so on.
    pub fn address(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(GATEWAY.to_bits() + 256 + u32::from(self.number))
    }

    /// Its IPv6 address.
    pub fn address_v6(&self) -> Ipv6Addr {
        Ipv6Addr::from_bits(GATEWAY_V6.to_bits() + 0x1_0000 + u128::from(self.number))
    }

    /// The id that its systemd has on the real machine. A reboot changes it.
    pub fn pid(&self) -> u32 {
        self.pid.load(Ordering::Relaxed)
    }

    /// A command that runs on the host as root, without SSH.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = runc(&self.runc, &self.dir());
        command.args(["exec", "host"]).arg(program);
        command
    }

    /// Runs `script` with `sh -e` as root, without SSH. Returns its standard output without
    /// trailing white space, and fails when it does.
    pub fn sh(&self, script: &str) -> Result<String> {
        self.command("sh")
            .args(["-ec", script])
            .run()
            .with_context(|| format!("on {}", self.name))
    }

    /// Writes a file, and makes the folders above it.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let script = r#"mkdir -p "$(dirname "$0")"; cat >"$0""#;
        self.command("sh")
            .args(["-ec", script, path])
            .run_with(contents.as_ref())?;
        Ok(())
    }

    /// Reads a file.
    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.command("cat").args(["--", path]).run_with(&[])
    }

    /// Its public Ed25519 key, as `ssh-ed25519 AAAA…`.
    pub fn host_key(&self) -> Result<String> {
        self.host_key_of("ed25519")
    }

    /// Its public key of the type `ed25519`, `ecdsa` or `rsa`.
    pub fn host_key_of(&self, kind: &str) -> Result<String> {
        self.command("cat")
            .arg(format!("/etc/ssh/ssh_host_{kind}_key.pub"))
            .run()
    }

    /// How many SSH logins have succeeded, over all boots.
    pub fn logins(&self) -> Result<usize> {
        let log = fs::read(self.dir().join("upper/var/log/sshd.log"))?;
        Ok(log
            .split(|byte| *byte == b'\n')
            .filter(|line| line.starts_with(b"Accepted "))
            .count())
    }

    /// Its files, packages, units, links and mounts, to compare with those of another time.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::take(self, &self.dir().join("upper"), &self.layers)
    }

    /// Resets it with no orderly shutdown. The disk stays; `/run`, the network's state and the
    /// boot id are new.
    pub fn reboot(&self) -> Result<()> {
        self.power_off()?;
        self.power_on()
    }

    /// Boots it from a new disk, so with new host keys, a new machine ID and no logins counted.
    pub fn reinstall(&self) -> Result<()> {
        self.power_off()?;
        for folder in ["upper", "work", "bound"] {
            fs::remove_dir_all(self.dir().join(folder))?;
        }
        self.make_disk()?;
        self.power_on()
    }

    /// Shrinks the disk of a [host in memory](crate::Lab::host_in_memory) until `bytes` are free.
    pub fn fill_disk(&self, bytes: u64) -> Result<()> {
        // It fails if more has been written since the look.
        wait_for("the disk to shrink", BOOT_TIMEOUT, || {
            let disk = rustix::fs::statvfs(self.dir())?;
            self.resize_disk((disk.f_blocks - disk.f_bfree) * disk.f_frsize + bytes)
        })
    }

    /// Undoes [`Host::fill_disk`].
    pub fn free_disk(&self) -> Result<()> {
        self.resize_disk(MEMORY_DISK_BYTES)
    }

    fn resize_disk(&self, bytes: u64) -> Result<()> {
        Command::new("mount")
            .args(["-o", &format!("remount,size={bytes}")])
            .arg(self.dir())
            .run()
            .map(drop)
    }

    /// Ends all its processes at once.
    pub fn power_off(&self) -> Result<()> {
        wait_for("the host to stop", BOOT_TIMEOUT, || {
            runc(&self.runc, &self.dir())
                .args(["delete", "--force", "host"])
                .run()
                .map(drop)
        })
    }

    /// Boots a host that is off, and waits until its services have started and sshd answers.
    pub fn power_on(&self) -> Result<()> {
        let [.., high, low] = self.address().octets();
        self.site
            .network
            .command("unshare")
            .args(["--mount", "sh"])
            .args([&self.site.script("boot.sh"), &self.runc])
            .arg(&self.name)
            .arg(std::env::join_paths(&self.layers)?)
            .args([
                format!("host{}", self.number),
                format!("02:77:00:00:{high:02x}:{low:02x}"),
            ])
            .args([format!("{}/16", self.address()), GATEWAY.to_string()])
            .args([format!("{}/64", self.address_v6()), GATEWAY_V6.to_string()])
            .arg(fs::read_to_string(self.site.private_key().with_extension("pub"))?.trim_end())
            .args([GATEWAY.to_string(), mirror::apt_source()])
            .current_dir(self.dir())
            .run()
            .with_context(|| format!("cannot boot {}", self.name))?;
        self.pid.store(
            fs::read_to_string(self.dir().join("pid"))?.trim().parse()?,
            Ordering::Relaxed,
        );

        self.site.network.within(|| {
            wait_for(&format!("sshd on {}", self.name), BOOT_TIMEOUT, || {
                let mut stream = TcpStream::connect((self.address(), 22))?;
                stream.set_read_timeout(Some(BOOT_TIMEOUT))?;
                Ok(stream.read_exact(&mut [0; 4])?)
            })
        })?;
        // It also fails for a boot that ended with a failed unit, which is the test's business.
        self.command("timeout")
            .args(["60", "systemctl", "is-system-running", "--wait"])
            .run()
            .ok();
        Ok(())
    }
}
