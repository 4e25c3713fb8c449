//! registries.yaml, from which k3s configures its containerd.

use std::collections::BTreeMap;

use keyway_sdk::runtime::{self, RegistryAddress};
use keyway_sdk::{Changes, Machine, Result, Value, json, merge};

use crate::Cx;

const FILE: &str = "/etc/rancher/k3s/registries.yaml";
const CERTIFICATES: &str = "/etc/rancher/k3s/registry";

pub fn write(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    let registry = &cx.request.registry;
    let mut endpoints = mirrors(cx)?;
    // The schemes to try for a registry itself, where `https` alone will not do.
    let mut schemes: BTreeMap<&str, &[&str]> = BTreeMap::new();
    let mut configs = json!({});
    let mut configure = |host: &str, settings: Value| merge(&mut configs, json!({host: settings}));

    for name in &registry.insecure_registries {
        let address = RegistryAddress::parse(name)?;
        if address.scheme == Some("http") {
            schemes.insert(address.host, &["http"]);
        } else {
            schemes.insert(address.host, &["https", "http"]);
            configure(address.host, json!({"tls": {"insecure_skip_verify": true}}));
        }
    }
    if let Some(login) = runtime::login(registry, machine)? {
        let password = login.password.unwrap_or_default();
        let auth = json!({"username": login.username, "password": password});
        configure(login.host, json!({"auth": auth}));
    }
    if let Some(RegistryAddress { scheme, host, .. }) = RegistryAddress::private(registry)? {
        if registry.plain_http || scheme == Some("http") {
            schemes.insert(host, &["http"]);
        } else {
            let files = runtime::write_certificates(registry, machine, out, CERTIFICATES)?;
            if let Some(ca) = files.ca {
                configure(host, json!({"tls": {"ca_file": ca}}));
            }
            if let Some([certificate, key]) = files.client {
                let pair = json!({"cert_file": certificate, "key_file": key});
                configure(host, json!({"tls": pair}));
            }
            if registry.insecure_skip_verify {
                configure(host, json!({"tls": {"insecure_skip_verify": true}}));
            }
        }
    }
    for (host, schemes) in schemes {
        let own = schemes.iter().map(|scheme| format!("{scheme}://{host}"));
        endpoints.entry(host).or_default().extend(own);
    }

    let mut mirrors = json!({});
    for (host, urls) in endpoints {
        merge(&mut mirrors, json!({host: {"endpoint": urls}}));
    }
    // With nothing to say, the file is left to the bootstrap data.
    if mirrors != json!({}) || configs != json!({}) {
        let document = json!({"mirrors": mirrors, "configs": configs});
        out.write_secret(FILE, format!("{document:#}\n"));
    }
    out.remove_stale(cx, FILE);
    out.remove_stale(cx, CERTIFICATES);
    Ok(())
}

fn mirrors(cx: &Cx) -> Result<BTreeMap<&str, Vec<String>>> {
    let registry = &cx.request.registry;
    let named = registry.mirrors.iter().map(|(name, urls)| (&**name, urls));
    let mut endpoints: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (name, urls) in named.chain([("docker.io", &registry.registry_mirrors)]) {
        let host = match name {
            "*" => name,
            _ => RegistryAddress::parse(name)?.host,
        };
        for url in urls {
            let mirror = RegistryAddress::parse(url)?;
            // k3s takes any path as the root of the API, where containerd would add to it.
            let is_root = matches!(mirror.path.split('/').next(), Some("" | "v2"));
            let api = if is_root || mirror.path.ends_with("/v2") {
                ""
            } else {
                "/v2"
            };
            endpoints.entry(host).or_default().push(mirror.url() + api);
        }
    }
    Ok(endpoints)
}
