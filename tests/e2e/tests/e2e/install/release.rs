//! What `cargo xtask dist` makes, used as an operator would use it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use keyway_e2e::{checkout, given_path, program};
use keyway_lab::{Clusterctl, Host, Lab, Run};
use serde_json::Value;

const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));

/// The folder of a release.
pub struct Release(PathBuf);

impl Release {
    /// The one that `KEYWAY_DIST` names, or else one of the program that is under test.
    pub fn get(lab: &Lab) -> Result<Self> {
        let given = given_path("KEYWAY_DIST");
        let folder = given.clone().unwrap_or(lab.dir().join("dist"));
        if given.is_none() {
            Command::new(program("xtask")?)
                .args(["dist", "--binary"])
                .arg(program("keyway")?)
                .arg("--out")
                .arg(&folder)
                .run()?;
        }
        Command::new("sha256sum")
            .args(["--check", "--strict", "SHA256SUMS"])
            .current_dir(folder.join("assets"))
            .run()?;
        Ok(Self(folder))
    }

    fn asset(&self, ending: &str) -> PathBuf {
        self.0.join(format!("assets/keyway-{VERSION}-{ending}"))
    }

    /// Unpacks the program, outside the checkout.
    pub fn unpack_program(&self, lab: &Lab) -> Result<PathBuf> {
        let folder = lab.dir().join("unpacked");
        fs::create_dir(&folder)?;
        Command::new("tar")
            .arg("-xf")
            .arg(self.asset("linux-amd64.tar.gz"))
            .current_dir(&folder)
            .run()?;
        Ok(folder.join("keyway"))
    }

    /// Has a host's `ctr` read the image and push it, and gives its name in the lab's registry.
    /// The kubelet does not see ctr's own namespace, so it has to pull.
    pub fn push_image(&self, lab: &Lab, host: &Host) -> Result<String> {
        let name = format!("{}/mirrored/keyway", lab.registry()?.address());
        host.write("/root/image.tar", fs::read(self.asset("image.tar"))?)?;
        host.sh(&format!(
            "ctr images import --local --no-unpack --all-platforms /root/image.tar
             ctr images push --local --plain-http {name}:{VERSION} \"$(ctr images list --quiet)\""
        ))?;
        Ok(name)
    }

    /// Its entries for clusterctl's configuration.
    pub fn providers(&self) -> Result<Vec<Value>> {
        let text = fs::read_to_string(self.0.join("clusterctl.yaml"))?;
        let mut configuration: Value = serde_saphyr::from_str(&text)?;
        Ok(serde_json::from_value(configuration["providers"].take())?)
    }

    /// The CRDs are full of `$` and `\`, and pass through another YAML library and clusterctl's
    /// substitution of variables.
    pub fn assert_crds_unharmed(&self, clusterctl: &Clusterctl<'_>) -> Result<()> {
        let mut shipped: Vec<Value> = Vec::new();
        for provider in [
            "--infrastructure=keyway",
            "--bootstrap=keyway-k3s",
            "--control-plane=keyway-k3s",
        ] {
            let mut generate = clusterctl.command();
            let yaml = generate.args(["generate", "provider", provider]).run()?;
            shipped.extend(serde_saphyr::from_multiple::<Value>(&yaml)?);
        }
        for entry in fs::read_dir(checkout("crds"))? {
            let path = entry?.path();
            let crd: Value = serde_saphyr::from_str(&fs::read_to_string(&path)?)?;
            let is_shipped = shipped
                .iter()
                .any(|one| texts(&one["spec"]) == texts(&crd["spec"]));
            ensure!(is_shipped, "{} does not arrive as it is", path.display());
        }
        Ok(())
    }
}

/// All strings within a value. Numbers are left out, as clusterctl writes `1.0` as `1`.
fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}
