//! Logins for registries, and the file in which `docker login` keeps them.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::Error;

/// A login for a registry.
#[derive(Clone, Debug)]
pub struct Login {
    pub username: String,
    pub password: SecretString,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DockerConfig {
    auths: BTreeMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
}

impl Login {
    /// The login for `registry` in a `config.json` or `.dockerconfigjson`, if it has one.
    pub fn from_docker_config(json: &[u8], registry: &str) -> Result<Option<Self>, Error> {
        // serde's own message could quote a password.
        let config: DockerConfig = serde_json::from_slice(json).map_err(|cause| {
            Error::BadLogin(format!(
                "see line {}, column {}",
                cause.line(),
                cause.column()
            ))
        })?;
        let found = config
            .auths
            .into_iter()
            .find(|(key, _)| authority(key) == authority(registry));
        let Some((
            _,
            Entry {
                auth,
                username,
                password,
            },
        )) = found
        else {
            return Ok(None);
        };
        if auth.is_empty() {
            return Ok((!username.is_empty()).then(|| Self {
                username,
                password: password.into(),
            }));
        }
        let pair = BASE64_STANDARD
            .decode(auth.trim())
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok());
        let (username, password) = (pair.as_deref().and_then(|pair| pair.split_once(':')))
            .ok_or_else(|| Error::BadLogin("`auth` is not user:password in base64".into()))?;
        Ok(Some(Self {
            username: username.to_owned(),
            password: password.into(),
        }))
    }

    /// The value of an `Authorization` header.
    pub(super) fn basic(&self) -> String {
        format!(
            "Basic {}",
            BASE64_STANDARD.encode(format!(
                "{}:{}",
                self.username,
                self.password.expose_secret()
            ))
        )
    }
}

/// The host and port in a key such as `https://index.docker.io/v1/`.
fn authority(key: &str) -> &str {
    match super::host(key) {
        "index.docker.io" | "registry-1.docker.io" => "docker.io",
        other => other,
    }
}
