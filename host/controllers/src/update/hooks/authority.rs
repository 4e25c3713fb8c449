//! The hook server's certificates. Replicas share an authority, and each issues its own from it.

use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::PostParams;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use time::{Duration, OffsetDateTime};
use tokio_rustls::TlsAcceptor;

const CERTIFICATE: &str = "ca.crt";
const KEY: &str = "ca.key";
const AUTHORITY_LIFE: Duration = Duration::days(3650);
const RENEWAL: Duration = Duration::days(365);
const SERVER_LIFE: Duration = Duration::days(30);
/// For callers whose clocks are behind.
const BACKDATING: Duration = Duration::days(1);

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("cannot keep the Secret: {0}")]
    Api(#[from] kube::Error),
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

pub(super) struct Authority {
    /// In PEM form.
    pub certificate: String,
    key: KeyPair,
}

/// What a replica needs to answer.
pub(super) struct Identity {
    pub acceptor: TlsAcceptor,
    token_digest: String,
}

impl Identity {
    /// Digests are compared, so that the time it takes tells nothing of the token.
    pub fn knows(&self, token: &str) -> bool {
        keyway_sandbox::digest(token.as_bytes()) == self.token_digest
    }
}

impl Authority {
    /// The one in the Secret, made anew if it is missing, broken or near its end. Of two replicas
    /// that do so at once, one gets an error, and the other's authority at its next try.
    pub async fn load(secrets: &Api<Secret>, name: &str) -> Result<Self, Error> {
        let now = OffsetDateTime::now_utc();
        let found = secrets.get_opt(name).await?;
        if let Some(authority) = found.as_ref().and_then(|secret| Self::read(secret, now)) {
            return Ok(authority);
        }
        let (authority, params) = (Self::new(now)?, PostParams::default());
        let mut secret = found.clone().unwrap_or_default();
        secret.metadata.name = Some(name.into());
        authority.write(&mut secret);
        match found {
            Some(_) => secrets.replace(name, &params, &secret).await?,
            None => secrets.create(&params, &secret).await?,
        };
        Ok(authority)
    }

    fn new(now: OffsetDateTime) -> Result<Self, Error> {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "Keyway hooks");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        (params.not_before, params.not_after) = (now - BACKDATING, now + AUTHORITY_LIFE);
        let key = KeyPair::generate()?;
        let certificate = params.self_signed(&key)?.pem();
        Ok(Self { certificate, key })
    }

    fn read(secret: &Secret, now: OffsetDateTime) -> Option<Self> {
        let text = |field| str::from_utf8(&secret.data.as_ref()?.get(field)?.0).ok();
        let (certificate, key) = (text(CERTIFICATE)?, KeyPair::from_pem(text(KEY)?).ok()?);
        let (_, pem) = x509_parser::pem::parse_x509_pem(certificate.as_bytes()).ok()?;
        let parsed = pem.parse_x509().ok()?;
        let is_usable = parsed.public_key().subject_public_key.data == key.public_key_raw()
            && parsed.validity().not_after.to_datetime() > now + RENEWAL;
        let certificate = certificate.into();
        is_usable.then_some(Self { certificate, key })
    }

    fn write(&self, secret: &mut Secret) {
        let fields = [
            (CERTIFICATE, self.certificate.clone()),
            (KEY, self.key.serialize_pem()),
        ];
        let fields = fields.map(|(field, text)| (field.into(), ByteString(text.into())));
        secret.data = Some(fields.into());
    }

    /// What Cluster API sends with each call, having it from the ExtensionConfig.
    pub fn token(&self) -> String {
        keyway_sandbox::digest(&[b"token", self.key.serialized_der()].concat())
    }

    /// With a new certificate for a DNS name or an IP address.
    pub fn identity(&self, host: &str) -> Result<Identity, Error> {
        let (now, key) = (OffsetDateTime::now_utc(), KeyPair::generate()?);
        let mut params = CertificateParams::new([host.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, "Keyway");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        (params.not_before, params.not_after) = (now - BACKDATING, now + SERVER_LIFE);
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, &self.key)?;
        let chain = vec![params.signed_by(&key, &issuer)?.der().clone()];
        #[expect(deprecated, reason = "ring is the one crypto library linked")]
        let config = ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        Ok(Identity {
            acceptor: Arc::new(config).into(),
            token_digest: keyway_sandbox::digest(self.token().as_bytes()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(now: OffsetDateTime) -> (Authority, Secret) {
        let (authority, mut secret) = (Authority::new(now).unwrap(), Secret::default());
        authority.write(&mut secret);
        (authority, secret)
    }

    #[test]
    fn an_authority_is_shared_until_its_last_year() {
        let now = OffsetDateTime::now_utc();
        let (first, secret) = stored(now);
        let later = |days| Authority::read(&secret, now + Duration::days(days));
        let identity = later(3280).unwrap().identity("10.0.0.1").unwrap();
        assert!(identity.knows(&first.token()) && !identity.knows(""));
        assert!(later(3290).is_none());
    }

    #[test]
    fn a_key_that_is_not_the_certificates_is_replaced() {
        let now = OffsetDateTime::now_utc();
        let ((mut mixed, mut secret), (other, _)) = (stored(now), stored(now));
        mixed.key = other.key;
        mixed.write(&mut secret);
        assert!(Authority::read(&secret, now).is_none());
        assert!(Authority::read(&Secret::default(), now).is_none());
    }
}
