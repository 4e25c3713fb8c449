//! What both repository plugins must do, on a host with the real package manager.

use std::fs;
use std::path::PathBuf;
use std::slice;

use anyhow::{Result, ensure};
use keyway_e2e::{Cli, Report};
use keyway_lab::{Host, Lab, PackageFormat, Snapshot, sha256};
use serde_json::{Value, json};

use super::light_lab;

const HOST: &str = "a";
const RELEASES: &str = "/kubesphere/kubekey/releases/download/v2.2.2";

/// A family of operating systems, as a lab host plays it.
pub struct System {
    pub format: PackageFormat,
    /// The Debian packages that the host needs for it.
    pub tools: &'static [&'static str],
    /// Gives the host the source `own` below this URL, and a fresh index of it.
    pub prepare: fn(&Host, &str) -> Result<()>,
    /// Prints the installed packages, and the keys if the database holds them.
    pub list: &'static str,
    /// The package manager's own records, which each install changes.
    pub records: &'static [&'static str],
    /// The name that `iso: auto` leads to, less its architecture.
    pub iso: &'static str,
    /// Whether an install renews a fresh index even without `update`.
    pub always_refreshes: bool,
    /// What the package manager says of a source with no signature.
    pub unsigned: &'static str,
    /// What it says of a source that another key has signed.
    pub wrongly_signed: &'static str,
}

/// A host of a [`System`], and how it was before Keyway came.
pub struct Machine<'a> {
    lab: &'a Lab,
    system: &'a System,
    host: Host,
    cli: Cli<'a>,
    files: PathBuf,
    before: (String, Snapshot),
}

impl<'a> Machine<'a> {
    /// `adapt` is a script that has the last word on what the host is.
    pub fn new(lab: &'a Lab, system: &'a System, adapt: &str) -> Result<Self> {
        let files = system.format.repositories()?;
        lab.mirror()?.add_tree("", &files)?;
        let host = lab.host_with(HOST, system.tools)?;
        host.write("/etc/own.asc", fs::read(files.join("own.asc"))?)?;
        (system.prepare)(&host, &lab.mirror()?.url())?;
        host.sh(adapt)?;
        // The host's index is now behind its source.
        lab.mirror()?.add_tree("/own", &files.join("later"))?;
        Ok(Self {
            lab,
            system,
            cli: Cli::new(lab, slice::from_ref(&host))?,
            files,
            before: (host.sh(system.list)?, host.snapshot()?),
            host,
        })
    }

    /// Runs `keyway host apply` with this `repository`, however it ends.
    fn attempt(&mut self, repository: &Value) -> Result<Report> {
        self.cli.set_template(&json!({"repository": repository}));
        self.cli.attempt("apply", &[])
    }

    /// Applies, and checks that a second apply changes nothing.
    pub fn apply(&mut self, repository: &Value) -> Result<()> {
        self.attempt(repository)?.done(HOST)?;
        let again = self.attempt(repository)?;
        again.done(HOST)?;
        ensure!(again.changes(HOST).is_empty(), "{again}");
        Ok(())
    }

    /// The lab's packages whose files are on the host, each as `name:version`.
    pub fn installed(&self) -> Result<String> {
        self.host
            .sh("cd /usr/share; grep -sH . lab-extra lab-library lab-tool | xargs")
    }

    /// Resets, and checks that the packages, and all files but the package manager's records, are as they were.
    pub fn reset(&self) -> Result<()> {
        self.cli.run("reset", &[])?;
        let (packages, snapshot) = &self.before;
        assert_eq!(&self.host.sh(self.system.list)?, packages);
        let diff = snapshot.diff(&self.host.snapshot()?);
        let diff = diff.without(self.system.records);
        ensure!(diff.is_empty(), "the host is not as it was:\n{diff}");
        Ok(())
    }

    fn with_source(&self, folder: &str, signer: &str) -> Result<Value> {
        let source = json!({
            "name": "extra",
            "url": format!("{}/{folder}", self.lab.mirror()?.url()),
            "key": fs::read_to_string(self.files.join(format!("{signer}.asc")))?,
        });
        Ok(json!({"packages": ["lab-tool", "lab-extra"], "sources": [source]}))
    }
}

/// `os-release` chooses the plugin.
pub fn packages_come_only_with_the_right_signature(system: &System) -> Result<()> {
    let lab = light_lab()?;
    let mut machine = Machine::new(&lab, system, "")?;
    for (folder, signer, complaint) in [
        ("unsigned", "extra", system.unsigned),
        ("extra", "own", system.wrongly_signed),
    ] {
        let refused = machine.attempt(&machine.with_source(folder, signer)?)?;
        refused.failed(HOST, "repository", &[complaint])?;
        assert_eq!(machine.installed()?, "");
    }
    machine.apply(&machine.with_source("extra", "extra")?)?;
    assert!(
        machine
            .installed()?
            .starts_with("lab-extra:1 lab-library:1")
    );
    machine.reset()
}

/// `repository.type` chooses the plugin.
pub fn update_brings_the_newest_version(system: &System) -> Result<()> {
    let lab = light_lab()?;
    let mut machine = Machine::new(&lab, system, "echo ID=unheard >/etc/os-release")?;
    let mut repository = json!({"packages": ["lab-tool"]});
    let unclaimed = machine.attempt(&repository)?;
    unclaimed.failed(HOST, "", &["no repository plugin claims", "unheard"])?;

    repository["type"] = json!(system.format.name());
    machine.apply(&repository)?;
    let tool = if system.always_refreshes { 2 } else { 1 };
    assert_eq!(
        machine.installed()?,
        format!("lab-library:1 lab-tool:{tool}")
    );
    machine.reset()?;

    repository["update"] = json!(true);
    machine.apply(&repository)?;
    assert_eq!(machine.installed()?, "lab-library:1 lab-tool:2");
    machine.reset()
}

pub fn the_package_iso_is_checked_and_is_the_only_source(system: &System) -> Result<()> {
    let lab = light_lab()?;
    // `mount` takes a loop device that is free, and the kernel frees it again with the mount.
    let devices = "mknod /dev/loop-control c 10 237; for n in $(seq 0 255); do mknod /dev/loop$n b 7 $n; done";
    let mut machine = Machine::new(&lab, system, devices)?;
    let reads_isos = fs::read_to_string("/proc/filesystems")?.contains("iso9660");
    let kind = if reads_isos { "iso" } else { "ext2" };
    let image = fs::read(machine.files.join(format!("packages.{kind}")))?;
    let (mirror, name) = (lab.mirror()?, format!("{}-amd64.iso", system.iso));
    mirror.put(
        &format!("{RELEASES}/{}.iso.sha256sum.txt", system.iso),
        format!("{}  {name}\n", sha256(image.as_slice())?),
    );
    let repository = json!({"iso": "auto", "packages": ["lab-tool"]});

    mirror.put(&format!("{RELEASES}/{name}"), [&image[..], b"x"].concat());
    let damaged = machine.attempt(&repository)?;
    damaged.failed(HOST, "", &[&name, "has the checksum"])?;

    mirror.put(&format!("{RELEASES}/{name}"), image);
    machine.apply(&repository)?;
    assert_eq!(machine.installed()?, "lab-library:0 lab-tool:0");
    assert!(!machine.host.sh("findmnt")?.contains("/dev/loop"));
    machine.reset()
}
