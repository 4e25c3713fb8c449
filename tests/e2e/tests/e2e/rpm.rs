//! The `rpm` plugin on real dnf and rpm: Debian's builds, on a host that calls itself Rocky Linux.

use anyhow::Result;
use keyway_lab::{Host, PackageFormat};
use serde_json::json;

use crate::support::light_lab;
use crate::support::packages::{self, Machine, System};

const ROCKY: System = System {
    format: PackageFormat::Rpm,
    tools: &["dnf", "rpm"],
    prepare,
    list: "rpm --query --all | sort",
    records: &["/var/lib/rpm", "/var/lib/dnf", "/var/cache/dnf"],
    iso: "rocky-9",
    always_refreshes: true,
    unsigned: "is not signed",
    wrongly_signed: "not correct for this package",
};

fn prepare(host: &Host, mirror: &str) -> Result<()> {
    let release = "ID=rocky\nID_LIKE=\"rhel centos fedora\"\nVERSION_ID=9\n";
    host.write("/etc/os-release", release)?;
    // Debian's rpm would keep its database in the home folder.
    host.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n")?;
    let source =
        format!("[own]\nname=own\nbaseurl={mirror}/own\ngpgcheck=1\ngpgkey=file:///etc/own.asc\n");
    host.write("/etc/yum.repos.d/own.repo", source)?;
    host.sh(&format!(
        "dnf install --assumeyes {mirror}/noarch/lab-system-1-1.noarch.rpm"
    ))
    .map(drop)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn packages_come_only_with_the_right_signature() -> Result<()> {
    packages::packages_come_only_with_the_right_signature(&ROCKY)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn update_brings_the_newest_version() -> Result<()> {
    packages::update_brings_the_newest_version(&ROCKY)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn the_package_iso_is_checked_and_is_the_only_source() -> Result<()> {
    packages::the_package_iso_is_checked_and_is_the_only_source(&ROCKY)
}

/// Debian has no yum 3, so dnf answers to that name.
#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn yum_is_called_where_there_is_no_dnf() -> Result<()> {
    let lab = light_lab()?;
    let mut machine = Machine::new(&lab, &ROCKY, "mv /usr/bin/dnf /usr/bin/yum")?;
    machine.apply(&json!({"packages": ["lab-tool"], "update": true}))?;
    assert_eq!(machine.installed()?, "lab-library:1 lab-tool:2");
    machine.reset()
}
