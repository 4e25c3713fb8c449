//! `state.tar.xz`: the command line's state folder, with the key of the lab's first host and one
//! download. The compiled plugins and the other downloads were left out.

use std::fs;
use std::process::Command;

use anyhow::Result;
use keyway_e2e::Cli;
use keyway_lab::{Run, sha256};
use serde_json::json;

use super::{HOST, fixture};
use crate::support::light_lab;

/// What the mirror served at `PATH` then, and does not now.
const DOWNLOAD: &[u8] = b"#!/bin/sh\n# frozen\n";
const PATH: &str = "/frozen/runc";

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn the_state_folders_key_is_enforced_and_its_download_is_not_fetched_again() -> Result<()> {
    let lab = light_lab()?;
    let hosts = lab.hosts(&[HOST])?;
    let (host, mirror) = (&hosts[0], lab.mirror()?);
    let state = lab.dir().join("state");
    fs::create_dir(&state)?;
    Command::new("tar")
        .args(["--extract", "--file"])
        .arg(fixture("state.tar.xz"))
        .current_dir(state)
        .run()?;
    let mut cli = Cli::new(&lab, &hosts)?;
    let overrides = &mut cli.cluster["spec"]["component"]["overrides"];
    let mut overrides = overrides.as_array_mut().unwrap().iter_mut();
    *overrides.find(|entry| entry["id"] == "runc").unwrap() = json!({
        "id": "runc",
        "version": "v1.1.5",
        "url": format!("{}{PATH}", mirror.url()),
        "checksum": {"value": sha256(DOWNLOAD)?},
    });

    // Each lab's hosts have keys of their own.
    let refusal = cli.attempt("apply", &[])?;
    refusal.failed(HOST, "connect", &["not the key seen first"])?;
    assert_eq!(host.logins()?, 0);

    cli.set_host(0, &json!({"hostKey": host.host_key()?}));
    cli.run("apply", &[])?;
    assert_eq!(host.read("/usr/local/sbin/runc")?, DOWNLOAD);
    assert!(mirror.requests().iter().all(|asked| asked.path != PATH));
    Ok(())
}
