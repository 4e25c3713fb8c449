//! Pulls a plugin.

use bytes::Bytes;
use oci_client::manifest::{
    OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest, WASM_LAYER_MEDIA_TYPE,
};

use super::repository::Repository;
use super::{LAYER_TYPE, Login, parse, plugin_api};
use crate::error::one_line;
use crate::{Error, Store};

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
    let api = plugin_api(&reference, plain_http)?;
    let repository = Repository::new(store, api, reference.repository(), login, None);
    let manifest = repository.manifest(version, OCI_IMAGE_MEDIA_TYPE).await?;
    let layer = wasm_layer(&manifest).map_err(|cause| Error::NotAPlugin {
        reference: reference.whole(),
        cause,
    })?;
    let blob = repository.blob(&layer.digest, limit as u64).await?;
    Ok(blob.read().await?.into())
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
