//! A K3sConfig's spec as the keys of k3s's configuration files.

use keyway_api::capi::Cluster;
use serde_json::{Map, Value, json};

use crate::api::{AgentConfiguration, Datastore, K3sConfigSpec, ServerConfiguration};
use crate::capi::{MACHINE_LABEL, MAX_LABEL_BYTES};
use crate::condition::Why;
use crate::pki;
use crate::secrets::Tokens;

/// Keeps pods off an agent until Cluster API has given its Node the Machine's labels.
const UNINITIALISED: &str = "node.cluster.x-k8s.io/uninitialized:NoSchedule";
/// Keys, with their short forms, that would take a server out of the providers' hands.
const RESERVED: [&str; 16] = [
    "agent-token",
    "agent-token-file",
    "cluster-init",
    "cluster-reset",
    "cluster-reset-restore-path",
    "d",
    "data-dir",
    "datastore-endpoint",
    "disable-agent",
    "disable-apiserver",
    "disable-etcd",
    "s",
    "server",
    "t",
    "token",
    "token-file",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    FirstServer,
    Server,
    Agent,
}

/// One machine of one cluster.
pub(super) struct Node<'a> {
    pub spec: &'a K3sConfigSpec,
    pub cluster: &'a Cluster,
    pub endpoint: &'a str,
    pub machine: &'a str,
    pub role: Role,
}

#[derive(Default)]
struct Keys(Map<String, Value>);

impl Keys {
    /// Leaves out what is not set, so that k3s's default holds.
    fn set(&mut self, key: &str, value: Value) {
        if ![json!(null), json!(""), json!(0), json!(false), json!([])].contains(&value) {
            self.add(key, value);
        }
    }

    fn add(&mut self, key: &str, value: Value) {
        match (self.0.get_mut(key), value) {
            (Some(Value::Array(old)), Value::Array(new)) => old.extend(new),
            (Some(Value::Array(old)), new) => old.push(new),
            (_, new) => drop(self.0.insert(key.into(), new)),
        }
    }
}

/// Refuses an `extraConfig` that k3s would misread or that the providers could not follow.
pub(super) fn check_extra_config(spec: &K3sConfigSpec) -> Result<(), Why> {
    let is_plain = |value: &Value| value.is_string() || value.is_number() || value.is_boolean();
    let is_name = |key: &str| {
        key.starts_with(|first: char| first.is_ascii_lowercase())
            && key
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    for (key, value) in &spec.extra_config {
        let fault = if !is_name(key) {
            "is no key of k3s: use a flag's name without its leading dashes"
        } else if RESERVED.contains(&key.as_str()) {
            "is the provider's to decide: use the field for it, if there is one"
        } else if !value
            .as_array()
            .map_or(is_plain(value), |all| all.iter().all(is_plain))
        {
            "must be a string, a number, a boolean or a list of those"
        } else {
            continue;
        };
        return Err(Why::new(
            "InvalidConfig",
            format!("extraConfig: {key:?} {fault}"),
        ));
    }
    Ok(())
}

impl Node<'_> {
    pub fn agent(&self) -> &AgentConfiguration {
        match self.role {
            Role::Agent => &self.spec.agent_configuration,
            _ => &self.spec.server_configuration.agent,
        }
    }

    /// Whether it asks another server to let it in. With an external datastore, servers meet there.
    fn joins(&self) -> bool {
        self.role == Role::Agent
            || (self.role == Role::Server && self.spec.datastore() != Datastore::External)
    }

    /// All keys but the secret ones.
    pub fn settings(&self) -> Map<String, Value> {
        let mut keys = Keys::default();
        let join = &self.spec.cluster;
        if self.joins() {
            keys.set("server", json!(self.endpoint));
            keys.set("server", json!(join.server));
        }
        keys.set("token-file", json!(join.token_file));
        agent_keys(&mut keys, self.agent());
        if self.role == Role::Agent {
            keys.set("node-taint", json!([UNINITIALISED]));
        } else {
            self.cluster_keys(&mut keys);
            server_keys(&mut keys, &self.spec.server_configuration);
        }
        for (key, value) in &self.spec.extra_config {
            keys.add(key, value.clone());
        }
        keys.0
    }

    fn cluster_keys(&self, keys: &mut Keys) {
        let network = &self.cluster.spec.cluster_network;
        let host = self
            .cluster
            .spec
            .control_plane_endpoint
            .host
            .trim_matches(['[', ']']);
        let starts_etcd =
            self.role == Role::FirstServer && self.spec.datastore() == Datastore::Etcd;
        keys.set("cluster-init", json!(starts_etcd));
        // It would give each Node a provider ID that no Machine has.
        keys.set("disable-cloud-controller", json!(true));
        keys.set("tls-san", json!([host]));
        keys.set("https-listen-port", json!(network.api_server_port));
        keys.set("cluster-cidr", json!(network.pods.cidr_blocks.join(",")));
        keys.set(
            "service-cidr",
            json!(network.services.cidr_blocks.join(",")),
        );
        keys.set("cluster-domain", json!(network.service_domain));
        if self.machine.len() <= MAX_LABEL_BYTES {
            keys.set(
                "node-label",
                json!([format!("{MACHINE_LABEL}={}", self.machine)]),
            );
        }
    }

    /// The secret keys. `authority` signs the servers' certificates.
    pub fn secret_settings(
        &self,
        tokens: &Tokens,
        authority: &[u8],
        datastore: &str,
    ) -> Map<String, Value> {
        let mut keys = Keys::default();
        let join = &self.spec.cluster;
        let (user, password) = match &tokens.agent {
            _ if !join.token.is_empty() => (None, join.token.expose()),
            Some(token) if self.role == Role::Agent => (Some("node"), token.as_str()),
            _ if self.role == Role::Agent => (Some("node"), tokens.server.as_str()),
            _ => (Some("server"), tokens.server.as_str()),
        };
        // Without the pin, whoever answers at the endpoint is believed, and told the password.
        let token = match user.zip(pki::pin(authority)) {
            Some((user, pin)) if self.joins() && !password.starts_with("K10") => {
                format!("K10{pin}::{user}:{password}")
            }
            _ => password.to_owned(),
        };
        if join.token_file.is_empty() {
            keys.set("token", json!(token));
        }
        if self.role != Role::Agent {
            keys.set("agent-token", json!(tokens.agent));
            keys.set("datastore-endpoint", json!(datastore));
        }
        keys.0
    }
}

