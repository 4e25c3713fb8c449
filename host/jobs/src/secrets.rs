//! The Secrets that objects refer to.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use keyway_api::{Auth, KKClusterSpec};
use keyway_engine::Fault;

use crate::without_byte_order_mark;

/// A Secret's content, by key.
pub type SecretData = BTreeMap<String, Vec<u8>>;

/// The Secrets of one namespace.
#[async_trait]
pub trait Secrets: Send + Sync {
    /// The Secret of this name, or `None` if there is none.
    async fn get(&self, name: &str) -> Result<Option<SecretData>, Fault>;
}

#[async_trait]
impl Secrets for BTreeMap<String, SecretData> {
    async fn get(&self, name: &str) -> Result<Option<SecretData>, Fault> {
        Ok(BTreeMap::get(self, name).cloned())
    }
}

/// The Secrets that a KKCluster refers to, its inline hosts' included.
pub fn secret_names(cluster: &KKClusterSpec) -> BTreeSet<&str> {
    let inline = cluster
        .nodes
        .instances
        .iter()
        .map(|inline| &inline.host.auth);
    let logins = inline
        .chain([&cluster.nodes.auth])
        .flat_map(login_secret_names);
    let plugins = cluster.plugins.iter().flat_map(|entry| {
        entry
            .oci
            .iter()
            .map(|oci| &oci.pull_secret)
            .chain([&entry.secret])
    });
    let others = [&cluster.registry.auth.secret, &cluster.proxy.secret]
        .into_iter()
        .chain(cluster.component.s3.iter().map(|s3| &s3.secret))
        .chain(plugins);
    others
        .map(String::as_str)
        .filter(|name| !name.is_empty())
        .chain(logins)
        .collect()
}

/// The Secrets that a login and its bastion's refer to.
pub fn login_secret_names(auth: &Auth) -> BTreeSet<&str> {
    let logins = auth
        .bastion
        .iter()
        .map(|bastion| &bastion.auth)
        .chain([&auth.login]);
    logins
        .map(|login| login.secret.as_str())
        .filter(|name| !name.is_empty())
        .collect()
}

/// A Secret that a field names. An empty name stands for an empty Secret.
pub(crate) struct Secret<'a> {
    name: &'a str,
    data: SecretData,
}

impl<'a> Secret<'a> {
    pub async fn read(secrets: &dyn Secrets, name: &'a str, field: &str) -> Result<Self, Fault> {
        if name.is_empty() {
            return Ok(Self {
                name,
                data: SecretData::new(),
            });
        }
        let data = secrets.get(name).await?.ok_or_else(|| {
            Fault::new(
                "SecretNotFound",
                format!("there is no Secret {name:?}, which `{field}` names"),
                "put that Secret beside the KKCluster, or correct the name",
            )
        })?;
        Ok(Self { name, data })
    }

    /// Refuses a Secret that has none of `keys`, as a misspelt key would go unnoticed.
    pub fn with_any_of(self, keys: &[&str]) -> Result<Self, Fault> {
        if self.name.is_empty() || keys.iter().any(|key| self.data.contains_key(*key)) {
            return Ok(self);
        }
        Err(self.invalid(
            "has no key that is of use here",
            format!("give it one of: {}", keys.join(", ")),
        ))
    }

    /// The text under `key`, less the mark and the line end that editors and `echo` add.
    pub fn text(&self, key: &str) -> Result<Option<&str>, Fault> {
        let text = self
            .data
            .get(key)
            .map(|bytes| self.utf8(key, bytes))
            .transpose()?;
        Ok(text
            .map(|text| without_byte_order_mark(text).trim_end_matches(['\r', '\n']))
            .filter(|text| !text.is_empty()))
    }

    /// `inline` if it is set, else the text under `key`.
    pub fn fill(&self, inline: &str, key: &str) -> Result<Option<String>, Fault> {
        if inline.is_empty() {
            Ok(self.text(key)?.map(str::to_owned))
        } else {
            Ok(Some(inline.to_owned()))
        }
    }

    /// Every key, with its text as it stands.
    pub fn entries(&self) -> impl Iterator<Item = Result<(&str, &str), Fault>> {
        self.data
            .iter()
            .map(|(key, bytes)| Ok((key.as_str(), self.utf8(key, bytes)?)))
    }

    pub fn invalid(&self, cause: impl AsRef<str>, remedy: impl Into<String>) -> Fault {
        Fault::new(
            "SecretInvalid",
            format!("the Secret {:?} {}", self.name, cause.as_ref()),
            remedy,
        )
    }

    fn utf8<'b>(&self, key: &str, bytes: &'b [u8]) -> Result<&'b str, Fault> {
        str::from_utf8(bytes).map_err(|_| {
            let remedy =
                "put base64 of the text under `data`, or the text itself under `stringData`";
            self.invalid(format!("does not hold UTF-8 text under {key:?}"), remedy)
        })
    }
}
