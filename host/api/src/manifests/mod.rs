//! Reads manifests from files, with the defaults and validation that an API server would give.

mod admission;
mod objects;
mod problem;
mod yaml;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Resource, ResourceExt};

use self::objects::{Objects, Placed};
pub use self::problem::{Problem, nearest};
use crate::{KKCluster, KKHost, KKMachineTemplate, capi};

/// The most that all files together may hold.
pub const MAX_BYTES: usize = 16 << 20;
const MAX_PROBLEMS: usize = 20;

/// One KKCluster, and the objects of its namespace by name. It holds secrets, so it has no `Debug`.
#[derive(Clone, PartialEq)]
pub struct Manifests {
    pub kk_cluster: KKCluster,
    /// The Cluster that the KKCluster belongs to.
    pub cluster: Option<capi::Cluster>,
    pub hosts: BTreeMap<String, KKHost>,
    pub templates: BTreeMap<String, KKMachineTemplate>,
    /// Each Secret's `data` and `stringData` together.
    pub secrets: BTreeMap<String, BTreeMap<String, Vec<u8>>>,
    pub config_maps: BTreeMap<String, ConfigMap>,
}

impl Manifests {
    /// Reads files, where `-` is standard input.
    pub fn read(paths: &[PathBuf]) -> Result<Self, Vec<Problem>> {
        let mut room = MAX_BYTES;
        let mut files = Vec::new();
        for path in paths {
            let name = if path == "-" {
                "standard input".to_owned()
            } else {
                path.display().to_string()
            };
            let bytes = read_at_most(path, room + 1).map_err(|error| {
                vec![Problem::new(
                    &name,
                    format!("cannot read it: {error}"),
                    "give `-f` a readable file",
                )]
            })?;
            room = room.checked_sub(bytes.len()).ok_or_else(|| {
                let cause = format!("the manifests are larger than {} MiB", MAX_BYTES >> 20);
                vec![Problem::new(
                    &name,
                    cause,
                    "give only the files of one cluster",
                )]
            })?;
            files.push((name, bytes));
        }
        Self::parse(&files)
    }

    /// Reads the content of files, each given with its name.
    pub fn parse(files: &[(String, Vec<u8>)]) -> Result<Self, Vec<Problem>> {
        let mut objects = Objects::default();
        for (name, bytes) in files {
            match yaml::documents(name, bytes) {
                Ok(documents) => documents
                    .into_iter()
                    .for_each(|document| objects.add(name, document)),
                Err(problem) => objects.problems.push(problem),
            }
        }
        if !objects.problems.is_empty() {
            objects.problems.truncate(MAX_PROBLEMS);
            return Err(objects.problems);
        }
        let names: Vec<&str> = files.iter().map(|(name, _)| name.as_str()).collect();
        Self::gather(objects, &names.join(", ")).map_err(|problem| vec![problem])
    }

    /// The Cluster's name or, without one, the KKCluster's.
    pub fn cluster_name(&self) -> String {
        self.cluster
            .as_ref()
            .map_or_else(|| self.kk_cluster.name_any(), ResourceExt::name_any)
    }

    fn gather(objects: Objects, files: &str) -> Result<Self, Problem> {
        let mut kk_clusters = objects.kk_clusters.into_iter();
        let Some(Placed {
            place,
            object: kk_cluster,
        }) = kk_clusters.next()
        else {
            return Err(Problem::new(
                files,
                "there is no KKCluster",
                "add one, or give its file with another `-f`",
            ));
        };
        if let Some(second) = kk_clusters.next() {
            let cause = format!("there is a KKCluster at {place} already");
            return Err(Problem::new(
                &second.place,
                cause,
                "give one cluster at a time",
            ));
        }
        let namespace = kk_cluster.namespace();
        let namespace = namespace.as_deref();
        let name = kk_cluster.name_any();
        let cluster = by_name(objects.clusters, namespace)?
            .into_values()
            .find(|cluster| {
                let infrastructure = &cluster.spec.infrastructure_ref.name;
                infrastructure.is_empty() || *infrastructure == name
            });
        let secrets = by_name(objects.secrets, namespace)?.into_iter();
        Ok(Self {
            cluster,
            hosts: by_name(objects.hosts, namespace)?,
            templates: by_name(objects.templates, namespace)?,
            secrets: secrets
                .map(|(name, secret)| (name, content(secret)))
                .collect(),
            config_maps: by_name(objects.config_maps, namespace)?,
            kk_cluster,
        })
    }
}

fn read_at_most(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    source.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The objects that may be in `namespace`: one that names none is wherever it is applied.
fn by_name<K: Resource<DynamicType = ()>>(
    objects: Vec<Placed<K>>,
    namespace: Option<&str>,
) -> Result<BTreeMap<String, K>, Problem> {
    let mut found: BTreeMap<String, Placed<K>> = BTreeMap::new();
    for placed in objects {
        let own = placed.object.meta().namespace.as_deref();
        if own
            .zip(namespace)
            .is_some_and(|(own, wanted)| own != wanted)
        {
            continue;
        }
        let name = placed.object.name_any();
        if let Some(first) = found.get(&name) {
            let cause = format!("{} {name} is at {} already", K::kind(&()), first.place);
            return Err(Problem::new(
                &placed.place,
                cause,
                "remove or rename one of them",
            ));
        }
        found.insert(name, placed);
    }
    Ok(found
        .into_iter()
        .map(|(name, placed)| (name, placed.object))
        .collect())
}

fn content(secret: Secret) -> BTreeMap<String, Vec<u8>> {
    let data = secret
        .data
        .into_iter()
        .flatten()
        .map(|(key, bytes)| (key, bytes.0));
    let text = secret
        .string_data
        .into_iter()
        .flatten()
        .map(|(key, text)| (key, text.into_bytes()));
    data.chain(text).collect()
}
