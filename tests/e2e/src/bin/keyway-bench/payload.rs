//! The files that Keyway puts on a node, as one tar archive for the floor to send.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use keyway_e2e::{Cli, serve_light_files};
use keyway_lab::Lab;
use serde_json::Value;

/// The cluster's name is part of each provider ID.
pub const CLUSTER: &str = "lab";
const MODEL: &str = "model-host";
/// Stands for a host's address in the files that differ between hosts.
const MODEL_ADDRESS: &str = "MODEL-ADDRESS";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Files {
    Real,
    Small,
}

pub struct Payload {
    pub archive: PathBuf,
    pub size: u64,
    /// The files that name their host, as a script that writes them.
    personal: String,
    /// Holds the archive.
    _lab: Lab,
}

impl Payload {
    /// Lets Keyway prepare one host, and packs what its ledger lists.
    pub fn collect(files: Files) -> Result<Self> {
        let lab = Lab::new()?;
        if files == Files::Small {
            serve_light_files(&lab)?;
        }
        let host = lab.host(MODEL)?;
        Cli::new(&lab, std::slice::from_ref(&host))?.run("apply", &[])?;
        let ledger = host.sh("cat /var/lib/keyway/ledger.jsonl")?;
        let entries = ledger
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let paths: Vec<String> = entries
            .filter(|entry| entry["kind"] == "path")
            .filter_map(|entry| Some(entry["path"].as_str()?.into()))
            .collect();

        let archive = lab.dir().join("payload.tar");
        let mut tar = host.command("tar");
        let packed = tar
            .args(["-cP", "--"])
            .args(&paths)
            .stdout(File::create(&archive)?)
            .status()?;
        ensure!(packed.success(), "tar failed");
        let mut personal = String::new();
        for path in host
            .sh(&format!("grep -Il {MODEL} {}", paths.join(" ")))?
            .lines()
        {
            let text = String::from_utf8(host.read(path)?)?
                .replace(&host.address().to_string(), MODEL_ADDRESS);
            personal += &format!(
                "printf %s {} >{path}\n",
                shlex::try_quote(&text).context("a NUL")?
            );
        }
        host.power_off()?;
        Ok(Self {
            size: fs::metadata(&archive)?.len(),
            archive,
            personal,
            _lab: lab,
        })
    }

    /// What to run on a host once the archive is unpacked.
    pub fn start_script(&self, name: &str, address: &str) -> String {
        let files = self
            .personal
            .replace(MODEL, name)
            .replace(MODEL_ADDRESS, address);
        format!(
            "{files}sysctl -qw net.ipv4.ip_forward=1\nsystemctl enable -q kubelet containerd\nsystemctl start containerd\n"
        )
    }
}
