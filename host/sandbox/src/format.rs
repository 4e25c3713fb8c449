//! The forms in which a plugin arrives.

use std::io::{self, Read};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use ring::digest::SHA256;
use wasmparser::{Parser, Payload};

use crate::Error;
use crate::error::one_line;

/// The largest plugin, packed or unpacked.
pub const MAX_COMPONENT_BYTES: usize = 64 << 20;

/// The compiler runs outside the sandbox, and takes some hundreds of times a function's size.
pub(crate) const MAX_FUNCTION_BYTES: usize = 512 << 10;

/// `sha256:<hex>`. A plugin's digest is that of its uncompressed component.
pub fn digest(bytes: &[u8]) -> String {
    format!(
        "sha256:{}",
        hex::encode(ring::digest::digest(&SHA256, bytes))
    )
}

/// Wraps a core module that wit-bindgen made into a component.
pub fn componentize(core_module: &[u8]) -> Result<Vec<u8>, Error> {
    if !core_module.starts_with(b"\0asm") {
        return Err(Error::NotWasm);
    }
    wit_component::ComponentEncoder::default()
        .validate(true)
        .module(core_module)
        .and_then(|encoder| encoder.encode())
        .map_err(|cause| Error::WrongWorld(one_line(cause)))
}

/// The digest and the bytes of a component, plain or gzipped. Nothing of it is compiled or run.
pub async fn unpack(bytes: Bytes) -> Result<(String, Bytes), Error> {
    let unpack = move || component(bytes).map(|bytes| (digest(&bytes), bytes));
    tokio::task::spawn_blocking(unpack)
        .await
        .map_err(Error::engine)?
}

fn component(bytes: Bytes) -> Result<Bytes, Error> {
    if bytes.len() > MAX_COMPONENT_BYTES {
        return Err(Error::TooLarge);
    }
    let bytes = if bytes.starts_with(&[0x1f, 0x8b]) {
        gunzip(&bytes)?
    } else {
        bytes
    };
    match bytes.strip_prefix(b"\0asm") {
        Some([_, _, 1, 0, ..]) => check_functions(&bytes).map(|()| bytes),
        Some([_, _, 0, 0, ..]) => Err(Error::CoreModule),
        _ => Err(Error::NotWasm),
    }
}

fn check_functions(component: &[u8]) -> Result<(), Error> {
    for payload in Parser::new(0).parse_all(component) {
        let payload = payload.map_err(|cause| Error::Damaged(one_line(cause)))?;
        if matches!(payload, Payload::CodeSectionEntry(body) if body.as_bytes().len() > MAX_FUNCTION_BYTES)
        {
            return Err(Error::FunctionTooLarge);
        }
    }
    Ok(())
}

fn gunzip(packed: &[u8]) -> Result<Bytes, Error> {
    let damaged = |cause| Error::Damaged(format!("gzip: {cause}"));
    // Measured first, so that a bomb costs no memory.
    let mut bounded = MultiGzDecoder::new(packed).take(MAX_COMPONENT_BYTES as u64 + 1);
    let size = io::copy(&mut bounded, &mut io::sink()).map_err(damaged)? as usize;
    if size > MAX_COMPONENT_BYTES {
        return Err(Error::TooLarge);
    }
    let mut plain = vec![0; size];
    MultiGzDecoder::new(packed)
        .read_exact(&mut plain)
        .map_err(damaged)?;
    Ok(plain.into())
}