fn server_keys(keys: &mut Keys, server: &ServerConfiguration) {
    let items = |text: &str| -> Value {
        text.split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .collect()
    };
    let (database, listener, network) = (&server.database, &server.listener, &server.networking);
    let (components, processes) = (&server.kubernetes_components, &server.kubernetes_processes);
    keys.set("datastore-cafile", json!(database.ca_file));
    keys.set("datastore-certfile", json!(database.cert_file));
    keys.set("datastore-keyfile", json!(database.key_file));
    keys.set("bind-address", json!(listener.bind_address));
    keys.set("https-listen-port", json!(listener.https_listen_port));
    keys.set("advertise-address", json!(listener.advertise_address));
    keys.set("advertise-port", json!(listener.advertise_port));
    keys.set("tls-san", items(&listener.tls_san));
    keys.set("cluster-cidr", json!(network.cluster_cidr));
    keys.set("service-cidr", json!(network.service_cidr));
    keys.set(
        "service-node-port-range",
        json!(network.service_node_port_range),
    );
    keys.set("cluster-dns", json!(network.cluster_dns));
    keys.set("cluster-domain", json!(network.cluster_domain));
    keys.set("flannel-backend", json!(network.flannel_backend));
    keys.set("disable", items(&components.disable));
    keys.set("disable-kube-proxy", json!(components.disable_kube_proxy));
    keys.set(
        "disable-network-policy",
        json!(components.disable_network_policy),
    );
    keys.set(
        "disable-helm-controller",
        json!(components.disable_helm_controller),
    );
    keys.set("kube-apiserver-arg", json!(processes.kube_api_server_args));
    keys.set(
        "kube-controller-manager-arg",
        json!(processes.kube_controller_manager_args),
    );
    keys.set("kube-scheduler-arg", json!(processes.kube_scheduler_args));
}

fn agent_keys(keys: &mut Keys, agent: &AgentConfiguration) {
    let (node, runtime, network) = (&agent.node, &agent.runtime, &agent.networking);
    let processes = &agent.kubernetes_agent_processes;
    keys.set("node-name", json!(node.node_name));
    keys.set("node-label", json!(node.node_labels));
    keys.set("node-taint", json!(node.node_taints));
    keys.set("selinux", json!(node.se_linux));
    keys.set("lb-server-port", json!(node.lb_server_port));
    keys.set("data-dir", json!(node.data_dir));
    keys.set(
        "container-runtime-endpoint",
        json!(runtime.container_runtime_endpoint),
    );
    keys.set("pause-image", json!(runtime.pause_image));
    keys.set("private-registry", json!(runtime.private_registry));
    keys.set("node-ip", json!(network.node_ip));
    keys.set("node-external-ip", json!(network.node_external_ip));
    keys.set("resolv-conf", json!(network.resolv_conf));
    keys.set("kubelet-arg", json!(processes.kubelet_args));
    keys.set("kube-proxy-arg", json!(processes.kube_proxy_args));
}
