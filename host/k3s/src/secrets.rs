//! The Secrets of one cluster: its authorities, its tokens, and those that users point at.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use keyway_api::capi::Cluster;
use keyway_api::names::CLUSTER_NAME_LABEL;
use kube::api::PostParams;
use kube::{Api, Resource, ResourceExt};

use crate::api::Source;
use crate::condition::Why;
use crate::context::{Context, Result, find};
use crate::pki::Identity;

/// The type of the Secrets that Cluster API's providers make. Those of other types are users'.
pub(crate) const MANAGED: &str = "cluster.x-k8s.io/secret";
/// The key of a Secret that holds one thing.
pub(crate) const VALUE: &str = "value";
/// The ending of the Secret whose authority signs servers' certificates.
pub(crate) const SERVER_CA: &str = "ca";
/// The same for clients' certificates.
pub(crate) const CLIENT_CA: &str = "cca";
const TOKEN: &str = "token";
const AGENT_TOKEN: &str = "agent";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

/// What servers and agents join with.
pub(crate) struct Tokens {
    pub server: String,
    /// Unlike the servers', it does not give away the cluster's keys.
    pub agent: Option<String>,
}

pub(crate) struct Secrets {
    api: Api<Secret>,
    cluster: OwnerReference,
}

impl Secrets {
    pub fn of(cx: &Context, cluster: &Cluster) -> Self {
        Self {
            api: cx.beside(cluster),
            cluster: cluster.owner_ref(&()).unwrap_or_default(),
        }
    }

    /// `<cluster>-<ending>`.
    pub fn name(&self, ending: &str) -> String {
        format!("{}-{ending}", self.cluster.name)
    }

    /// Reads a Secret. One of a provider's making gets its `owner` back, which a restore may
    /// have taken off.
    pub async fn get_for(&self, name: &str, owner: &OwnerReference) -> Result<Option<Secret>> {
        let Some(mut secret) = self.api.get_opt(name).await? else {
            return Ok(None);
        };
        let owners = secret.owner_references();
        if !is_managed(&secret) || owners.iter().any(|other| other.uid == owner.uid) {
            return Ok(Some(secret));
        }
        // Taking it would hand a new cluster the keys, or the history, of a deleted one.
        let is_taken =
            |other: &&OwnerReference| other.kind == owner.kind || owner.controller == Some(true);
        if let Some(other) = owners.iter().find(is_taken) {
            let message = format!(
                "the Secret {name} belongs to another object, the {} {}. If that is gone, delete the Secret",
                other.kind, other.name
            );
            return Err(Why::new("SecretTaken", message).into());
        }
        secret.owner_references_mut().push(owner.clone());
        self.save(&secret).await.map(Some)
    }

    /// Reads `<cluster>-<ending>`.
    pub async fn get(&self, ending: &str) -> Result<Option<Secret>> {
        self.get_for(&self.name(ending), &self.cluster).await
    }

    /// A Secret that is yet to be filled and saved.
    pub fn blank_for(&self, name: &str, owner: &OwnerReference) -> Secret {
        Secret {
            metadata: ObjectMeta {
                name: Some(name.into()),
                labels: Some([(CLUSTER_NAME_LABEL.into(), self.cluster.name.clone())].into()),
                owner_references: Some(vec![owner.clone()]),
                ..ObjectMeta::default()
            },
            type_: Some(MANAGED.into()),
            ..Secret::default()
        }
    }

    /// The same for `<cluster>-<ending>`, which the Cluster owns.
    pub fn blank(&self, ending: &str) -> Secret {
        self.blank_for(&self.name(ending), &self.cluster)
    }

    /// Fails if somebody else has written the Secret since it was read, or found missing.
    pub async fn save(&self, secret: &Secret) -> Result<Secret> {
        let params = PostParams::default();
        Ok(match secret.resource_version() {
            Some(_) => {
                self.api
                    .replace(&secret.name_any(), &params, secret)
                    .await?
            }
            None => self.api.create(&params, secret).await?,
        })
    }

    /// Makes the authorities and tokens that the user has not brought.
    pub async fn make_credentials(&self, token: &str) -> Result<()> {
        for (ending, name) in [(SERVER_CA, "k3s-server-ca"), (CLIENT_CA, "k3s-client-ca")] {
            if self.get(ending).await?.is_none() {
                let authority =
                    Identity::authority(name).map_err(|error| self.unusable(ending, error))?;
                let mut secret = self.blank(ending);
                put(&mut secret, CERTIFICATE, authority.certificate);
                put(&mut secret, KEY, authority.key);
                self.save(&secret).await?;
            }
        }
        if self.get(TOKEN).await?.is_none() {
            let random = || hex::encode(rand::random::<[u8; 32]>());
            let mut secret = self.blank(TOKEN);
            if token.is_empty() {
                put(&mut secret, VALUE, random());
                put(&mut secret, AGENT_TOKEN, random());
            } else {
                put(&mut secret, VALUE, token);
            }
            self.save(&secret).await?;
        }
        Ok(())
    }

    pub async fn authority(&self, ending: &str) -> Result<Identity> {
        let secret = self.credential(ending).await?;
        Ok(Identity {
            certificate: required(&secret, CERTIFICATE)?.into(),
            key: required(&secret, KEY)?.into(),
        })
    }

    pub async fn tokens(&self) -> Result<Tokens> {
        let secret = self.credential(TOKEN).await?;
        Ok(Tokens {
            server: text(required(&secret, VALUE)?),
            agent: entry(&secret, AGENT_TOKEN).map(text),
        })
    }

    async fn credential(&self, ending: &str) -> Result<Secret> {
        let missing = format!(
            "the Secret {} is missing. It is made once, for the first server: if that has run, restore it from a backup",
            self.name(ending)
        );
        Ok(self
            .get(ending)
            .await?
            .ok_or(Why::new("SecretMissing", missing))?)
    }

    /// The entry that a spec points at.
    pub async fn read(&self, Source { secret: place }: &Source) -> Result<Vec<u8>> {
        let missing = format!("the Secret {} is missing: create it", place.name);
        let secret = find(&self.api, &place.name).await?;
        let secret = secret.ok_or(Why::new("SecretMissing", missing))?;
        Ok(required(&secret, &place.key)?.into())
    }

    pub fn unusable(&self, ending: &str, cause: impl std::fmt::Display) -> Why {
        let name = self.name(ending);
        Why::new(
            "SecretUnusable",
            format!("the Secret {name} cannot be used: {cause}"),
        )
    }
}

pub(crate) fn is_managed(secret: &Secret) -> bool {
    secret.type_.as_deref() == Some(MANAGED)
}

pub(crate) fn entry<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    Some(&secret.data.as_ref()?.get(key)?.0)
}

pub(crate) fn required<'a>(secret: &'a Secret, key: &str) -> Result<&'a [u8], Why> {
    entry(secret, key).ok_or_else(|| {
        let name = secret.name_any();
        Why::new(
            "SecretUnusable",
            format!("the Secret {name} has no key {key}: add it"),
        )
    })
}

pub(crate) fn put(secret: &mut Secret, key: &str, value: impl Into<Vec<u8>>) {
    secret
        .data
        .get_or_insert_default()
        .insert(key.into(), ByteString(value.into()));
}

/// An entry of one line, without the newline that a file brings.
pub(crate) fn text(value: &[u8]) -> String {
    String::from_utf8_lossy(value).trim().into()
}
