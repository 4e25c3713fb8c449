//! The commands and files of dnf, or of yum where there is no dnf.

use keyway_sdk::model::PackageSource;
use keyway_sdk::packages::{self, FOLDER, ISO_MOUNT, TIMEOUT_SECONDS};
use keyway_sdk::{Changes, Command, Machine, Result};

use crate::Cx;

pub const PROBE: &str = "dnf --help";
pub const QUERIES: [&str; 3] = [
    PROBE,
    "dnf --assumeno --cacheonly install",
    "yum --assumeno --cacheonly install",
];
pub const RUNS: [&str; 6] = [
    "dnf clean expire-cache",
    "dnf makecache",
    "dnf install",
    "yum clean expire-cache",
    "yum makecache",
    "yum install",
];
pub const CONFIGURATIONS: [&str; 2] = ["/etc/dnf/dnf.conf", "/etc/yum.conf"];
pub const SOURCES: &str = "/etc/yum.repos.d";
pub const KEYS: &str = "/etc/pki/rpm-gpg";

/// How the package manager is called for one request.
pub struct Dnf {
    pub program: &'static str,
    options: Vec<String>,
    /// The proxy's exceptions, if there is a proxy.
    no_proxy: Option<String>,
}

impl Dnf {
    /// Writes the files that only our own calls read.
    pub fn configure(
        cx: &Cx,
        machine: &dyn Machine,
        has_dnf: bool,
        from_iso: bool,
        out: &mut Changes,
    ) -> Result<Self> {
        let [dnf_conf, yum_conf] = CONFIGURATIONS;
        let (program, configuration) = if has_dnf {
            ("dnf", dnf_conf)
        } else {
            ("yum", yum_conf)
        };
        let mut options = Vec::new();
        if has_dnf {
            options.push("--setopt=install_weak_deps=False".into());
        }
        if from_iso {
            // The ISO is verified by its SHA-256.
            let source = format!(
                "[keyway-iso]\nname=Package ISO\nbaseurl=file://{ISO_MOUNT}\ngpgcheck=0\nmetadata_expire=0\n"
            );
            out.write(&format!("{FOLDER}/sources/iso.repo"), source);
            options.push(format!("--setopt=reposdir={FOLDER}/sources"));
        }
        let mut no_proxy = None;
        if let Some(proxy) = &cx.request.proxy {
            let secret = machine.proxy_secret()?;
            if let Some(url) = secret.https_proxy.or(secret.http_proxy) {
                // The address may hold a login, so it goes in a copy of the machine's own settings.
                let [own] = machine.read([configuration])?;
                let path = format!("{FOLDER}/proxy.conf");
                out.write_secret(&path, with_proxy(&own.unwrap_or_default(), &url));
                options.push(format!("--config={path}"));
                no_proxy = Some(proxy.no_proxy.join(","));
            }
        }
        Ok(Self {
            program,
            options,
            no_proxy,
        })
    }

    pub fn expire(&self) -> Command {
        self.command(&["clean", "expire-cache"])
    }

    /// Refreshes the index where it is absent or has expired.
    pub fn refresh(&self) -> Command {
        self.command(&["makecache", "--assumeyes"])
    }

    pub fn simulate(&self, packages: &[String]) -> Command {
        self.command(&["--assumeno", "--cacheonly", "install"])
            .args(packages)
            .env("LC_ALL", "C")
    }

    pub fn install(&self, packages: &[String]) -> Command {
        self.command(&["install", "--assumeyes"]).args(packages)
    }

    fn command(&self, words: &[&str]) -> Command {
        let command = Command::new(self.program)
            .args(words.iter().copied())
            .args(&self.options)
            .timeout(TIMEOUT_SECONDS);
        match &self.no_proxy {
            Some(exceptions) => command.env("no_proxy", exceptions),
            None => command,
        }
    }
}

fn with_proxy(configuration: &str, url: &str) -> String {
    let others = configuration
        .lines()
        .filter(|line| line.trim() != "[main]" && !line.starts_with("proxy"));
    format!(
        "[main]\nproxy={}\n{}\n",
        packages::escape_url(url),
        others.collect::<Vec<_>>().join("\n")
    )
}

/// Adds a source whose packages must be signed.
pub fn write_source(source: &PackageSource, out: &mut Changes) {
    let (name, url) = (format!("keyway-{}", source.name), &source.url);
    let key = format!("{KEYS}/RPM-GPG-KEY-{name}");
    out.write(&key, format!("{}\n", source.key.trim()));
    let entry = format!(
        "[{name}]\nname={name}\nbaseurl={url}\nenabled=1\ngpgcheck=1\ngpgkey=file://{key}\nskip_if_unavailable=0\n"
    );
    out.write(&format!("{SOURCES}/{name}.repo"), entry);
}

/// The packages, as `name.arch`, under the "Installing" headings of a transaction's table.
pub fn coming(table: &str) -> Vec<String> {
    let (mut packages, mut installing, mut name) = (Vec::new(), false, None);
    for line in table.lines() {
        if !line.starts_with(' ') {
            installing = line.starts_with("Installing");
            continue;
        }
        let mut words = line.split_whitespace();
        // A long name has a line to itself, and the other columns follow further in.
        if installing && !line.starts_with("  ") {
            name = words.next();
        }
        if let (Some(arch), Some(own)) = (words.next(), name) {
            packages.push(format!("{own}.{arch}"));
            name = None;
        }
    }
    packages
}
