//! How to log in to a machine.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Sensitive;
use crate::shared::{ADDRESS, is_unset};

/// An SSH login, and the way to the machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Auth {
    #[serde(flatten)]
    pub login: Login,
    /// A jump host that the connection goes through.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub bastion: Option<Bastion>,
}

/// An SSH login. A key is tried before a password.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    /// The user; `root` if not set. Any other user needs sudo.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub user: String,
    /// The SSH port; 22 if not set.
    #[schemars(extend("format" = "int32"))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub port: u16,
    /// How long connecting may take, in nanoseconds; 30 seconds if not set.
    #[schemars(range(min = 0))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub timeout: i64,
    /// A Secret that fills the empty credentials, from its keys `password`, `privateKey` or
    /// `ssh-privatekey`, `passphrase`, `certificate` and `username`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub secret: String,
    /// The password, which also answers sudo. Prefer `secret`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub password: Sensitive,
    /// A private key in OpenSSH or PEM form. Beside `privateKeyPath`, it may be that key's
    /// passphrase instead. Prefer `secret`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub private_key: Sensitive,
    /// A file that holds the private key. The controller reads only below the folder set aside for it.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub private_key_path: String,
    /// The passphrase of an encrypted key. Prefer `secret`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub passphrase: Sensitive,
    /// An OpenSSH user certificate for the key.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub certificate: String,
}

/// A jump host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bastion {
    /// Its DNS name or IP address.
    #[schemars(length(max = 253), regex(pattern = ADDRESS))]
    pub address: String,
    /// Its own login. Nothing is taken from the host's.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub auth: Login,
    /// Its public key, fingerprint or `known_hosts` lines. If not set, the key seen first is kept.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub host_key: String,
}

impl Auth {
    /// This one, with its empty fields filled from `fallback`.
    #[must_use]
    pub fn or(&self, fallback: &Self) -> Self {
        Self {
            login: self.login.or(&fallback.login),
            bastion: either(&self.bastion, &fallback.bastion),
        }
    }

    /// A copy that may be written to another object.
    #[must_use]
    pub fn without_credentials(&self) -> Self {
        let bastion = self.bastion.as_ref().map(|bastion| Bastion {
            auth: bastion.auth.without_credentials(),
            ..bastion.clone()
        });
        Self {
            login: self.login.without_credentials(),
            bastion,
        }
    }
}

impl Login {
    fn or(&self, fallback: &Self) -> Self {
        Self {
            user: either(&self.user, &fallback.user),
            port: either(&self.port, &fallback.port),
            timeout: either(&self.timeout, &fallback.timeout),
            secret: either(&self.secret, &fallback.secret),
            password: either(&self.password, &fallback.password),
            private_key: either(&self.private_key, &fallback.private_key),
            private_key_path: either(&self.private_key_path, &fallback.private_key_path),
            passphrase: either(&self.passphrase, &fallback.passphrase),
            certificate: either(&self.certificate, &fallback.certificate),
        }
    }

    /// A copy that may be written to another object.
    #[must_use]
    pub fn without_credentials(&self) -> Self {
        Self {
            password: Sensitive::default(),
            private_key: Sensitive::default(),
            passphrase: Sensitive::default(),
            ..self.clone()
        }
    }
}

fn either<T: Clone + Default + PartialEq>(own: &T, fallback: &T) -> T {
    if is_unset(own) { fallback } else { own }.clone()
}
