//! Where an image is asked for, and how: by the same settings as on a node.

use std::sync::Arc;

use keyway_model::{Registry, RegistrySecret};
use oci_client::Reference;
use url::{Position, Url};

use super::repository::Repository;
use super::{Login, host};
use crate::http::{Http, Tls};
use crate::{Error, Store, address};

const DEFAULT_REGISTRY: &str = "docker.io";
const ANY_REGISTRY: &str = "*";

/// A cluster's registry settings, and the logins for other registries.
#[derive(Default)]
pub struct Registries {
    pub settings: Registry,
    /// For the private registry, and no other.
    pub secret: RegistrySecret,
    /// A `config.json` with logins.
    pub logins: Option<Vec<u8>>,
}

impl Registries {
    /// The places that may have an image, in the order to try: mirrors, then its own registry.
    pub(super) fn places(
        &self,
        store: &Store,
        reference: &Reference,
    ) -> Result<Vec<Repository>, Error> {
        let registry = reference.registry();
        let mut apis = Vec::new();
        for mirror in self.mirrors(registry) {
            let mut api = api(mirror)?;
            // A mirror of several registries learns from this which one is meant.
            api.query_pairs_mut().append_pair("ns", registry);
            apis.push(api);
        }
        for scheme in self.schemes(registry) {
            apis.push(api(&format!(
                "{scheme}://{}",
                reference.resolve_registry()
            ))?);
        }
        let place = |api: Url| {
            let host = match &api[Position::BeforeHost..Position::AfterPort] {
                own if own == reference.resolve_registry() => registry,
                mirror => mirror,
            };
            let (login, http) = (self.login(host)?, self.http(host));
            Ok(Repository::new(
                store,
                api,
                reference.repository(),
                login,
                http,
            ))
        };
        apis.into_iter().map(place).collect()
    }

    fn mirrors(&self, registry: &str) -> Vec<&String> {
        let named = |name: &str| {
            let entries = self.settings.mirrors.iter();
            let own = entries.filter(|(key, _)| host(key) == name);
            own.flat_map(|(_, urls)| urls).collect::<Vec<_>>()
        };
        let mut mirrors = named(registry);
        if registry == DEFAULT_REGISTRY {
            mirrors.extend(&self.settings.registry_mirrors);
        }
        let is_configured = self.private(registry).or(self.insecure(registry)).is_some();
        if mirrors.is_empty() && !is_configured {
            return named(ANY_REGISTRY);
        }
        mirrors
    }

    fn schemes(&self, registry: &str) -> &'static [&'static str] {
        let is_plain = |address: &str| address.starts_with("http://");
        match (self.private(registry), self.insecure(registry)) {
            (Some(address), _) if self.settings.plain_http || is_plain(address) => &["http"],
            (_, Some(address)) if is_plain(address) => &["http"],
            (_, Some(_)) => &["https", "http"],
            (_, None) => &["https"],
        }
    }

    fn login(&self, host: &str) -> Result<Option<Login>, Error> {
        if let (Some(_), Some(username)) = (self.private(host), &self.secret.username) {
            return Ok(Some(Login {
                username: username.clone(),
                password: self.secret.password.clone().unwrap_or_default().into(),
            }));
        }
        let config = self.logins.as_deref();
        config.map_or(Ok(None), |config| Login::from_docker_config(config, host))
    }

    fn http(&self, host: &str) -> Option<Arc<Http>> {
        let insecure = self.insecure(host).is_some();
        let tls = match self.private(host) {
            Some(_) => Tls {
                ca: self.settings.ca.clone(),
                identity: (self
                    .secret
                    .certificate
                    .as_ref()
                    .zip(self.secret.key.as_ref()))
                .map(|(certificate, key)| format!("{certificate}\n{key}\n").into()),
                unverified: insecure || self.settings.insecure_skip_verify,
            },
            None if insecure => Tls {
                unverified: true,
                ..Tls::default()
            },
            None => return None,
        };
        Some(Arc::new(Http::with(tls)))
    }

    /// The private registry's address, if it is on this host.
    fn private(&self, registry: &str) -> Option<&str> {
        let address = self.settings.private_registry.as_deref();
        address.filter(|address| host(address) == registry)
    }

    fn insecure(&self, registry: &str) -> Option<&str> {
        let mut addresses = self.settings.insecure_registries.iter().map(String::as_str);
        addresses.find(|address| host(address) == registry)
    }
}

/// The root of the API at `[scheme://]host[:port][/path]`.
pub(super) fn api(address: &str) -> Result<Url, Error> {
    const WHAT: &str = "a registry's address";
    let scheme = if address.contains("://") {
        ""
    } else {
        "https://"
    };
    let url = address::parse(&format!("{scheme}{address}"), address::WEB, WHAT)?;
    if url.path().starts_with("/v2/") || url.path().trim_end_matches('/').ends_with("/v2") {
        return Ok(url);
    }
    address::below(&url, "v2", WHAT)
}
