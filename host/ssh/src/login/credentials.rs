//! Reads a login's keys, before anything is dialled.

use std::sync::Arc;

use russh::keys::{self, Certificate, PrivateKey, decode_secret_key};
use secrecy::{ExposeSecret, SecretString};

use crate::{Error, Login};

const MAX_KEY: usize = 64 << 10;

pub(super) struct Credentials<'a> {
    pub login: &'a Login,
    pub key: Option<Arc<PrivateKey>>,
    pub certificate: Option<Certificate>,
    pub password: Option<&'a str>,
}

impl<'a> Credentials<'a> {
    pub async fn read(login: &'a Login) -> Result<Self, Error> {
        let password = one_line(&login.password);
        if login.user.is_empty() {
            return Err(invalid("it names no user"));
        }
        if password.is_none() && login.private_key.is_none() && login.agent.is_none() {
            return Err(invalid("it has no password, private key or agent"));
        }
        // sudo would take each line as another attempt.
        if password.is_some_and(|password| password.contains(['\n', '\r', '\0'])) {
            return Err(invalid("the password has more than one line"));
        }
        let key = match login.private_key.clone() {
            Some(text) => {
                let passphrase = login.passphrase.clone();
                // Deriving a key from a passphrase is slow on purpose.
                let decoding =
                    tokio::task::spawn_blocking(move || decode(&text, one_line(&passphrase)));
                Some(Arc::new(
                    decoding
                        .await
                        .map_err(|_| invalid("the private key is damaged"))??,
                ))
            }
            None => None,
        };
        let certificate = login
            .certificate
            .as_deref()
            .map(|text| Certificate::from_openssh(&tidy(text)));
        let certificate = certificate
            .transpose()
            .map_err(|_| invalid("the certificate is not an OpenSSH certificate"))?;
        if let (Some(key), Some(certificate), None) = (&key, &certificate, &login.agent)
            && certificate.public_key() != key.public_key().key_data()
        {
            return Err(invalid("the certificate is for another key"));
        }
        Ok(Self {
            login,
            key,
            certificate,
            password,
        })
    }
}

fn invalid(problem: &str) -> Error {
    Error::InvalidLogin(problem.to_owned())
}

/// Without the newline that a file ends in. An empty secret is none.
pub(super) fn one_line(secret: &Option<SecretString>) -> Option<&str> {
    let line = secret
        .as_ref()?
        .expose_secret()
        .trim_end_matches(['\r', '\n']);
    (!line.is_empty()).then_some(line)
}

/// Without a byte-order mark, carriage returns or indentation.
fn tidy(text: &str) -> String {
    let lines: Vec<_> = text
        .trim_start_matches('\u{feff}')
        .trim()
        .lines()
        .map(str::trim)
        .collect();
    lines.join("\n")
}

/// The decoder's own errors are not passed on, as they can quote the key.
fn decode(text: &SecretString, passphrase: Option<&str>) -> Result<PrivateKey, Error> {
    if text.expose_secret().len() > MAX_KEY {
        return Err(invalid("the private key is over 64 KiB"));
    }
    let text = SecretString::from(tidy(text.expose_secret()));
    let text = text.expose_secret();
    let encrypted = match decode_secret_key(text, None) {
        Ok(key) => return Ok(key),
        Err(keys::Error::KeyIsEncrypted) => true,
        Err(_) => text.contains("ENCRYPTED") || text.contains("Encryption: aes"),
    };
    let readable = text.contains("DEK-Info: AES-128-CBC,") && text.contains("BEGIN RSA");
    if text.contains("DEK-Info:") && !readable {
        Err(invalid(
            "the private key has an old kind of PEM encryption; convert it with ssh-keygen -p",
        ))
    } else if encrypted {
        decode_secret_key(text, passphrase).map_err(|_| Error::WrongPassphrase)
    } else if keys::PublicKey::from_openssh(text).is_ok() {
        Err(invalid("the private key is a public key"))
    } else {
        Err(invalid(
            "the private key is no RSA, ECDSA or Ed25519 key in OpenSSH, PEM or PuTTY form",
        ))
    }
}
