//! What an earlier Keyway has left with its users keeps working.
//!
//! Each fixture comes from a run of version 0.1.0 in a lab, on a host named `node` and with the
//! light files. None is ever made again: if a test here fails, mend the product, and for a new
//! format add a fixture beside the old one.

mod component;
mod ledger;
mod objects;
mod state;

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::Result;
use keyway_e2e::checkout;
use keyway_lab::sha256;

const HOST: &str = "node";
const FIXTURES: [(&str, &str); 4] = [
    (
        "machine.tar.xz",
        "2a8df09eca602d2fde393137cfb608d830e657cdc3dff4a517a2074ba3a85fe1",
    ),
    (
        "objects.json",
        "567f6371bf16622fc78dc6f6e127cc8714e52b4222a54a44522b719889892876",
    ),
    (
        "state.tar.xz",
        "34bd1b9b091ebf5d77e6b52e496b050174ea86c12fdb1617d491812d309bd0a6",
    ),
    (
        "sysctl.wasm",
        "66122aa51d39752bc333e063745a7ec06f75cc3f4135352f5d9174987ce1d836",
    ),
];

fn fixture(name: &str) -> PathBuf {
    checkout("tests/e2e/tests/e2e/frozen/fixtures").join(name)
}

#[test]
fn no_fixture_has_been_made_again() -> Result<()> {
    for (name, hash) in FIXTURES {
        let found = sha256(File::open(fixture(name))?)?;
        assert_eq!(found, hash, "{name} must never change: put it back");
    }
    let count = fs::read_dir(fixture(""))?.count();
    assert_eq!(count, FIXTURES.len(), "record the hash of a new fixture");
    Ok(())
}
