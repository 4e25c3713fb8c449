//! Reads one repository of a registry. Pulling runs in the controller, on tenants' references, so
//! it uses our own client, whose size limits and address guard oci-client has no way to take.

use std::sync::Arc;

use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::Login;
use crate::checksum::{self, Checksum, sha256};
use crate::http::Http;
use crate::store::Order;
use crate::transfer::Request;
use crate::{Blob, Error, Store, address, guard};

const MAX_MANIFEST_BYTES: usize = 1 << 20;

pub(super) struct Repository {
    store: Store,
    /// The registry's `/v2`.
    api: Url,
    name: String,
    login: Option<Login>,
    http: Option<Arc<Http>>,
    /// The answer to the registry's last challenge.
    authorization: Mutex<Option<String>>,
}

impl Repository {
    pub fn new(
        store: &Store,
        api: Url,
        name: &str,
        login: Option<Login>,
        http: Option<Arc<Http>>,
    ) -> Self {
        Self {
            store: store.clone(),
            api,
            name: name.to_owned(),
            login,
            http,
            authorization: Mutex::default(),
        }
    }

    /// The manifest with this tag, or with this digest, against which it is then checked.
    pub async fn manifest(&self, version: &str, accept: &str) -> Result<Vec<u8>, Error> {
        let url = self.url("manifests", version)?;
        let manifest = self
            .authorized(&url, |request| async move {
                let request = request.with_header("accept", accept)?;
                self.store
                    .fetcher()
                    .small(&request, MAX_MANIFEST_BYTES)
                    .await
            })
            .await?;
        // A tag has no colon.
        if version.contains(':') {
            let pin = Checksum {
                sha256: version.trim_start_matches("sha256:").to_owned(),
                witness: "its digest".into(),
            };
            pin.verify(&url, &sha256(&manifest))?;
        }
        Ok(manifest)
    }

    /// The blob with this digest, of at most `limit` bytes.
    pub async fn blob(&self, digest: &str, limit: u64) -> Result<Blob, Error> {
        let expected = &checksum::stated("a layer", digest, "the manifest")?;
        self.authorized(&self.url("blobs", digest)?, |request| {
            self.store.sound_file(Order {
                request,
                expected: expected.clone(),
                archive: None,
                limit,
                s3: None,
            })
        })
        .await
    }

    fn url(&self, kind: &str, name: &str) -> Result<Url, Error> {
        let path = format!("{}/{kind}/{name}", self.name);
        address::below(&self.api, &path, "the OCI reference")
    }

    /// A token may run out during a long pull, so any request may meet a challenge.
    async fn authorized<T, F: Future<Output = Result<T, Error>>>(
        &self,
        url: &Url,
        ask: impl Fn(Request) -> F,
    ) -> Result<T, Error> {
        let earlier = self.authorization.lock().await.clone();
        match ask(self.request(url, earlier.as_deref())?).await {
            Err(Error::Denied { status: 401, .. }) => {}
            answered => return answered,
        }
        let fresh = self.answer_challenge(url).await?;
        self.authorization.lock().await.clone_from(&fresh);
        ask(self.request(url, fresh.as_deref())?).await
    }

    fn request(&self, url: &Url, authorization: Option<&str>) -> Result<Request, Error> {
        let request = Request {
            http: self.http.clone(),
            ..Request::new(url.clone(), None)
        };
        match authorization {
            Some(value) => request.with_header("authorization", value),
            None => Ok(request),
        }
    }

    /// The value of an `Authorization` header.
    async fn answer_challenge(&self, url: &Url) -> Result<Option<String>, Error> {
        let fetcher = self.store.fetcher();
        let basic = self.login.as_ref().map(Login::basic);
        let http = self.http.as_deref().unwrap_or(&fetcher.http);
        let response = http.get(url, &HeaderMap::new(), 0).await?;
        let mut challenges = response
            .headers()
            .get_all(WWW_AUTHENTICATE)
            .iter()
            .filter_map(|value| value.to_str().ok());
        let Some(bearer) = challenges.find_map(|challenge| {
            challenge
                .strip_prefix("Bearer ")
                .or(challenge.strip_prefix("bearer "))
        }) else {
            return Ok(basic);
        };
        let mut realm = address::parse(
            parameter(bearer, "realm").unwrap_or_default(),
            address::WEB,
            "the registry's token service",
        )?;
        guard::admit(&realm, Some(url))?;
        realm
            .query_pairs_mut()
            .extend_pairs(parameter(bearer, "service").map(|service| ("service", service)))
            .append_pair("scope", &format!("repository:{}:pull", self.name));
        let answer = fetcher
            .small(&self.request(&realm, basic.as_deref())?, MAX_MANIFEST_BYTES)
            .await?;
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let token = ["token", "access_token"]
            .iter()
            .find_map(|key| answer.get(key)?.as_str());
        let token = token.ok_or_else(|| Error::failed(&realm, "it gave no token", false))?;
        Ok(Some(format!("Bearer {token}")))
    }
}

/// One value in `realm="…",service="…"`.
fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = challenge
        .split(',')
        .filter_map(|pair| pair.trim().split_once('='));
    pairs
        .find(|(key, _)| key.eq_ignore_ascii_case(name))
        .map(|(_, value)| value.trim_matches('"'))
}
