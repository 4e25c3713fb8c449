//! What the lab needs from the machine that it runs on.

use std::env;
use std::fs::File;
use std::path::Path;

use anyhow::Result;

use crate::cache::cache_dir;
use crate::namespace;
use crate::run::Run;

/// Programs that the lab cannot install.
const REQUIRED: [(&str, &str); 5] = [
    ("apt-get", "use Debian or Ubuntu"),
    ("go", "install Go 1.27"),
    ("micromamba", "install it from conda-forge"),
    ("nsenter", "install util-linux"),
    ("unshare", "install util-linux"),
];

/// Files that the lab needs, and the Debian package of each.
const INSTALLABLE: [(&str, &str); 12] = [
    ("/bin/ip", "iproute2"),
    ("/bin/kill", "procps"),
    ("/usr/bin/curl", "curl"),
    ("/usr/bin/dpkg-scanpackages", "dpkg-dev"),
    ("/usr/bin/gcc", "gcc"),
    ("/usr/bin/gpg", "gpg"),
    ("/usr/bin/gpg-agent", "gpg-agent"),
    ("/usr/bin/mmdebstrap", "mmdebstrap"),
    ("/usr/bin/ssh-keygen", "openssh-client"),
    ("/usr/bin/time", "time"),
    ("/usr/include/unistd.h", "libc6-dev"),
    (
        "/usr/share/keyrings/debian-archive-keyring.gpg",
        "debian-archive-keyring",
    ),
];

/// Tells in one line what this machine lacks for a lab. It changes nothing: what the lab can
/// install, it installs when it needs it.
pub fn prerequisites() -> Result<(), String> {
    let mut missing = Vec::new();
    if env::consts::ARCH != "x86_64" {
        missing.push("an x86-64 machine".to_owned());
    }
    if !rustix::process::geteuid().is_root() {
        missing.push("root (run it with sudo)".to_owned());
    } else if on_path("unshare")
        && namespace::outside("unshare")
            .args(["--net", "--mount", "true"])
            .run()
            .is_err()
    {
        missing.push("the right to make namespaces (use a privileged container)".to_owned());
    }
    for (program, remedy) in REQUIRED {
        if !on_path(program) {
            missing.push(format!("{program} ({remedy})"));
        }
    }
    if missing.is_empty() {
        Ok(())
    } else {
        Err(format!("the lab needs {}", missing.join(", ")))
    }
}

fn on_path(program: &str) -> bool {
    env::var_os("PATH")
        .is_some_and(|path| env::split_paths(&path).any(|dir| dir.join(program).is_file()))
}

/// Installs those of the lab's tools that are absent.
pub(crate) fn install_tools() -> Result<()> {
    let absent: Vec<_> = INSTALLABLE
        .iter()
        .filter(|(file, _)| !Path::new(file).exists())
        .map(|(_, package)| *package)
        .collect();
    if absent.is_empty() {
        return Ok(());
    }
    std::fs::create_dir_all(cache_dir()?)?;
    let lock = File::create(cache_dir()?.join("tools.lock"))?;
    lock.lock()?;
    eprintln!("lab: installing {}", absent.join(", "));
    // An unreachable third-party source fails the update, but need not fail the installation.
    namespace::outside("apt-get").arg("update").output()?;
    namespace::outside("apt-get")
        .args([
            "install",
            "--yes",
            "--no-install-recommends",
            "-o",
            "DPkg::Lock::Timeout=300",
        ])
        .args(absent)
        .env("DEBIAN_FRONTEND", "noninteractive")
        .run()?;
    Ok(())
}
