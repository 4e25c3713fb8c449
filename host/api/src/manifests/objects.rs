//! Sorts documents by kind, and admits those that are ours to read.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Resource;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::admission::Admission;
use super::yaml::Located;
use super::{MAX_PROBLEMS, Problem, nearest};
use crate::meta::is_object_name;
use crate::{KKCluster, KKHost, KKMachineTemplate, capi};

const OUR_KINDS: [&str; 6] = [
    "KKCluster",
    "KKClusterTemplate",
    "KKHost",
    "KKInstance",
    "KKMachine",
    "KKMachineTemplate",
];

/// An object, with the file and line where it starts.
pub(super) struct Placed<K> {
    pub place: String,
    pub object: K,
}

/// All that the files hold, in any namespace.
#[derive(Default)]
pub(super) struct Objects {
    pub kk_clusters: Vec<Placed<KKCluster>>,
    pub clusters: Vec<Placed<capi::Cluster>>,
    pub hosts: Vec<Placed<KKHost>>,
    pub templates: Vec<Placed<KKMachineTemplate>>,
    pub secrets: Vec<Placed<Secret>>,
    pub config_maps: Vec<Placed<ConfigMap>>,
    pub problems: Vec<Problem>,
    admissions: BTreeMap<String, Admission>,
}

impl Objects {
    /// Takes in one document of `file`.
    pub fn add(&mut self, file: &str, mut document: Located) {
        if self.problems.len() >= MAX_PROBLEMS {
            return;
        }
        let line = document.lines.line;
        let text = |field: &str| {
            document.value[field]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        let (kind, api_version) = (text("kind"), text("apiVersion"));
        match kind.as_str() {
            "" => self.problems.push(Problem::at(
                file,
                line,
                "the document has no `kind`",
                "give Kubernetes manifests, each with `apiVersion` and `kind` at its top level",
            )),
            "KKCluster" => self.admit(file, document, Admission::custom::<KKCluster>, |all| {
                &mut all.kk_clusters
            }),
            "KKHost" => self.admit(file, document, Admission::custom::<KKHost>, |all| {
                &mut all.hosts
            }),
            "KKMachineTemplate" => {
                self.admit(
                    file,
                    document,
                    Admission::custom::<KKMachineTemplate>,
                    |all| &mut all.templates,
                );
            }
            "Secret" | "ConfigMap" if api_version.contains('/') => {}
            "Secret" => self.admit(file, document, Admission::built_in::<Secret>, |all| {
                &mut all.secrets
            }),
            "ConfigMap" => self.admit(file, document, Admission::built_in::<ConfigMap>, |all| {
                &mut all.config_maps
            }),
            "Cluster" if api_version.split('/').next() == Some(capi::GROUP) => {
                drop_nulls(&mut document.value);
                self.decode(file, document, |all| &mut all.clusters);
            }
            kind if kind.ends_with("List") && document.value["items"].is_array() => {
                self.add_items(file, document)
            }
            kind if is_misspelt(kind) => {
                let right = nearest(kind, OUR_KINDS).unwrap_or("KKCluster");
                let cause = format!("there is no kind {kind:?}");
                let line = document.lines.of(&["kind".to_owned()]);
                self.problems.push(Problem::at(
                    file,
                    line,
                    cause,
                    format!("write `{right}`, if that is what you mean"),
                ));
            }
            _ => {}
        }
    }

    fn add_items(&mut self, file: &str, mut list: Located) {
        let mut lines = list.lines.parts.remove("items").unwrap_or_default().parts;
        let Value::Array(items) = list.value["items"].take() else {
            return;
        };
        for (index, value) in items.into_iter().enumerate() {
            let lines = lines.remove(&index.to_string()).unwrap_or_default();
            self.add(file, Located { value, lines });
        }
    }

    fn admit<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &mut self,
        file: &str,
        mut document: Located,
        admission: fn() -> Result<Admission, String>,
        list: fn(&mut Self) -> &mut Vec<Placed<K>>,
    ) {
        let (kind, api_version) = (K::kind(&()), K::api_version(&()));
        if document.value["apiVersion"] != *api_version {
            let line = document.lines.of(&["apiVersion".to_owned()]);
            let cause = format!("the {kind} has the wrong `apiVersion`");
            return self.problems.push(Problem::at(
                file,
                line,
                cause,
                format!("write `{api_version}`"),
            ));
        }
        let admission = match self.admissions.entry(kind.to_string()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => match admission() {
                Ok(admission) => entry.insert(admission),
                Err(error) => {
                    let cause = format!("Keyway's own schema of a {kind} is invalid: {error}");
                    return self
                        .problems
                        .push(Problem::new(file, cause, "report this as a bug"));
                }
            },
        };
        // As on creation: the status in a file is not the author's to set.
        if let Some(fields) = document.value.as_object_mut() {
            fields.remove("status");
        }
        let mut findings = admission.admit(&mut document.value);
        if findings.is_empty() {
            return self.decode(file, document, list);
        }
        findings.sort_by_key(|finding| document.lines.of(&finding.path));
        self.problems.extend(findings.into_iter().map(|finding| {
            let cause = format!("in the {kind}, {}", finding.cause);
            Problem::at(
                file,
                document.lines.of(&finding.path),
                cause,
                finding.remedy,
            )
        }));
    }

    fn decode<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &mut self,
        file: &str,
        document: Located,
        list: fn(&mut Self) -> &mut Vec<Placed<K>>,
    ) {
        let place = format!("{file}:{}", document.lines.line);
        let kind = K::kind(&());
        let name_line = document.lines.of(&["metadata", "name"].map(String::from));
        if !document.value["metadata"]["name"]
            .as_str()
            .is_some_and(is_object_name)
        {
            let cause = format!("the {kind} has no valid `metadata.name`");
            let remedy = "name it with lower-case letters, digits, `-` and `.`, at most 253";
            return self
                .problems
                .push(Problem::at(file, name_line, cause, remedy));
        }
        // serde's message would quote the value.
        let Ok(object) = serde_json::from_value::<K>(document.value) else {
            let cause = format!("a field of the {kind} has a value of the wrong form");
            return self.problems.push(Problem::new(
                &place,
                cause,
                "check its numbers, times and lists",
            ));
        };
        list(self).push(Placed { place, object });
    }
}

fn is_misspelt(kind: &str) -> bool {
    let is_ours = kind
        .get(..2)
        .is_some_and(|start| start.eq_ignore_ascii_case("kk"));
    is_ours && kind.len() < 64 && !OUR_KINDS.contains(&kind)
}

fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, value| !value.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}
