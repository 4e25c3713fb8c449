//! `sysctl.wasm`: the example of that name, built against `keyway:plugin@0.1.0`.

use anyhow::Result;
use keyway_e2e::Cli;
use serde_json::json;

use super::{HOST, fixture};
use crate::support::{Before, light_lab};

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn the_component_changes_a_host_and_its_change_is_undone() -> Result<()> {
    let lab = light_lab()?;
    let hosts = lab.hosts(&[HOST])?;
    let before = Before::take(&hosts)?;
    let time_to_live = || hosts[0].sh("sysctl -n net.ipv4.ip_default_ttl");
    let original = time_to_live()?;
    let mut cli = Cli::new(&lab, &hosts)?;
    let step =
        json!({"plugin": "sysctl", "settings": {"values": {"net.ipv4.ip_default_ttl": "77"}}});
    cli.set_template(&json!({"steps": [step]}));

    let component = fixture("sysctl.wasm").display().to_string();
    cli.run("apply", &["--plugin", &component])?;
    assert_eq!(time_to_live()?, "77");
    assert_eq!(
        hosts[0].sh("cat /etc/sysctl.d/99-zz-step.conf")?,
        "net.ipv4.ip_default_ttl = 77"
    );

    cli.run("reset", &[])?;
    assert_eq!(time_to_live()?, original);
    before.assert_all_restored()
}
