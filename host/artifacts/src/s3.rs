//! `s3://` addresses.

use std::time::Duration;

use rusty_s3::actions::GetObject;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::Error;
use crate::address::{self, WEB};
use crate::sources::given;

const SIGNATURE_LIFE: Duration = Duration::from_secs(15 * 60);

/// How to reach buckets. Without keys, requests are anonymous.
#[derive(Clone, Default)]
pub struct S3 {
    /// Absent, it is Amazon's for the region.
    pub endpoint: Option<String>,
    /// Absent, it is `us-east-1`.
    pub region: Option<String>,
    pub access_key: Option<String>,
    pub secret_key: Option<SecretString>,
}

impl S3 {
    /// The signed web address of `s3://bucket/key`.
    pub(crate) fn sign(&self, object: &Url) -> Result<Url, Error> {
        let name = object.host_str().unwrap_or_default().to_owned();
        let region = given(&self.region).unwrap_or("us-east-1").to_owned();
        let amazon = format!("https://s3.{region}.amazonaws.com");
        let (endpoint, style) = match given(&self.endpoint) {
            Some(endpoint) => (endpoint, UrlStyle::Path),
            // Amazon's certificate does not cover a name with dots.
            None if name.contains('.') => (amazon.as_str(), UrlStyle::Path),
            None => (amazon.as_str(), UrlStyle::VirtualHost),
        };
        let bad = |cause: String| Error::BadAddress {
            what: address::shown(object),
            cause,
        };
        let path = address::decoded_path(object);
        let key = path.trim_start_matches('/');
        if name.is_empty() || key.is_empty() || key.split('/').any(|part| part == "..") {
            return Err(bad("it must name a bucket and an object in it".into()));
        }
        let endpoint = address::parse(endpoint, WEB, "the S3 endpoint")?;
        let bucket =
            Bucket::new(endpoint, style, name, region).map_err(|cause| bad(cause.to_string()))?;
        let keys = given(&self.access_key).zip(self.secret_key.as_ref());
        let credentials =
            keys.map(|(access, secret)| Credentials::new(access, secret.expose_secret().trim()));
        Ok(GetObject::new(&bucket, credentials.as_ref(), key).sign(SIGNATURE_LIFE))
    }

    /// What keeps one tenant's objects from another in the cache. It holds the secret key.
    pub(crate) fn identity(&self) -> [Option<&str>; 4] {
        let secret = self.secret_key.as_ref().map(ExposeSecret::expose_secret);
        [
            given(&self.endpoint),
            given(&self.region),
            given(&self.access_key),
            secret,
        ]
    }
}
