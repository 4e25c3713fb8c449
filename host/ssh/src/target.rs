//! Where a machine is, how to log in, and how to recognise it.

use std::{path::PathBuf, time::Duration};

use async_trait::async_trait;
use secrecy::SecretString;

/// A machine that answers SSH.
#[derive(Clone, Debug)]
pub struct Target {
    /// An IP address or a DNS name. Behind a bastion, the bastion resolves it.
    pub address: String,
    /// The port of its SSH server.
    pub port: u16,
    /// The account and its credentials.
    pub login: Login,
    /// What the machine must prove before it gets any credential.
    pub host_keys: HostKeys,
    /// The longest wait for the connection and its key exchange.
    pub timeout: Duration,
    /// The machine to go through, which may have a bastion of its own.
    pub bastion: Option<Box<Target>>,
}

impl Target {
    /// The address without the brackets that people put around IPv6.
    pub(crate) fn host(&self) -> &str {
        let address = self.address.trim();
        let bare = address.strip_circumfix('[', ']');
        bare.unwrap_or(address)
    }

    /// Address and port, for messages.
    pub(crate) fn endpoint(&self) -> String {
        match self.host() {
            host if host.contains(':') => format!("[{host}]:{}", self.port),
            host => format!("{host}:{}", self.port),
        }
    }
}

/// An account and its credentials, which are tried as key, agent, password.
#[derive(Clone, Debug, Default)]
pub struct Login {
    /// Root, or a user who may run any command through sudo.
    pub user: String,
    /// Answers password login, keyboard-interactive login and sudo.
    pub password: Option<SecretString>,
    /// The text of a private key, in OpenSSH, PEM or PuTTY form.
    pub private_key: Option<SecretString>,
    /// Decrypts the private key.
    pub passphrase: Option<SecretString>,
    /// An OpenSSH user certificate for the private key or for a key in the agent.
    pub certificate: Option<String>,
    /// The socket of an SSH agent.
    pub agent: Option<PathBuf>,
}

/// How a machine's host key is verified.
#[derive(Clone, Debug)]
pub enum HostKeys {
    /// Public keys, SHA256 fingerprints or `known_hosts` lines, one on each line.
    Pinned(String),
    /// The key that was seen first, in OpenSSH's one-line form.
    Seen(String),
    /// Any key, which is handed to the [`KeyRecorder`].
    FirstUse,
}

/// Stores the key of a machine that is met for the first time.
#[async_trait]
pub trait KeyRecorder: Send + Sync {
    /// Called before any credential is sent to that machine. An error stops the login.
    async fn record(&self, address: &str, port: u16, key: &str) -> Result<(), String>;

    /// Called as soon as a machine that was dialled has shown its key, new or not.
    fn answered(&self, _address: &str, _port: u16) {}
}
