//! Decides whether a host key is the expected one.

use ring::hmac;
use russh::keys::{
    Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate,
    ssh_key::{
        Fingerprint,
        known_hosts::{Entry, HostPatterns, Marker},
        public::KeyData,
    },
};

use crate::{Error, HostKeys, Target, error::printable};

const MAX_TEXT: usize = 1 << 20;

/// What one machine may present.
#[derive(Default)]
pub(super) struct Pins {
    host: String,
    endpoint: String,
    first_use: bool,
    pinned: bool,
    keys: Vec<KeyData>,
    fingerprints: Vec<Fingerprint>,
    authorities: Vec<Fingerprint>,
    revoked: Vec<KeyData>,
}

impl Pins {
    pub fn new(target: &Target) -> Result<Self, Error> {
        let mut pins = Self {
            host: target.host().to_ascii_lowercase(),
            endpoint: target.endpoint(),
            pinned: matches!(target.host_keys, HostKeys::Pinned(_)),
            ..Self::default()
        };
        match &target.host_keys {
            HostKeys::FirstUse => pins.first_use = true,
            HostKeys::Pinned(text) | HostKeys::Seen(text) => pins.read(text, target.port)?,
        }
        Ok(pins)
    }

    fn read(&mut self, text: &str, port: u16) -> Result<(), Error> {
        if text.len() > MAX_TEXT {
            return Err(Error::InvalidPin("it is over 1 MiB".into()));
        }
        let mut entries = Vec::new();
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            let words: Vec<_> = line.split_whitespace().collect();
            let line = words.join(" ");
            match words.as_slice() {
                [] => {}
                [first, ..] if first.starts_with('#') => {}
                // The second form is what `ssh-keygen -l` prints.
                [word, ..] | [_, word, ..] if let Some(print) = fingerprint(word) => {
                    self.fingerprints.push(print)
                }
                _ if let Ok(key) = PublicKey::from_openssh(&line) => self.keys.push(key.into()),
                _ if let Ok(entry) = line.parse::<Entry>() => entries.push(entry),
                _ => {
                    return Err(Error::InvalidPin(format!(
                        "line {} is no public key, SHA256 fingerprint or known_hosts entry",
                        index + 1
                    )));
                }
            }
        }
        self.adopt(entries, port);
        if self.keys.is_empty() && self.fingerprints.is_empty() && self.authorities.is_empty() {
            return Err(Error::InvalidPin(format!(
                "it holds no key for {}",
                self.endpoint
            )));
        }
        Ok(())
    }

    fn adopt(&mut self, entries: Vec<Entry>, port: u16) {
        let (revoked, entries): (Vec<_>, Vec<_>) = entries
            .into_iter()
            .partition(|entry| entry.marker() == Some(&Marker::Revoked));
        self.revoked = revoked
            .iter()
            .map(|entry| entry.public_key().key_data().clone())
            .collect();
        // As in OpenSSH, entries without a port serve where there are none for this port.
        let with_port = format!("[{}]:{port}", self.host);
        let listed = |entry: &Entry| names(entry.host_patterns(), &with_port);
        let name = if port != 22 && entries.iter().any(listed) {
            &with_port
        } else {
            &self.host
        };
        for entry in entries
            .iter()
            .filter(|entry| names(entry.host_patterns(), name))
        {
            let key = entry.public_key().key_data();
            match entry.marker() {
                Some(_) => self.authorities.push(key.fingerprint(HashAlg::Sha256)),
                None => self.keys.push(key.clone()),
            }
        }
    }

    /// Whether a key of this type is pinned, so that we should ask for it before others.
    pub fn favours(&self, algorithm: &Algorithm) -> bool {
        self.keys
            .iter()
            .any(|key| same_type(&key.algorithm(), algorithm))
    }

    /// A fingerprint does not tell the type of its key, so each type has to be asked for.
    pub fn may_be_of_any_type(&self) -> bool {
        !self.fingerprints.is_empty()
    }

    pub fn wants_certificate(&self) -> bool {
        !self.authorities.is_empty()
    }

    pub fn verify(&self, presented: &PublicKeyOrCertificate) -> Result<(), Error> {
        let key = key_of(presented);
        let fingerprint = key.fingerprint(HashAlg::Sha256);
        if self.revoked.contains(key) {
            return Err(Error::HostKeyRefused(format!("{fingerprint} is revoked")));
        }
        if self.first_use || self.keys.contains(key) || self.fingerprints.contains(&fingerprint) {
            return Ok(());
        }
        match presented {
            PublicKeyOrCertificate::Certificate(certificate) => match self.fault_of(certificate) {
                Some(fault) => Err(Error::HostKeyRefused(format!("its certificate {fault}"))),
                None => Ok(()),
            },
            PublicKeyOrCertificate::PublicKey { .. } => Err(Error::HostKeyChanged {
                endpoint: self.endpoint.clone(),
                fingerprint: fingerprint.to_string(),
                pinned: self.pinned,
            }),
        }
    }

    fn fault_of(&self, certificate: &Certificate) -> Option<String> {
        let (signer, principals) = (certificate.signature_key(), certificate.valid_principals());
        Some(if self.revoked.contains(signer) {
            "is signed by a revoked authority".into()
        } else if !self
            .authorities
            .contains(&signer.fingerprint(HashAlg::Sha256))
        {
            "is signed by an authority that is not pinned".into()
        } else if certificate.validate(&self.authorities).is_err() {
            "has expired, is not valid yet, or has a wrong signature".into()
        } else if !certificate.cert_type().is_host() || !certificate.critical_options().is_empty() {
            "is not a plain host certificate".into()
        } else if !principals
            .iter()
            .any(|principal| wildcard(principal, &self.host))
        {
            format!(
                "is for [{}], not for {}",
                printable(principals.join(", ")),
                self.host
            )
        } else {
            return None;
        })
    }
}

