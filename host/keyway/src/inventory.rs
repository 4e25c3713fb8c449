//! The manifests that `-f` names, and the hosts and template in them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::anyhow;
use keyway_api::capi::ClusterSpec;
use keyway_api::manifests::{Manifests, nearest};
use keyway_api::{Auth, InlineHost, KKHost, KKHostSpec, KKMachineSpec};
use keyway_engine::Fault;
use keyway_jobs::{Pool, in_cluster_pool, kubernetes_version};

/// Which manifests to read.
#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Manifests: one KKCluster, and any KKHosts, KKMachineTemplates, Secrets, ConfigMaps and
    /// Cluster. Repeat it for more files; `-` is standard input
    #[arg(short, long = "file", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The version to install [default: the Cluster's `topology.version`]
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<String>,
    /// The KKMachineTemplate to use, if there are several
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
}

/// One cluster's objects, with the choices made among them.
pub struct Inventory {
    pub manifests: Manifests,
    /// By name. An entry that is listed twice has a fault in place of its spec.
    pub hosts: BTreeMap<String, Result<KKHostSpec, Fault>>,
    kubernetes_version: Option<String>,
    template: Option<String>,
}

impl Options {
    /// Reads the files.
    pub fn read(&self) -> anyhow::Result<Inventory> {
        let manifests = Manifests::read(&self.files).map_err(|problems| {
            let lines = problems
                .iter()
                .map(|problem| format!("{problem}. To fix: {}", problem.remedy()));
            anyhow!(lines.collect::<Vec<_>>().join("\n"))
        })?;
        Ok(Inventory {
            hosts: hosts(&manifests)?,
            manifests,
            kubernetes_version: self.kubernetes_version.clone(),
            template: self.template.clone(),
        })
    }
}

impl Inventory {
    /// The hosts that are named or, if none is, all that are not in maintenance.
    pub fn select(&self, names: &[String]) -> Result<BTreeSet<String>, Fault> {
        if !names.is_empty() {
            let known = |name: &String| {
                find("host", &name.to_ascii_lowercase(), &self.hosts).map(|(name, _)| name.clone())
            };
            return names.iter().map(known).collect();
        }
        let in_service = self
            .hosts
            .iter()
            .filter(|(_, spec)| !spec.as_ref().is_ok_and(|spec| spec.maintenance));
        let names: BTreeSet<String> = in_service.map(|(name, _)| name.clone()).collect();
        if names.is_empty() {
            let remedy = "list machines under `nodes.instances`, or add KKHosts that `nodes.selector` matches and that are not in maintenance";
            return Err(Fault::new("NoHosts", "the manifests have no host", remedy));
        }
        Ok(names)
    }

    /// The host of this name, in either case.
    pub fn host(&self, name: &str) -> Result<&KKHostSpec, Fault> {
        find("host", &name.to_ascii_lowercase(), &self.hosts)?
            .1
            .as_ref()
            .map_err(Fault::clone)
    }

    /// The KKCluster's `nodes.auth`, which fills in each host's.
    pub fn shared_auth(&self) -> &Auth {
        &self.manifests.kk_cluster.spec.nodes.auth
    }

    /// The Cluster's spec, or the defaults if there is no Cluster.
    pub fn cluster(&self) -> ClusterSpec {
        let cluster = self.manifests.cluster.as_ref();
        cluster
            .map(|cluster| cluster.spec.clone())
            .unwrap_or_default()
    }

    /// What to install: the template's spec, or the defaults if there is no template.
    pub fn machine(&self) -> Result<KKMachineSpec, Fault> {
        let templates = &self.manifests.templates;
        let template = match &self.template {
            Some(name) => Some(find("KKMachineTemplate", name, templates)?.1),
            None if templates.len() > 1 => {
                let cause = format!(
                    "there are several KKMachineTemplates: {}",
                    listed(templates)
                );
                return Err(Fault::new(
                    "SeveralTemplates",
                    cause,
                    "choose one with `--template`",
                ));
            }
            None => templates.values().next(),
        };
        Ok(template
            .map(|template| template.spec.template.spec.clone())
            .unwrap_or_default())
    }

    /// All that may be installed: every template's spec, unless one is chosen.
    pub fn machines(&self) -> Result<Vec<KKMachineSpec>, Fault> {
        let templates = &self.manifests.templates;
        if self.template.is_some() || templates.is_empty() {
            return Ok(vec![self.machine()?]);
        }
        Ok(templates
            .values()
            .map(|template| template.spec.template.spec.clone())
            .collect())
    }

    /// The Kubernetes version to install, with its `v`.
    pub fn kubernetes_version(&self) -> Result<String, Fault> {
        let of_cluster = self
            .manifests
            .cluster
            .as_ref()
            .map(|cluster| &cluster.spec.topology.version);
        let version = self
            .kubernetes_version
            .as_ref()
            .or(of_cluster)
            .map_or("", String::as_str);
        kubernetes_version(version).map_err(|fault| Fault {
            remedy: format!("with `--kubernetes-version`, {}", fault.remedy),
            ..fault
        })
    }
}

fn hosts(manifests: &Manifests) -> Result<BTreeMap<String, Result<KKHostSpec, Fault>>, Fault> {
    let nodes = &manifests.kk_cluster.spec.nodes;
    let mut entries = nodes.instances.clone();
    for (name, host) in manifests
        .hosts
        .iter()
        .filter(|(_, host)| !is_copy_of_inline(host))
    {
        let labels = host.metadata.labels.clone().unwrap_or_default();
        if nodes.selector.is_none() || in_cluster_pool(nodes, &labels)? {
            entries.push(InlineHost {
                name: name.clone(),
                labels,
                host: host.spec.host.clone(),
            });
        }
    }
    let pool = Pool::new(entries, &nodes.auth);
    let usable = pool.hosts.into_iter().map(|entry| {
        let recorded = manifests
            .hosts
            .get(&entry.name)
            .map(|host| host.spec.clone());
        (
            entry.name,
            Ok(KKHostSpec {
                host: entry.host,
                ..recorded.unwrap_or_default()
            }),
        )
    });
    Ok(usable
        .chain(
            pool.duplicates
                .into_iter()
                .map(|(name, fault)| (name, Err(fault))),
        )
        .collect())
}

/// A backup of a management cluster has the KKHosts that the controller made from inline hosts.
fn is_copy_of_inline(host: &KKHost) -> bool {
    host.metadata
        .owner_references
        .iter()
        .flatten()
        .any(|owner| owner.kind == "KKCluster")
}

fn find<'a, T>(
    what: &str,
    name: &str,
    all: &'a BTreeMap<String, T>,
) -> Result<(&'a String, &'a T), Fault> {
    all.get_key_value(name).ok_or_else(|| {
        let remedy = match nearest(name, all.keys().map(String::as_str)) {
            Some(near) => format!("write `{near}`, if that is what you mean"),
            None if all.is_empty() => "add it to them".to_owned(),
            None => format!("name one of {}", listed(all)),
        };
        Fault::new(
            "NotInManifests",
            format!("the manifests have no {what} {name:?}"),
            remedy,
        )
    })
}

fn listed<T>(all: &BTreeMap<String, T>) -> String {
    const SHOWN: usize = 12;
    let more = (all.len() > SHOWN).then_some("…");
    all.keys()
        .map(String::as_str)
        .take(SHOWN)
        .chain(more)
        .collect::<Vec<_>>()
        .join(", ")
}
