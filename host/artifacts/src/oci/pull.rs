//! Pulling runs in the controller, on tenants' references. So it uses our own client, whose size
//! limits and address guard oci-client has no way to take.

use bytes::Bytes;
use oci_client::Reference;
use oci_client::manifest::{
    OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest, WASM_LAYER_MEDIA_TYPE,
};
use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};
use serde_json::Value;
use url::Url;

use super::{LAYER_TYPE, Login, endpoint, parse};
use crate::checksum::{self, Checksum, sha256};
use crate::error::one_line;
use crate::store::Order;
use crate::transfer::{self, Fetcher, Request};
use crate::{Error, Store, address, guard};

const MAX_MANIFEST_BYTES: usize = 256 << 10;

/// The plugin that a reference names, of at most `limit` bytes. The manifest is asked for each
/// time, so a moved tag or a revoked login counts; the layer is cached by its digest.
pub async fn pull_plugin(
    store: &Store,
    reference: &str,
    login: Option<Login>,
    plain_http: bool,
    limit: usize,
) -> Result<Bytes, Error> {
    let reference = parse(reference)?;
    let version = reference.digest().or(reference.tag()).unwrap_or("latest");
    let url = endpoint(&reference, plain_http, &format!("manifests/{version}"))?;
    let fetcher = store.fetcher();
    let mut authorization = None;
    let manifest = match manifest(fetcher, &url, None).await {
        Err(Error::Denied { status: 401, .. }) => {
            authorization = authorize(fetcher, &url, &reference, login).await?;
            manifest(fetcher, &url, authorization.as_deref()).await?
        }
        answered => answered?,
    };
    if let Some(pin) = reference.digest() {
        let pin = Checksum {
            sha256: pin.trim_start_matches("sha256:").to_owned(),
            witness: "the reference".into(),
        };
        pin.verify(&url, &sha256(&manifest))?;
    }

    let layer = wasm_layer(&manifest).map_err(|cause| Error::NotAPlugin {
        reference: reference.whole(),
        cause,
    })?;
    let expected = checksum::stated("the plugin's layer", &layer.digest, "the manifest")?;
    let url = endpoint(&reference, plain_http, &format!("blobs/{}", layer.digest))?;
    let request = authorized(url.clone(), authorization.as_deref())?;
    let order = Order {
        request,
        expected,
        archive: None,
        limit: limit as u64,
        s3: None,
    };
    let blob = store.obtain(order).await?.files.pop();
    let blob = blob.ok_or_else(|| Error::Missing {
        url: address::shown(&url),
    })?;
    transfer::within(&url, blob.size, limit as u64)?;
    // Unlike an artifact, it is not hashed again by a machine.
    let path = blob.path.clone();
    let read = store.in_cache(|_| std::fs::read(path).map(|content| (sha256(&content), content)));
    let (actual, content) = read.await?;
    if actual != blob.sha256 {
        store.forget(&blob).await;
        return Err(Error::failed(
            &url,
            "the cached copy was damaged, and has been dropped",
            true,
        ));
    }
    Ok(content.into())
}

async fn manifest(
    fetcher: &Fetcher,
    url: &Url,
    authorization: Option<&str>,
) -> Result<Vec<u8>, Error> {
    let request =
        authorized(url.clone(), authorization)?.with_header("accept", OCI_IMAGE_MEDIA_TYPE)?;
    fetcher.small(&request, MAX_MANIFEST_BYTES).await
}

fn authorized(url: Url, authorization: Option<&str>) -> Result<Request, Error> {
    let request = Request::new(url, None);
    match authorization {
        Some(value) => request.with_header("authorization", value),
        None => Ok(request),
    }
}

fn wasm_layer(manifest: &[u8]) -> Result<OciDescriptor, String> {
    let manifest: OciImageManifest = serde_json::from_slice(manifest)
        .map_err(|cause| one_line(format!("its manifest: {cause}")))?;
    let is_wasm = |layer: &OciDescriptor| {
        [LAYER_TYPE, WASM_LAYER_MEDIA_TYPE].contains(&layer.media_type.as_str())
    };
    let layers: Vec<_> = manifest.layers.into_iter().filter(is_wasm).collect();
    let [layer] = <[_; 1]>::try_from(layers)
        .map_err(|layers| format!("it has {} {LAYER_TYPE} layers, not one", layers.len()))?;
    Ok(layer)
}

/// Answers the registry's challenge with the value of an `Authorization` header.
async fn authorize(
    fetcher: &Fetcher,
    url: &Url,
    reference: &Reference,
    login: Option<Login>,
) -> Result<Option<String>, Error> {
    let basic = login.as_ref().map(Login::basic);
    let response = fetcher.http.get(url, &HeaderMap::new(), 0).await?;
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
        .append_pair(
            "scope",
            &format!("repository:{}:pull", reference.repository()),
        );
    let answer = fetcher
        .small(
            &authorized(realm.clone(), basic.as_deref())?,
            MAX_MANIFEST_BYTES,
        )
        .await?;
    let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
    let token = ["token", "access_token"]
        .iter()
        .find_map(|key| answer.get(key)?.as_str());
    let token = token.ok_or_else(|| Error::failed(&realm, "it gave no token", false))?;
    Ok(Some(format!("Bearer {token}")))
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
