//! What clusterctl reads of each provider.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Files, VERSION, paths_in, read};
use crate::root;

const PROVIDER_LABEL: &str = "cluster.x-k8s.io/provider";

/// One provider of the release.
pub struct Provider {
    /// What follows `--infrastructure`, `--bootstrap` or `--control-plane`.
    pub name: &'static str,
    pub clusterctl_type: &'static str,
    /// The same type, as files and labels spell it.
    role: &'static str,
    /// The value of `keyway controller --provider`.
    flag: &'static str,
    /// The API group of its CRDs.
    group: &'static str,
    /// Its RBAC and its Deployment, below `deploy`.
    manifests: [&'static str; 2],
    has_templates: bool,
}

pub const PROVIDERS: [Provider; 3] = [
    Provider {
        name: "keyway",
        clusterctl_type: "InfrastructureProvider",
        role: "infrastructure",
        flag: "infrastructure",
        group: "infrastructure.cluster.x-k8s.io",
        manifests: ["rbac.yaml", "components/infrastructure.yaml"],
        has_templates: true,
    },
    Provider {
        name: "keyway-k3s",
        clusterctl_type: "BootstrapProvider",
        role: "bootstrap",
        flag: "k3s-bootstrap",
        group: "bootstrap.cluster.x-k8s.io",
        manifests: ["k3s/rbac-bootstrap.yaml", "components/k3s.yaml"],
        has_templates: false,
    },
    Provider {
        name: "keyway-k3s",
        clusterctl_type: "ControlPlaneProvider",
        role: "control-plane",
        flag: "k3s-control-plane",
        group: "controlplane.cluster.x-k8s.io",
        manifests: ["k3s/rbac-control-plane.yaml", "components/k3s.yaml"],
        has_templates: false,
    },
];

impl Provider {
    /// Its folder in a local repository, and the label on all its objects.
    pub fn label(&self) -> String {
        format!("{}-{}", self.role, self.name)
    }

    pub fn components_file(&self) -> String {
        format!("{}-components.yaml", self.role)
    }

    /// The files of its repository.
    pub fn files(&self, image: &str) -> Result<Files> {
        let mut sources = vec![root().join("metadata.yaml")];
        if self.has_templates {
            sources.extend(yaml_files("deploy/templates")?);
        }
        let components = serde_saphyr::to_string_multiple(&self.components(image)?)?;
        let mut files = Files::from([(self.components_file(), components.into())]);
        for path in sources {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            files.insert(name.into(), read(&path)?);
        }
        Ok(files)
    }

    fn components(&self, image: &str) -> Result<Vec<Value>> {
        // The tag is no part of the variable, so that a value from an install suits each upgrade.
        let image = format!("${{KEYWAY_IMAGE_NAME:={image}}}:{VERSION}");
        let name = format!("keyway-{}", self.flag);
        let blanks = [
            ("@IMAGE@", &*image),
            ("@NAME@", &name),
            ("@PROVIDER@", self.flag),
        ];

        let mut objects = Vec::new();
        for path in yaml_files("crds")? {
            let crds = documents(&path, &[])?.into_iter();
            objects.extend(crds.filter(|crd| crd["spec"]["group"] == self.group));
        }
        for file in self.manifests {
            objects.extend(documents(&root().join("deploy").join(file), &blanks)?);
        }
        objects.sort_by_key(|object| object["kind"] != "Namespace");
        objects.iter_mut().for_each(|object| self.mark(object));
        Ok(objects)
    }

    fn mark(&self, object: &mut Value) {
        if object["kind"] == "Deployment" {
            object["spec"]["template"]["metadata"]["labels"][PROVIDER_LABEL] = self.label().into();
        }
        let is_namespace = object["kind"] == "Namespace";
        let labels = &mut object["metadata"]["labels"];
        labels[PROVIDER_LABEL] = self.label().into();
        // Without it, `clusterctl move` would not see the kinds of an install by kubectl.
        labels["clusterctl.cluster.x-k8s.io"] = "".into();
        if is_namespace {
            labels["pod-security.kubernetes.io/enforce"] = "restricted".into();
        }
    }
}

fn yaml_files(folder: &str) -> Result<Vec<PathBuf>> {
    let mut paths = paths_in(&root().join(folder))?;
    paths.retain(|path| path.extension().is_some_and(|end| end == "yaml"));
    Ok(paths)
}

/// A file's objects, with its blanks filled in.
fn documents(path: &Path, blanks: &[(&str, &str)]) -> Result<Vec<Value>> {
    let text = String::from_utf8(read(path)?)?;
    let text = blanks
        .iter()
        .fold(text, |text, (blank, value)| text.replace(blank, value));
    serde_saphyr::from_multiple(&text).with_context(|| format!("cannot parse {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_metadata_names_this_versions_series() {
        let metadata = &documents(&root().join("metadata.yaml"), &[]).unwrap()[0];
        let mut series = metadata["releaseSeries"].as_array().unwrap().iter();
        assert!(
            series.any(|one| VERSION.starts_with(&format!("v{}.{}.", one["major"], one["minor"])))
        );
    }

    #[test]
    fn each_crd_is_shipped_once_and_each_provider_keeps_to_its_one_namespace() {
        let mut shipped = 0;
        for provider in &PROVIDERS {
            let objects = provider.components("localhost/keyway").unwrap();
            let count = |kind| objects.iter().filter(|one| one["kind"] == kind).count();
            assert_eq!([count("Namespace"), count("Deployment")], [1, 1]);
            shipped += count("CustomResourceDefinition");
            for object in &objects {
                let namespace = &object["metadata"]["namespace"];
                assert!(namespace.is_null() || *namespace == objects[0]["metadata"]["name"]);
            }
        }
        assert_eq!(shipped, yaml_files("crds").unwrap().len());
    }
}
