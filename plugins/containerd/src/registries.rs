//! A hosts.toml for each registry.

use std::collections::BTreeMap;

use keyway_sdk::runtime::{self, RegistryAddress};
use keyway_sdk::{Changes, Machine, Result, Value, json};

use crate::schema::put;
use crate::{Cx, toml_text};

pub const FOLDER: &str = "/etc/containerd/certs.d";
const ANY_REGISTRY: &str = "_default";

/// The host that serves a registry's name.
pub fn server(registry: &str) -> &str {
    if registry == "docker.io" {
        "registry-1.docker.io"
    } else {
        registry
    }
}

/// How a registry itself is reached.
#[derive(Default)]
struct Access {
    /// In the order to try. Empty means `https`.
    schemes: &'static [&'static str],
    tls: Vec<(&'static str, Value)>,
}

pub fn write(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    let registry = &cx.request.registry;
    let access = access(cx, machine, out)?;
    let mut mirrors: BTreeMap<&str, Vec<&String>> =
        access.keys().map(|&host| (host, Vec::new())).collect();
    let named = registry
        .mirrors
        .iter()
        .map(|(name, urls)| (name.as_str(), urls));
    for (name, urls) in named
        .chain([("docker.io", &registry.registry_mirrors)])
        .filter(|(_, urls)| !urls.is_empty())
    {
        let host = if name == "*" {
            ANY_REGISTRY
        } else {
            RegistryAddress::parse(name)?.host
        };
        mirrors.entry(host).or_default().extend(urls);
    }

    for (host, mirrors) in mirrors {
        let mut addresses: Vec<_> = mirrors
            .into_iter()
            .map(|url| RegistryAddress::parse(url))
            .collect::<Result<_>>()?;
        let mut text = String::new();
        if host != ANY_REGISTRY {
            let schemes = access
                .get(host)
                .map(|access| access.schemes)
                .filter(|schemes| !schemes.is_empty());
            let own = |&scheme| RegistryAddress {
                scheme: Some(scheme),
                host: server(host),
                path: "",
            };
            addresses.extend(schemes.unwrap_or(&["https"]).iter().map(own));
            let mut root = tls(access.get(host));
            put(
                &mut root,
                &["server"],
                addresses.last().map(RegistryAddress::url).into(),
            );
            text = toml_text::print(&root);
        }
        // One table at a time, since containerd tries them in the order of the file.
        let mut seen = Vec::new();
        for address in addresses {
            let url = address.url();
            if !seen.contains(&url) {
                text.push_str(&toml_text::print(
                    &json!({ "host": { &url: endpoint(&address, access.get(address.host)) } }),
                ));
                seen.push(url);
            }
        }
        out.write(&format!("{FOLDER}/{host}/hosts.toml"), text);
    }
    Ok(())
}

fn tls(access: Option<&Access>) -> Value {
    let mut table = json!({});
    for (key, value) in access.into_iter().flat_map(|access| &access.tls) {
        put(&mut table, &[key], value.clone());
    }
    table
}

fn endpoint(address: &RegistryAddress, access: Option<&Access>) -> Value {
    let mut table = tls(access.filter(|_| address.scheme != Some("http")));
    put(&mut table, &["capabilities"], json!(["pull", "resolve"]));
    if address.path.starts_with("v2/") {
        put(&mut table, &["override_path"], true.into());
    }
    table
}

/// The registries that need more than a public certificate. Writes the private one's files.
fn access<'a>(
    cx: &'a Cx,
    machine: &dyn Machine,
    out: &mut Changes,
) -> Result<BTreeMap<&'a str, Access>> {
    let registry = &cx.request.registry;
    let mut access = BTreeMap::new();
    for name in &registry.insecure_registries {
        let address = RegistryAddress::parse(name)?;
        let schemes: &[&str] = if address.scheme == Some("http") {
            &["http"]
        } else {
            &["https", "http"]
        };
        access.insert(
            address.host,
            Access {
                schemes,
                tls: vec![("skip_verify", true.into())],
            },
        );
    }
    let Some(private) = RegistryAddress::private(registry)? else {
        return Ok(access);
    };
    let own = access.entry(private.host).or_default();
    if registry.plain_http || private.scheme == Some("http") {
        *own = Access {
            schemes: &["http"],
            tls: Vec::new(),
        };
        return Ok(access);
    }
    if registry.insecure_skip_verify {
        own.tls.push(("skip_verify", true.into()));
    }
    let files = runtime::write_certificates(
        registry,
        machine,
        out,
        &format!("{FOLDER}/{}", private.host),
    )?;
    own.tls.extend(files.ca.map(|ca| ("ca", ca.into())));
    own.tls
        .extend(files.client.map(|pair| ("client", json!([pair]))));
    Ok(access)
}
