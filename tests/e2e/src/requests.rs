//! What an API server has been asked, by its own count.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use keyway_lab::Kubectl;

const READS: [&str; 3] = ["GET", "LIST", "WATCH"];
/// The resources outside Cluster API's groups that the controller has rights to, its Lease aside.
const CORE: [&str; 3] = ["secrets", "configmaps", "events"];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Request {
    /// Such as `kkhosts` or `kkhosts/status`.
    resource: String,
    verb: String,
    code: String,
}

/// Anybody's requests for the kinds that the controller works with.
pub struct Requests(BTreeMap<Request, u64>);

impl Requests {
    /// All since the API server started.
    pub fn count(cluster: &Kubectl) -> Result<Self> {
        let mut counts = BTreeMap::new();
        for line in cluster.kubectl(&["get", "--raw=/metrics"])?.lines() {
            let Some(sample) = line.strip_prefix("apiserver_request_total{") else {
                continue;
            };
            let (labels, count) = sample.split_once("} ").context("a metric has no value")?;
            let label = |name: &str| {
                let mut pairs = labels.split(',').filter_map(|pair| pair.split_once('='));
                let found = pairs.find(|(key, _)| *key == name);
                found.map_or("", |(_, value)| value.trim_matches('"'))
            };
            if label("group").ends_with("cluster.x-k8s.io") || CORE.contains(&label("resource")) {
                let path = format!("{}/{}", label("resource"), label("subresource"));
                let request = Request {
                    resource: path.trim_end_matches('/').into(),
                    verb: label("verb").into(),
                    code: label("code").into(),
                };
                *counts.entry(request).or_default() += count.parse::<u64>()?;
            }
        }
        Ok(Self(counts))
    }

    /// Those that came after an `earlier` count.
    #[must_use]
    pub fn since(mut self, earlier: &Self) -> Self {
        self.0.retain(|request, count| {
            *count -= earlier.0.get(request).unwrap_or(&0);
            *count > 0
        });
        self
    }

    /// The attempts to write to resources whose names start with `prefix`, refused ones too.
    pub fn writes(&self, prefix: &str) -> u64 {
        self.sum(|request| request.is_write() && request.resource.starts_with(prefix))
    }

    /// The writes to just this resource that succeeded.
    pub fn changes(&self, resource: &str) -> u64 {
        self.sum(|request| {
            request.is_write() && request.resource == resource && request.code.starts_with('2')
        })
    }

    /// The reads of just this resource.
    pub fn reads(&self, resource: &str) -> u64 {
        self.sum(|request| !request.is_write() && request.resource == resource)
    }

    fn sum(&self, counts: impl Fn(&Request) -> bool) -> u64 {
        let wanted = self.0.iter().filter(|(request, _)| counts(request));
        wanted.map(|(_, count)| count).sum()
    }
}

impl Request {
    fn is_write(&self) -> bool {
        !READS.contains(&self.verb.as_str())
    }
}

impl fmt::Display for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(request, count)| {
            let (verb, resource, code) = (&request.verb, &request.resource, &request.code);
            writeln!(f, "{count:6} {verb} {resource}: {code}")
        })
    }
}
