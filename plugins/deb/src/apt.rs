//! apt's commands and files.

use keyway_sdk::model::PackageSource;
use keyway_sdk::packages::{FOLDER, ISO_MOUNT, TIMEOUT_SECONDS};
use keyway_sdk::{Changes, Command, Machine, Result};

use crate::Cx;

pub const UPDATE: &str = "apt-get update";
pub const INSTALL: &str = "apt-get install";
pub const SIMULATE: &str = "apt-get --simulate install";
/// Each refresh touches this folder, even when no list has changed.
pub const INDEX_TIME: &str = "stat --format=%Y /var/lib/apt/lists/partial";
pub const SOURCES: &str = "/etc/apt/sources.list.d";
pub const KEYS: &str = "/etc/apt/keyrings";
/// apt itself can wait only for the first two, and dpkg for none.
pub const LOCKS: [&str; 4] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
];

/// How apt is called for one request.
pub struct Apt {
    options: Vec<String>,
    /// Sends a refresh to an index of our own, which goes at reset.
    own_index: Vec<String>,
    no_proxy: Option<String>,
}

impl Apt {
    /// Writes the files that only our own calls of apt read.
    pub fn configure(
        cx: &Cx,
        machine: &dyn Machine,
        from_iso: bool,
        out: &mut Changes,
    ) -> Result<Self> {
        let mut options = Vec::new();
        let mut set = |option: String| options.extend(["-o".into(), option]);
        set("DPkg::Lock::Timeout=300".into());
        // With no cache file, a simulation changes nothing on the disk.
        set("Dir::Cache::pkgcache=".into());
        set("Dir::Cache::srcpkgcache=".into());
        set("APT::Keep-Downloaded-Packages=false".into());
        set(format!(
            "Dir::State::extended_states={FOLDER}/extended_states"
        ));
        if from_iso {
            // The ISO is verified by its SHA-256.
            out.write(
                &format!("{FOLDER}/iso.list"),
                format!("deb [trusted=yes] file://{ISO_MOUNT} /\n"),
            );
            set(format!("Dir::Etc::SourceList={FOLDER}/iso.list"));
            set("Dir::Etc::SourceParts=/dev/null".into());
        }
        let mut own_index = Vec::new();
        if from_iso || !cx.request.repository.update {
            out.folder(&format!("{FOLDER}/lists"), 0o755);
            own_index = vec!["-o".into(), format!("Dir::State::Lists={FOLDER}/lists")];
        }
        // A later round follows a refresh.
        if cx.round > 0 {
            options.append(&mut own_index);
        }
        let no_proxy = cx
            .request
            .proxy
            .as_ref()
            .map(|proxy| proxy.no_proxy.join(","));
        if no_proxy.is_some() {
            let secret = machine.proxy_secret()?;
            let line = |(scheme, url): (&str, Option<String>)| {
                Some(format!(
                    "Acquire::{scheme}::Proxy \"{}\";\n",
                    keyway_sdk::packages::escape_url(&url?)
                ))
            };
            let proxies = [("http", secret.http_proxy), ("https", secret.https_proxy)];
            out.write_secret(
                &proxy_file(),
                proxies.into_iter().filter_map(line).collect::<String>(),
            );
        }
        Ok(Self {
            options,
            own_index,
            no_proxy,
        })
    }

    pub fn update(&self) -> Command {
        self.online(
            Command::new(UPDATE)
                .args(&self.options)
                .args(&self.own_index),
        )
    }

    pub fn simulate(&self, packages: &[String]) -> Command {
        self.choose(SIMULATE, packages).env("LC_ALL", "C")
    }

    pub fn install(&self, packages: &[String]) -> Command {
        let command =
            self.choose(INSTALL, packages)
                .args(["--yes", "-o", "Dpkg::Options::=--force-confold"]);
        self.online(command)
    }

    fn choose(&self, verb: &'static str, packages: &[String]) -> Command {
        // Without the last option, apt reads an unknown name as a regular expression.
        let exactly = [
            "--no-install-recommends",
            "--no-remove",
            "-o",
            "APT::Cmd::Pattern-Only=true",
        ];
        Command::new(verb)
            .args(packages)
            .args(exactly)
            .args(&self.options)
    }

    fn online(&self, command: Command) -> Command {
        unattended(match &self.no_proxy {
            Some(exceptions) => command
                .arg("-c")
                .arg(proxy_file())
                .env("no_proxy", exceptions),
            None => command,
        })
    }
}

fn proxy_file() -> String {
    format!("{FOLDER}/proxy.conf")
}

/// Asks no question, and lets needrestart restart none of the user's services.
pub fn unattended(command: Command) -> Command {
    command
        .env("DEBIAN_FRONTEND", "noninteractive")
        .env("NEEDRESTART_SUSPEND", "1")
        .timeout(TIMEOUT_SECONDS)
}

/// Adds a source that only its own key may sign.
pub fn write_source(source: &PackageSource, out: &mut Changes) {
    let key = format!("{KEYS}/keyway-{}.asc", source.name);
    // A source with no suite is a flat folder of packages.
    let suites = if source.suites.is_empty() {
        "./".into()
    } else {
        source.suites.join(" ")
    };
    let mut entry = format!(
        "Types: deb\nURIs: {}\nSuites: {suites}\nSigned-By: {key}\n",
        source.url
    );
    if !suites.ends_with('/') {
        let components = if source.components.is_empty() {
            "main".into()
        } else {
            source.components.join(" ")
        };
        entry.push_str(&format!("Components: {components}\n"));
    }
    out.write(&key, format!("{}\n", source.key.trim()));
    out.write(&format!("{SOURCES}/keyway-{}.sources", source.name), entry);
}
