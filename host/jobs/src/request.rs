//! What the plugins are told. It holds no secret.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use keyway_api as api;
use keyway_engine::Fault;
use keyway_model as model;

use crate::pool::stated_ip;
use crate::target::bare;
use crate::{Inputs, given, provider_id};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) async fn request(
    inputs: Inputs<'_>,
    registry_ca: Option<String>,
    has_proxy: bool,
) -> Result<model::Request, Fault> {
    let Inputs {
        kk_cluster,
        machine,
        ..
    } = inputs;
    let kubernetes_version = kubernetes_version(inputs.kubernetes_version)?;
    let (host, cluster) = (host(inputs).await?, cluster(inputs));
    Ok(model::Request {
        proxy: has_proxy.then(|| model::Proxy {
            no_proxy: no_proxy(inputs, &host, &cluster),
        }),
        host,
        cluster,
        kubernetes_version,
        container_manager: container_manager(&machine.container_manager),
        repository: repository(&machine.repository),
        registry: registry(&kk_cluster.registry, registry_ca),
        firewall: match kk_cluster.firewall {
            api::Firewall::Check => model::Firewall::Check,
            api::Firewall::Open => model::Firewall::Open,
            api::Firewall::Ignore => model::Firewall::Ignore,
        },
        versions: versions(inputs),
    })
}

/// A Kubernetes version with its `v`, whether or not it was written with one.
pub fn kubernetes_version(text: &str) -> Result<String, Fault> {
    let version = without_v(text);
    let (numbers, suffix) = version.split_once(['-', '+']).unwrap_or((version, "0"));
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_suffix = !suffix.is_empty()
        && suffix
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c));
    if numbers.split('.').count() == 3 && numbers.split('.').all(is_number) && is_suffix {
        return Ok(format!("v{version}"));
    }
    let cause = match version {
        "" => "no Kubernetes version is given".to_owned(),
        _ => format!("{text:?} is not a Kubernetes version"),
    };
    Err(Fault::new(
        "InvalidVersion",
        cause,
        "give one with three numbers, such as v1.34.3",
    ))
}

/// The IP address that a host's node uses within the cluster.
pub async fn internal_address(host: &api::Host) -> Result<IpAddr, Fault> {
    if let Some(ip) = stated_ip(host) {
        return Ok(ip);
    }
    let lookup = tokio::net::lookup_host((bare(&host.address), 0));
    let found = match tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await {
        // The least, so that the order of the answers does not matter, and IPv4 comes first.
        Ok(Ok(addresses)) => addresses
            .map(|address| address.ip())
            .min()
            .ok_or("it has no address".to_owned()),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("the name server does not answer".to_owned()),
    };
    found.map_err(|cause| {
        let cause = format!("cannot resolve {}: {cause}", host.address);
        Fault::new(
            "AddressNotResolved",
            cause,
            "correct `address`, or set `internalAddress`",
        )
    })
}

fn without_v(version: &str) -> &str {
    let version = version.trim();
    version.trim_prefix(['v', 'V'])
}

async fn host(inputs: Inputs<'_>) -> Result<model::Host, Fault> {
    let (name, host) = (inputs.host_name.to_ascii_lowercase(), &inputs.host.host);
    Ok(model::Host {
        internal_address: internal_address(host).await?.to_string(),
        arch: given(&host.arch),
        control_plane: inputs.control_plane,
        provider_id: provider_id(inputs.cluster_name, &name),
        failure_domain: given(&host.failure_domain),
        name,
    })
}

fn cluster(inputs: Inputs<'_>) -> model::Cluster {
    let network = &inputs.cluster.cluster_network;
    // Cluster API keeps the first endpoint that it learns, so its own is the one in use.
    let endpoint = Some(inputs.cluster.control_plane_endpoint.clone())
        .filter(|endpoint| !endpoint.host.is_empty() && endpoint.port != 0)
        .or_else(|| inputs.kk_cluster.endpoint(network.api_server_port))
        .unwrap_or_default();
    model::Cluster {
        name: inputs.cluster_name.to_owned(),
        endpoint_host: endpoint.host,
        endpoint_port: endpoint.port,
        pod_cidrs: network.pods.cidr_blocks.clone(),
        service_cidrs: network.services.cidr_blocks.clone(),
        service_domain: given(&network.service_domain),
    }
}

fn no_proxy(inputs: Inputs<'_>, host: &model::Host, cluster: &model::Cluster) -> Vec<String> {
    let domain = format!(
        ".{}",
        cluster.service_domain.as_deref().unwrap_or("cluster.local")
    );
    let stated = inputs
        .kk_cluster
        .proxy
        .no_proxy
        .iter()
        .flat_map(|entry| entry.split(','));
    let own = [
        "localhost",
        "127.0.0.1",
        "::1",
        ".svc",
        &domain,
        &host.name,
        &host.internal_address,
        &cluster.endpoint_host,
    ];
    let ranges = cluster
        .pod_cidrs
        .iter()
        .chain(&cluster.service_cidrs)
        .map(String::as_str);
    let peers = inputs.peers.iter().map(|address| bare(address));
    let all: BTreeSet<&str> = stated
        .chain(own)
        .chain(ranges)
        .chain(peers)
        .map(str::trim)
        .collect();
    all.into_iter().filter_map(given).collect()
}

fn container_manager(manager: &api::ContainerManager) -> model::ContainerManager {
    model::ContainerManager {
        version: given(without_v(&manager.version)),
        cri_socket: given(&manager.cri_socket),
        crictl_version: given(without_v(&manager.crictl_version))
            .map(|version| format!("v{version}")),
        cri_dockerd_version: given(without_v(&manager.cri_dockerd_version)),
    }
}

fn repository(repository: &api::Repository) -> model::Repository {
    let sources = repository
        .sources
        .iter()
        .cloned()
        .map(|source| model::PackageSource {
            name: source.name,
            url: source.url,
            key: source.key,
            suites: source.suites,
            components: source.components,
        });
    model::Repository {
        iso: given(&repository.iso),
        update: repository.update,
        packages: Some(repository.packages.clone()).filter(|packages| !packages.is_empty()),
        sources: sources.collect(),
    }
}

pub(crate) fn registry(registry: &api::Registry, ca: Option<String>) -> model::Registry {
    model::Registry {
        private_registry: given(&registry.private_registry),
        namespace_override: given(&registry.namespace_override),
        insecure_registries: registry.insecure_registries.clone(),
        registry_mirrors: registry.registry_mirrors.clone(),
        mirrors: registry.mirrors.clone(),
        plain_http: registry.auth.plain_http,
        insecure_skip_verify: registry.auth.insecure_skip_verify,
        ca,
    }
}

/// The cluster's own defaults, and over them the first override for each artifact.
fn versions(inputs: Inputs<'_>) -> BTreeMap<String, String> {
    let arch = &inputs.host.host.arch;
    let overrides = inputs
        .kk_cluster
        .component
        .overrides
        .iter()
        .filter(|entry| {
            let is_for_host = arch.is_empty() || entry.arch.is_empty() || entry.arch == *arch;
            is_for_host && !entry.id.is_empty() && !entry.version.is_empty()
        });
    let mut versions = inputs.default_versions.clone();
    versions.extend(
        overrides
            .rev()
            .map(|entry| (entry.id.clone(), entry.version.clone())),
    );
    versions
}