pub(super) fn key_of(presented: &PublicKeyOrCertificate) -> &KeyData {
    match presented {
        PublicKeyOrCertificate::PublicKey { key, .. } => key.key_data(),
        PublicKeyOrCertificate::Certificate(certificate) => certificate.public_key(),
    }
}

/// RSA is one type of key, whatever hash it signs with.
pub(super) fn same_type(a: &Algorithm, b: &Algorithm) -> bool {
    a == b || matches!((a, b), (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }))
}

fn fingerprint(word: &str) -> Option<Fingerprint> {
    word.trim_end_matches('=')
        .parse()
        .ok()
        .filter(|print: &Fingerprint| print.is_sha256())
}

fn names(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt);
            hmac::verify(&key, name.as_bytes(), hash).is_ok()
        }
        HostPatterns::Patterns(patterns) => {
            let mut excluded = patterns
                .iter()
                .filter_map(|pattern| pattern.strip_prefix('!'));
            patterns.iter().any(|pattern| wildcard(pattern, name))
                && !excluded.any(|pattern| wildcard(pattern, name))
        }
    }
}

/// Matches `*` and `?` without regard to case, and without backtracking.
fn wildcard(pattern: &str, name: &str) -> bool {
    let name = name.as_bytes();
    // The lengths of the name's prefixes that match the pattern so far, in rising order.
    let mut ends = vec![0];
    for symbol in pattern.bytes() {
        let Some(&shortest) = ends.first() else {
            return false;
        };
        let fits = |byte: &u8| symbol == b'?' || symbol.eq_ignore_ascii_case(byte);
        ends = match symbol {
            b'*' => (shortest..=name.len()).collect(),
            _ => ends
                .iter()
                .filter(|end| name.get(**end).is_some_and(fits))
                .map(|end| end + 1)
                .collect(),
        };
    }
    ends.last() == Some(&name.len())
}

#[cfg(test)]
mod tests;
