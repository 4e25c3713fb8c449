//! KKMachineTemplate: tells the autoscaler what a node made from it would have.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use keyway_api::capi::MachineDeployment;
use keyway_api::{Claim, KKCluster, KKHost, KKMachineTemplate, KKMachineTemplateStatus, NodeInfo};
use kube::ResourceExt;

use super::demand::Demand;
use crate::context::Context;
use crate::host::sizes_topic;
use crate::job::{self, State, Work};
use crate::meta::{AUTOSCALED, DELETE_FOR_MOVE, annotation, is_deleting, is_paused, owner};
use crate::runtime::{FIELD_MANAGER, Group, Key, Next, Reader};

/// A host that a machine of the template could take, and the KKCluster that it would take it for.
type Suitable = (Arc<KKHost>, Arc<KKCluster>);

pub(crate) async fn reconcile(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<Next> {
    let template = cx.machine_templates.peek(key);
    let Some(template) =
        template.filter(|template| annotation(&**template, DELETE_FOR_MOVE).is_none())
    else {
        return Ok(None);
    };
    let deployments = cx
        .deployments
        .arrivals(reader, &Group::MadeFrom(&key.name).beside(key));
    let suitable = suitable(cx, reader, &template, &deployments);
    let found = measure(suitable.iter().map(|(host, _)| &**host));
    let mut shown = template.status.clone().unwrap_or_default();
    if fill(&mut shown, &found, |_| true) {
        write(cx, key, &found).await?;
    }
    let is_autoscaled = deployments
        .iter()
        .any(|deployment| annotation(&**deployment, AUTOSCALED).is_some());
    let is_known = ["cpu", "memory"]
        .iter()
        .all(|name| shown.capacity.contains_key(*name));
    Ok((is_autoscaled && !is_known)
        .then(|| look(cx, reader, &suitable))
        .flatten())
}

fn suitable(
    cx: &Context,
    reader: &Reader<'_>,
    template: &KKMachineTemplate,
    deployments: &[Arc<MachineDeployment>],
) -> Vec<Suitable> {
    let key = Key::of(template);
    let mut users: Vec<_> = deployments
        .iter()
        .map(|deployment| {
            (
                deployment.spec.cluster_name.as_str(),
                deployment.spec.template.spec.failure_domain.as_str(),
            )
        })
        .collect();
    // A Cluster also owns the template of its control plane.
    let control_plane = users.is_empty();
    users.extend(
        owner(template, "Cluster")
            .filter(|_| control_plane)
            .map(|name| (name, "")),
    );

    let mut suitable = Vec::new();
    for (name, domain) in users {
        let name = key.sibling(name);
        let Some((cluster, kk_cluster)) = cx
            .clusters
            .get(reader, &name)
            .zip(cx.infrastructure(reader, &name))
        else {
            continue;
        };
        if is_paused(template, Some(&cluster)) || is_deleting(&*cluster) {
            return Vec::new();
        }
        let spec = &template.spec.template.spec;
        let demand = Demand {
            cluster: &cluster,
            kk_cluster: &kk_cluster,
            spec,
            control_plane,
            domain,
        };
        let listing = cx.listings.of(&kk_cluster);
        reader.follow(sizes_topic(&key));
        let hosts = cx.hosts.group(reader, &Group::All.beside(&key)).into_iter();
        let hosts = hosts.filter(|host| {
            cx.looks_after(&*kk_cluster)
                && cx.looks_after(&**host)
                && matches!(demand.preference(&listing, host), Ok(Some(_)))
        });
        suitable.extend(hosts.map(|host| (host, kk_cluster.clone())));
    }
    suitable
}

/// What each of the hosts has at least, as far as is known.
fn measure<'a>(hosts: impl Iterator<Item = &'a KKHost>) -> KKMachineTemplateStatus {
    let (mut least, mut architectures) = (BTreeMap::<&str, u64>::new(), Vec::new());
    for host in hosts {
        let seen = host.status.iter().map(|status| &status.arch);
        architectures.extend(
            seen.chain([&host.spec.host.arch])
                .find(|arch| !arch.is_empty()),
        );
        for (name, size) in host.status.iter().flat_map(|status| &status.capacity) {
            if let Ok(size) = size.0.parse() {
                let least = least.entry(name).or_insert(size);
                *least = size.min(*least);
            }
        }
    }
    architectures.dedup();
    let capacity = least
        .into_iter()
        .map(|(name, size)| (name.into(), Quantity(size.to_string())));
    KKMachineTemplateStatus {
        capacity: capacity.collect(),
        node_info: match architectures[..] {
            [] => NodeInfo::default(),
            [only] => NodeInfo {
                architecture: only.clone(),
                operating_system: "linux".into(),
            },
            _ => NodeInfo {
                operating_system: "linux".into(),
                ..NodeInfo::default()
            },
        },
    }
}

