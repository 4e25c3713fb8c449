//! Connects to one machine, directly or through a bastion, and verifies its key.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use russh::{
    AlgorithmKind, ChannelOpenFailure, Preferred, cipher,
    client::{self, Config, GexParams},
    kex,
    keys::{Algorithm, PublicKeyOrCertificate},
};
use tokio::net::TcpStream;

use super::{
    bastions::Bastion,
    pins::{Pins, key_of, same_type},
};
use crate::{Error, Target, error::printable};

pub(super) type Handle = client::Handle<Verifier>;

/// A connection to a machine whose key is verified.
pub(super) struct Connection {
    pub handle: Handle,
    pub host_key: PublicKeyOrCertificate,
    /// Kept open by all that go through it.
    _bastion: Option<Bastion>,
}

/// Ends the key exchange unless the pins accept the server's key.
pub(super) struct Verifier {
    pins: Arc<Pins>,
    presented: Arc<OnceLock<PublicKeyOrCertificate>>,
}

impl client::Handler for Verifier {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        key: &PublicKeyOrCertificate,
    ) -> Result<bool, Self::Error> {
        Ok(self
            .pins
            .verify(self.presented.get_or_init(|| copy(key)))
            .is_ok())
    }
}

fn copy(key: &PublicKeyOrCertificate) -> PublicKeyOrCertificate {
    match key {
        PublicKeyOrCertificate::PublicKey { key, .. } => key.clone().into(),
        PublicKeyOrCertificate::Certificate(certificate) => certificate.clone().into(),
    }
}

pub(super) async fn dial(
    target: &Target,
    pins: &Arc<Pins>,
    bastion: Option<Bastion>,
) -> Result<Connection, Error> {
    let mut key_types = Preferred::DEFAULT.key.to_vec();
    key_types.retain(|algorithm| *algorithm != Algorithm::Rsa { hash: None });
    key_types.sort_by_key(|algorithm| !pins.favours(algorithm));
    let mut mismatch = None;
    loop {
        let presented = Arc::new(OnceLock::new());
        let verifier = Verifier {
            pins: pins.clone(),
            presented: presented.clone(),
        };
        let config = config(&key_types, pins.wants_certificate());
        let exchange = exchange_keys(target, bastion.as_ref(), config, verifier);
        let result = tokio::time::timeout(target.timeout, exchange)
            .await
            .unwrap_or_else(|_| {
                Err(unreachable(
                    target,
                    format!("no answer within {:?}", target.timeout),
                ))
            });
        let Some(host_key) = presented.get().map(copy) else {
            let error = result
                .err()
                .unwrap_or_else(|| unreachable(target, "it showed no host key"));
            // Having no other type of key confirms a mismatch. Being unreachable does not.
            let no_other_key = matches!(error, Error::NoCommonAlgorithm { .. });
            return Err(mismatch.filter(|_| no_other_key).unwrap_or(error));
        };
        let Err(error) = pins.verify(&host_key) else {
            return Ok(Connection {
                handle: result?,
                host_key,
                _bastion: bastion,
            });
        };
        let (shown, before) = (key_of(&host_key).algorithm(), key_types.len());
        key_types.retain(|algorithm| !same_type(algorithm, &shown));
        let first = mismatch.unwrap_or(error);
        if !pins.may_be_of_any_type() || key_types.is_empty() || key_types.len() == before {
            return Err(first);
        }
        mismatch = Some(first);
    }
}

async fn exchange_keys(
    target: &Target,
    bastion: Option<&Bastion>,
    config: Arc<Config>,
    verifier: Verifier,
) -> Result<Handle, Error> {
    let (host, port) = (target.host(), target.port);
    let result = match bastion {
        None => {
            let failed =
                |error: std::io::Error| unreachable(target, error.to_string().to_lowercase());
            let socket = TcpStream::connect((host, port)).await.map_err(failed)?;
            socket.set_nodelay(true).map_err(failed)?;
            client::connect_stream(config, socket, verifier).await
        }
        Some(bastion) => {
            let opening = bastion.connection.handle.channel_open_direct_tcpip(
                host,
                port.into(),
                "127.0.0.1",
                0,
            );
            let channel = opening.await.map_err(|error| match error {
                russh::Error::ChannelOpenFailure(
                    ChannelOpenFailure::AdministrativelyProhibited,
                ) => Error::ForwardingRefused(bastion.endpoint.clone()),
                _ => unreachable(
                    target,
                    format!("the bastion {} cannot connect to it", bastion.endpoint),
                ),
            })?;
            client::connect_stream(config, channel.into_stream(), verifier).await
        }
    };
    result.map_err(|error| match error {
        russh::Error::NoCommonAlgo { kind, ours, theirs } => Error::NoCommonAlgorithm {
            kind: match kind {
                AlgorithmKind::Kex => "key exchange",
                AlgorithmKind::Key => "host key",
                AlgorithmKind::Cipher => "cipher",
                AlgorithmKind::Compression => "compression",
                AlgorithmKind::Mac => "MAC",
            },
            ours: algorithms(ours),
            theirs: algorithms(theirs),
        },
        error => unreachable(
            target,
            format!(
                "the SSH handshake failed: {}",
                error.to_string().to_lowercase()
            ),
        ),
    })
}

/// Without the names that only announce an extension.
fn algorithms(mut names: Vec<String>) -> String {
    names.retain(|name| !name.starts_with("ext-info-") && !name.starts_with("kex-strict-"));
    printable(names.join(", "))
}

fn unreachable(target: &Target, cause: impl AsRef<[u8]>) -> Error {
    Error::Unreachable {
        endpoint: target.endpoint(),
        cause: printable(cause),
    }
}

fn config(key_types: &[Algorithm], certificates: bool) -> Arc<Config> {
    // The NIST curves and large groups are all that some hardened servers allow. The curves
    // come before group exchange, which is slower and takes another round trip.
    let mut kex = Preferred::DEFAULT.kex.to_vec();
    let groups = kex
        .iter()
        .position(|name| *name == kex::DH_GEX_SHA256)
        .unwrap_or(kex.len());
    kex.splice(
        groups..groups,
        [
            kex::ECDH_SHA2_NISTP256,
            kex::ECDH_SHA2_NISTP384,
            kex::ECDH_SHA2_NISTP521,
        ],
    );
    kex.extend([kex::DH_G16_SHA512, kex::DH_G18_SHA512]);
    // AES-GCM runs in hardware at both ends.
    let mut cipher = vec![cipher::AES_128_GCM, cipher::AES_256_GCM];
    cipher.extend(
        Preferred::DEFAULT
            .cipher
            .iter()
            .filter(|name| **name != cipher::AES_256_GCM),
    );
    let mut config = Config::default();
    config.preferred.kex = kex.into();
    config.preferred.cipher = cipher.into();
    config.preferred.key = key_types.to_vec().into();
    if certificates {
        config.preferred.host_key_certificates = config.preferred.key.clone();
    }
    config.gex = GexParams::new(2048, 3072, 8192).unwrap_or_default();
    config.keepalive_interval = Some(Duration::from_secs(7));
    config.keepalive_max = 3;
    // Keepalives cannot notice a socket that takes no more bytes.
    config.inactivity_timeout = Some(Duration::from_secs(40));
    Arc::new(config)
}
