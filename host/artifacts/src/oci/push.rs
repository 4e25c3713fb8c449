//! Publishes a plugin.

use bytes::Bytes;
use oci_client::Client;
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::OciDistributionError as Oci;
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use secrecy::ExposeSecret;
use serde_json::json;

use super::{CONFIG_TYPE, LAYER_TYPE, Login, parse, plugin_api};
use crate::{Error, address, guard, http};

/// Publishes a component under a reference.
pub async fn push_plugin(
    reference: &str,
    login: Option<Login>,
    plain_http: bool,
    bytes: Bytes,
) -> Result<(), Error> {
    let reference = parse(reference)?;
    let api = plugin_api(&reference, plain_http)?;
    let url = address::below(
        &api,
        &format!("{}/", reference.repository()),
        "the OCI reference",
    )?;
    guard::admit(&url, None)?;
    let explain = |cause| match cause {
        Oci::AuthenticationFailure(_)
        | Oci::UnauthorizedError { .. }
        | Oci::ServerError {
            code: 401 | 403, ..
        } => Error::Denied {
            url: address::shown(&url),
            status: 401,
        },
        Oci::RequestError(cause) => http::explain(&url, cause),
        cause => Error::failed(&url, cause, false),
    };

    http::choose_crypto();
    let client = Client::try_from(ClientConfig {
        protocol: if plain_http {
            ClientProtocol::Http
        } else {
            ClientProtocol::Https
        },
        user_agent: http::USER_AGENT,
        connect_timeout: Some(http::CONNECT_TIMEOUT),
        // It runs while a chunk goes up, too.
        read_timeout: Some(10 * http::READ_TIMEOUT),
        ..ClientConfig::default()
    });
    let auth = login.map_or(RegistryAuth::Anonymous, |login| {
        RegistryAuth::Basic(login.username, login.password.expose_secret().to_owned())
    });
    let layer = ImageLayer::new(bytes, LAYER_TYPE.into(), None);
    let config = json!({
        "created": jiff::Timestamp::now(),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [layer.sha256_digest()],
        "component": { "imports": [], "exports": [] },
    });
    let config = Config::new(config.to_string(), CONFIG_TYPE.into(), None);
    let layers = [layer];
    let mut manifest = OciImageManifest::build(&layers, &config, None);
    manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.into());
    client
        .map_err(explain)?
        .push(&reference, &layers, config, &auth, Some(manifest))
        .await
        .map_err(explain)?;
    Ok(())
}