/// Copies what was found into the fields that are empty or, by their path in the managed fields,
/// `ours`. Says whether that changed anything.
fn fill(
    shown: &mut KKMachineTemplateStatus,
    found: &KKMachineTemplateStatus,
    ours: impl Fn(&str) -> bool,
) -> bool {
    let before = shown.clone();
    for (name, size) in &found.capacity {
        if !shown.capacity.contains_key(name) || ours(&format!("/f:status/f:capacity/f:{name}")) {
            shown.capacity.insert(name.clone(), size.clone());
        }
    }
    let (info, new) = (&mut shown.node_info, &found.node_info);
    for (name, shown, found) in [
        ("architecture", &mut info.architecture, &new.architecture),
        (
            "operatingSystem",
            &mut info.operating_system,
            &new.operating_system,
        ),
    ] {
        let is_open = shown.is_empty() || ours(&format!("/f:status/f:nodeInfo/f:{name}"));
        if is_open && *new != NodeInfo::default() {
            shown.clone_from(found);
        }
    }
    *shown != before
}

async fn write(cx: &Context, key: &Key, found: &KKMachineTemplateStatus) -> kube::Result<()> {
    // The cache does not keep the record of who wrote which field.
    let template = Arc::new(
        cx.machine_templates
            .api(&key.namespace)
            .get(&key.name)
            .await?,
    );
    let ours = |path: &str| {
        let writers = template.managed_fields().iter().filter(|entry| {
            entry
                .fields_v1
                .as_ref()
                .is_some_and(|fields| fields.0.pointer(path).is_some())
        });
        writers
            .map(|entry| entry.manager.as_deref())
            .eq([Some(FIELD_MANAGER)])
    };
    let change = |template: &mut KKMachineTemplate| {
        fill(template.status.get_or_insert_default(), found, ours);
    };
    cx.machine_templates
        .update(&template, change)
        .await
        .map(drop)
}

/// Has one free host looked at, since scaling from zero cannot wait for a first machine.
fn look(cx: &Arc<Context>, reader: &Reader<'_>, suitable: &[Suitable]) -> Next {
    let mut retries = Vec::new();
    for (host, kk_cluster) in suitable {
        let Some(host) = cx.hosts.get(reader, &Key::of(&**host)) else {
            continue;
        };
        if host.spec.claim.is_some() || host.spec.maintenance || is_paused(&*host, None) {
            continue;
        }
        let work = Work::Look {
            kk_cluster: kk_cluster.clone(),
        };
        match job::drive(cx, reader, &host, &Claim::default(), work)?.state() {
            State::Failed(_, retry) => retries.push(retry),
            _ => return None,
        }
    }
    retries.into_iter().min()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn measured(statuses: &[Value]) -> KKMachineTemplateStatus {
        let host = |status| json!({"metadata": {}, "spec": {"address": "a"}, "status": status});
        let hosts: Vec<KKHost> = from_value(statuses.iter().map(host).collect()).unwrap();
        measure(hosts.iter())
    }

    #[test]
    fn the_least_of_each_resource_is_reported_and_no_architecture_of_a_mixed_pool() {
        let found = measured(&[
            json!({"arch": "amd64", "capacity": {"cpu": "16", "memory": "900"}}),
            json!({}),
            json!({"arch": "arm64", "capacity": {"cpu": "8", "memory": "1000"}}),
        ]);
        let wanted = json!({"capacity": {"cpu": "8", "memory": "900"}, "nodeInfo": {"operatingSystem": "linux"}});
        assert_eq!(json!(found), wanted);
    }

    #[test]
    fn what_was_reported_stays_while_no_host_is_known() {
        let mut shown = measured(&[json!({"arch": "arm64", "capacity": {"cpu": "8"}})]);
        assert!(!fill(&mut shown, &measured(&[json!({})]), |_| true));
    }
}
