//! A lab's folder and closed network, and the process that removes both.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Child, Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use ring::rand::{SystemRandom, generate};

use crate::cache::{cache_dir, tail};
use crate::namespace::Network;

/// The address at which hosts reach all that runs in the lab's network. Every lab has the same.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);
/// The IPv6 twin of [`GATEWAY`].
pub const GATEWAY_V6: Ipv6Addr = Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, 1);

const SCRIPTS: [(&str, &str); 4] = [
    ("boot.sh", include_str!("../scripts/boot.sh")),
    ("init.sh", include_str!("../scripts/init.sh")),
    ("install.sh", include_str!("../scripts/install.sh")),
    ("reaper.sh", include_str!("../scripts/reaper.sh")),
];

/// Where a lab is. It is a plain handle, which keeps nothing alive.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    pub(crate) name: String,
    pub(crate) dir: PathBuf,
    pub(crate) network: Network,
}

/// The process that removes a lab when its input closes: on drop, or when we die.
#[derive(Debug)]
pub(crate) struct Reaper(Child);

impl Drop for Reaper {
    fn drop(&mut self) {
        // Waiting closes the child's input first.
        self.0.wait().ok();
    }
}

/// The folder that holds one folder for each lab.
pub(crate) fn labs_dir() -> Result<PathBuf> {
    Ok(cache_dir()?.join("labs"))
}

impl Site {
    pub(crate) fn create() -> Result<(Self, Reaper)> {
        let random =
            generate::<[u8; 4]>(&SystemRandom::new()).map_err(|_| anyhow!("no random numbers"))?;
        let name = hex::encode(random.expose());
        let dir = labs_dir()?.join(&name);
        fs::create_dir_all(labs_dir()?)?;
        fs::DirBuilder::new().mode(0o700).create(&dir)?;
        for folder in ["hosts", "logs", "scripts"] {
            fs::create_dir(dir.join(folder))?;
        }
        for (file, text) in SCRIPTS {
            fs::write(dir.join("scripts").join(file), text)?;
        }

        let log = dir.join("logs/reaper.log");
        let mut reaper = Reaper(
            Command::new("unshare")
                .args(["--net", "sh"])
                .args([&dir.join("scripts/reaper.sh"), &dir])
                .args([cgroup_prefix(&name), process::id().to_string()])
                .args([format!("{GATEWAY}/16"), format!("{GATEWAY_V6}/64")])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(File::create(&log)?)
                // Signals for our process group must not end it.
                .process_group(0)
                .spawn()?,
        );
        let mut answer = String::new();
        BufReader::new(reaper.0.stdout.take().context("no pipe")?).read_line(&mut answer)?;
        ensure!(
            answer == "ready\n",
            "cannot make the lab's network: {}",
            tail(&log)
        );
        let network = Network(reaper.0.id());
        Ok((Self { name, dir, network }, reaper))
    }

    pub(crate) fn script(&self, file: &str) -> PathBuf {
        self.dir.join("scripts").join(file)
    }

    pub(crate) fn private_key(&self) -> PathBuf {
        self.dir.join("id_ed25519")
    }

    pub(crate) fn cgroup(&self, host: &str) -> String {
        cgroup_prefix(&self.name) + host
    }
}

fn cgroup_prefix(lab: &str) -> String {
    format!("keyway-lab-{lab}-")
}
