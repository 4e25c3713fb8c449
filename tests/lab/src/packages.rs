//! Small signed packages and their repositories, for apt and for dnf.

use std::path::PathBuf;

use anyhow::Result;

use crate::cache::Recipe;
use crate::parts;

const TOOLS: [&str; 6] = [
    "apt-utils",
    "createrepo-c",
    "genisoimage",
    "gpg",
    "gpg-agent",
    "rpm",
];

/// A kind of package.
#[derive(Clone, Copy, Debug)]
pub enum PackageFormat {
    /// Debian's. A repository is flat, and its index is signed.
    Deb,
    /// Red Hat's. Each package is signed.
    Rpm,
}

impl PackageFormat {
    /// `deb` or `rpm`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Deb => "deb",
            Self::Rpm => "rpm",
        }
    }

    /// A folder of repositories. Each package writes its version to `/usr/share/NAME`.
    ///
    /// | Path | Holds | Signed by |
    /// |---|---|---|
    /// | `own` | `lab-tool` 1, and `lab-library`, which it needs | `own.asc` |
    /// | `later` | the same, and `lab-tool` 2 | `own.asc` |
    /// | `extra` | `lab-extra` | `extra.asc` |
    /// | `unsigned` | `lab-extra` | |
    /// | `packages.iso`, `packages.ext2` | `lab-tool` 0 and `lab-library`, as disc images | |
    ///
    /// For rpm, `noarch/lab-system-1-1.noarch.rpm` declares what a host has from Debian.
    pub fn repositories(self) -> Result<PathBuf> {
        let built = Recipe::new("packages", include_str!("../recipes/packages.sh"))
            .args([parts::root()?, parts::layer(&TOOLS)?])
            .get()?;
        Ok(built.join(self.name()))
    }
}
