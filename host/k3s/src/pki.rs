//! Certificate authorities, and the administrator's certificate.

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use time::{Duration, OffsetDateTime};
use x509_parser::pem::{Pem, parse_x509_pem};

const AUTHORITY_LIFE: Duration = Duration::days(3650);
const CLIENT_LIFE: Duration = Duration::days(365);
/// A new machine's clock may be behind ours.
const BACKDATING: Duration = Duration::hours(1);
/// PKCS #8's identifier of RSA keys, in DER.
const RSA: &[u8] = b"\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00";
/// The same for keys on the curve P-256.
const P256: &[u8] =
    b"\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub(crate) struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl Identity {
    /// A new authority.
    pub fn authority(name: &str) -> Result<Self, rcgen::Error> {
        let mut params = params(name, OffsetDateTime::now_utc(), AUTHORITY_LIFE);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        Ok(Self::new(&params.self_signed(&key)?, &key))
    }

    /// A new administrator of the cluster whose client authority this is.
    pub fn administrator(&self, now: OffsetDateTime) -> Result<Self, rcgen::Error> {
        let signer = parse_key(&self.key).ok_or(rcgen::Error::CouldNotParseKeyPair)?;
        let issuer = Issuer::from_ca_cert_pem(&String::from_utf8_lossy(&self.certificate), signer)?;
        let mut params = params("kubernetes-admin", now, CLIENT_LIFE);
        params
            .distinguished_name
            .push(DnType::OrganizationName, "system:masters");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        Ok(Self::new(&params.signed_by(&key, &issuer)?, &key))
    }

    fn new(certificate: &rcgen::Certificate, key: &KeyPair) -> Self {
        Self {
            certificate: certificate.pem().into(),
            key: key.serialize_pem().into(),
        }
    }
}

fn params(name: &str, now: OffsetDateTime, life: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = now - BACKDATING;
    params.not_after = now + life;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params
}

/// Whether half of the certificate's life is over.
pub(crate) fn is_due(certificate: &[u8], now: OffsetDateTime) -> bool {
    let middle = parse_x509_pem(certificate).ok().and_then(|(_, pem)| {
        let validity = pem.parse_x509().ok()?.validity().clone();
        Some(
            validity
                .not_before
                .timestamp()
                .midpoint(validity.not_after.timestamp()),
        )
    });
    middle.is_some_and(|middle| middle <= now.unix_timestamp())
}

/// What k3s's tokens pin an authority by. For a bundle k3s hashes the root of a chain instead,
/// so there is none.
pub(crate) fn pin(authority: &[u8]) -> Option<String> {
    (Pem::iter_from_buffer(authority).count() == 1)
        .then(|| hex::encode(ring::digest::digest(&ring::digest::SHA256, authority)))
}

/// Cluster API writes keys as PKCS #1 and k3s as SEC 1, and ring reads only PKCS #8.
fn parse_key(text: &[u8]) -> Option<KeyPair> {
    Pem::iter_from_buffer(text)
        .map_while(Result::ok)
        .find_map(|pem| {
            let algorithm = match pem.label.as_str() {
                "RSA PRIVATE KEY" => RSA,
                "EC PRIVATE KEY" => P256,
                _ => return KeyPair::try_from(pem.contents).ok(),
            };
            let version = der(0x02, &[0]);
            let fields = [&version, algorithm, &der(0x04, &pem.contents)].concat();
            KeyPair::try_from(der(0x30, &fields)).ok()
        })
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let digits = content.len().to_be_bytes();
    let mut length: Vec<u8> = digits.into_iter().skip_while(|digit| *digit == 0).collect();
    if !(1..0x80).contains(&content.len()) {
        length.insert(0, 0x80 | length.len() as u8);
    }
    [&[tag], length.as_slice(), content].concat()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;

    fn assert_signs(authority: &Identity) {
        let client = authority.administrator(OffsetDateTime::now_utc()).unwrap();
        let client = parse_x509_pem(&client.certificate).unwrap().1;
        let authority = parse_x509_pem(&authority.certificate).unwrap().1;
        let (client, authority) = (
            client.parse_x509().unwrap(),
            authority.parse_x509().unwrap(),
        );
        client
            .verify_signature(Some(authority.public_key()))
            .unwrap();
        assert_eq!(client.issuer().as_raw(), authority.subject().as_raw());
        assert_eq!(
            client.subject().to_string(),
            "CN=kubernetes-admin, O=system:masters"
        );
    }

    #[test]
    fn an_authority_signs_whatever_form_its_key_has() {
        assert_signs(&Identity::authority("ours").unwrap());
        for (make_key, label) in [
            ("genrsa -traditional -out key 2048", "BEGIN RSA PRIVATE KEY"),
            (
                "ecparam -name prime256v1 -genkey -out key",
                "BEGIN EC PRIVATE KEY",
            ),
        ] {
            let dir = tempfile::tempdir().unwrap();
            for arguments in [
                make_key,
                "req -x509 -key key -subj /CN=theirs -out certificate",
            ] {
                let mut openssl = Command::new("openssl");
                let ran = openssl
                    .args(arguments.split(' '))
                    .current_dir(&dir)
                    .output();
                assert!(ran.unwrap().status.success());
            }
            let read = |name| fs::read(dir.path().join(name)).unwrap();
            assert!(String::from_utf8_lossy(&read("key")).contains(label));
            assert_signs(&Identity {
                certificate: read("certificate"),
                key: read("key"),
            });
        }
    }

    #[test]
    fn a_certificate_is_due_at_half_of_its_life() {
        let now = OffsetDateTime::now_utc();
        let client = Identity::authority("ours")
            .unwrap()
            .administrator(now)
            .unwrap();
        assert!(!is_due(&client.certificate, now + Duration::days(182)));
        assert!(is_due(&client.certificate, now + Duration::days(183)));
    }
}
