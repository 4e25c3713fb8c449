//! k3s's settings: config.yaml, its drop-ins, then flags. Where k3s may only warn of a key that
//! it does not know, this refuses it.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

const FILE: &str = "/etc/rancher/k3s/config.yaml";
/// The flags that `k3s agent` shares with `k3s server`.
const AGENT: &str = "airgap-extra-registry alsologtostderr bind-address \
    container-runtime-endpoint data-dir debug default-runtime disable-default-registry-endpoint \
    docker enable-pprof flannel-cni-conf flannel-conf flannel-iface \
    image-credential-provider-bin-dir image-credential-provider-config image-service-endpoint \
    kube-proxy-arg kubelet-arg lb-server-port log node-external-dns node-external-ip \
    node-internal-dns node-ip node-label node-name node-taint nonroot-devices pause-image \
    prefer-bundled-bin private-registry protect-kernel-defaults resolv-conf rootless selinux \
    server snapshotter token token-file v vmodule vpn-auth vpn-auth-file with-node-id";
/// The other flags of `k3s server`.
const SERVER: &str = "advertise-address advertise-port agent-token agent-token-file \
    apiserver-bind-address apiserver-port cluster-cidr cluster-dns cluster-domain cluster-init \
    cluster-reset cluster-reset-restore-path datastore-cafile datastore-certfile \
    datastore-endpoint datastore-keyfile default-local-storage-path disable disable-agent \
    disable-apiserver disable-cloud-controller disable-controller-manager disable-etcd \
    disable-helm-controller disable-kube-proxy disable-network-policy disable-scheduler \
    egress-selector-mode embedded-registry etcd-arg etcd-disable-snapshots etcd-expose-metrics \
    etcd-s3 etcd-s3-access-key etcd-s3-bucket etcd-s3-bucket-lookup-type etcd-s3-config-secret \
    etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-folder etcd-s3-insecure etcd-s3-proxy \
    etcd-s3-region etcd-s3-retention etcd-s3-secret-key etcd-s3-session-token \
    etcd-s3-skip-ssl-verify etcd-s3-timeout etcd-snapshot-compress etcd-snapshot-dir \
    etcd-snapshot-name etcd-snapshot-reconcile-interval etcd-snapshot-retention \
    etcd-snapshot-schedule-cron flannel-backend flannel-external-ip flannel-ipv6-masq \
    helm-job-image https-listen-port kine-tls kube-apiserver-arg \
    kube-cloud-controller-manager-arg kube-controller-manager-arg kube-scheduler-arg \
    secrets-encryption secrets-encryption-provider service-cidr service-node-port-range \
    servicelb-namespace supervisor-metrics supervisor-port system-default-registry tls-san \
    tls-san-security write-kubeconfig write-kubeconfig-group write-kubeconfig-mode";

pub struct Config {
    pub is_server: bool,
    values: BTreeMap<String, Vec<String>>,
}

impl Config {
    pub fn read(is_server: bool, flags: &[&str]) -> Result<Self> {
        let mut config = Self {
            is_server,
            values: BTreeMap::new(),
        };
        let drop_ins = fs::read_dir(format!("{FILE}.d")).into_iter().flatten();
        let mut files: Vec<PathBuf> = drop_ins.flatten().map(|entry| entry.path()).collect();
        files.retain(|file| file.extension().is_some_and(|e| e == "yaml" || e == "yml"));
        files.sort();
        for file in [FILE.into()].into_iter().chain(files) {
            if file.exists() {
                (config.merge(&fs::read_to_string(&file)?))
                    .with_context(|| format!("in {}", file.display()))?;
            }
        }
        for flag in flags {
            let flag = flag.strip_prefix("--").context("write --flag=value")?;
            let (key, value) = flag.split_once('=').unwrap_or((flag, "true"));
            config.entry(key)?.push(value.into());
        }
        let host_name = fs::read_to_string("/proc/sys/kernel/hostname")?;
        config
            .entry("node-name")?
            .insert(0, host_name.trim().into());
        Ok(config)
    }

    /// A key replaces what earlier files said, unless it ends in a plus sign.
    fn merge(&mut self, yaml: &str) -> Result<()> {
        for (key, value) in serde_saphyr::from_str::<BTreeMap<String, Value>>(yaml)? {
            let entry = self.entry(key.trim_suffix('+'))?;
            if !key.ends_with('+') {
                entry.clear();
            }
            for item in value.as_array().cloned().unwrap_or_else(|| vec![value]) {
                entry.push(match item {
                    Value::String(text) => text,
                    Value::Bool(_) | Value::Number(_) => item.to_string(),
                    _ => bail!("{key} has a value that is no flag's"),
                });
            }
        }
        Ok(())
    }

    fn entry(&mut self, key: &str) -> Result<&mut Vec<String>> {
        let has = |flags: &str| flags.split(' ').any(|flag| flag == key);
        ensure!(
            has(AGENT) || (self.is_server && has(SERVER)),
            "flag provided but not defined: {key}"
        );
        Ok(self.values.entry(key.into()).or_default())
    }

    pub fn all(&self, key: &str) -> &[String] {
        self.values.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).last().map(String::as_str)
    }

    pub fn required(&self, key: &str) -> Result<&str> {
        self.get(key).with_context(|| format!("{key} is not set"))
    }

    /// The value of `key`, or what the file that `key-file` names holds.
    pub fn secret(&self, key: &str) -> Result<Option<String>> {
        Ok(match self.get(&format!("{key}-file")) {
            Some(file) => Some(fs::read_to_string(file)?.trim().into()),
            None => self.get(key).map(Into::into),
        })
    }

    /// The flags that a key such as `kubelet-arg` passes on.
    pub fn flags(&self, key: &str) -> impl Iterator<Item = String> {
        let flags = self.all(key).iter();
        flags.map(|flag| format!("--{}", flag.trim_start_matches('-')))
    }

    /// A path in the data folder.
    pub fn data(&self, path: &str) -> String {
        let folder = self.get("data-dir").unwrap_or("/var/lib/rancher/k3s");
        format!("{folder}/{path}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(is_server: bool, files: &[&str]) -> Result<Config> {
        let values = BTreeMap::new();
        let mut config = Config { is_server, values };
        files.iter().try_for_each(|file| config.merge(file))?;
        Ok(config)
    }

    #[test]
    fn a_later_file_replaces_a_key_or_adds_to_it() -> Result<()> {
        let first = "kubelet-arg: [a=1]\nnode-ip: 192.0.2.1";
        let config = merged(false, &[first, "kubelet-arg+: b=2\nnode-ip: 192.0.2.2"])?;
        assert_eq!(config.all("kubelet-arg"), ["a=1", "b=2"]);
        assert_eq!(config.all("node-ip"), ["192.0.2.2"]);
        Ok(())
    }

    #[test]
    fn a_misspelt_key_and_a_servers_key_on_an_agent_are_refused() {
        assert!(merged(true, &["kube-scheduler-arg: [v=2]"]).is_ok());
        assert!(merged(true, &["kube-scheduler-args: [v=2]"]).is_err());
        assert!(merged(false, &["kube-scheduler-arg: [v=2]"]).is_err());
    }
}
