//! The `deb` plugin on real apt and dpkg.

use anyhow::Result;
use keyway_lab::{Host, PackageFormat};

use crate::support::packages::{self, System};

const DEBIAN: System = System {
    format: PackageFormat::Deb,
    tools: &[],
    prepare,
    list: "dpkg-query --show",
    records: &["/var/lib/dpkg", "/var/lib/apt/lists", "/var/cache/apt"],
    iso: "debian12-debs",
    always_refreshes: false,
    unsigned: "is not signed",
    wrongly_signed: "is not signed",
};

fn prepare(host: &Host, mirror: &str) -> Result<()> {
    let source = format!("deb [signed-by=/etc/own.asc] {mirror}/own ./\n");
    host.write("/etc/apt/sources.list", source)?;
    host.sh("apt-get update --error-on=any").map(drop)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn packages_come_only_with_the_right_signature() -> Result<()> {
    packages::packages_come_only_with_the_right_signature(&DEBIAN)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn update_brings_the_newest_version() -> Result<()> {
    packages::update_brings_the_newest_version(&DEBIAN)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn the_package_iso_is_checked_and_is_the_only_source() -> Result<()> {
    packages::the_package_iso_is_checked_and_is_the_only_source(&DEBIAN)
}
