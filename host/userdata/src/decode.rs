//! Gzip, base64 and text, as cloud-init reads them.

use std::io::Read;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use crate::{Error, Limit};

/// Why gzip data could not be unpacked.
pub enum GunzipFailure {
    Damaged,
    TooLarge,
}

impl GunzipFailure {
    pub fn into_error(self, place: &str, limit: Limit) -> Error {
        match self {
            Self::Damaged => Error::refused(place, "is not valid gzip"),
            Self::TooLarge => Error::TooLarge(limit),
        }
    }
}

pub fn is_gzip(data: &[u8]) -> bool {
    data.starts_with(&[0x1f, 0x8b])
}

pub fn gunzip(data: &[u8], most: usize) -> Result<Vec<u8>, GunzipFailure> {
    let mut plain = Vec::new();
    flate2::read::MultiGzDecoder::new(data)
        .take(most as u64 + 1)
        .read_to_end(&mut plain)
        .map_err(|_| GunzipFailure::Damaged)?;
    if plain.len() > most {
        return Err(GunzipFailure::TooLarge);
    }
    Ok(plain)
}

/// Skips characters outside the alphabet, as Python does.
pub fn base64(text: &[u8]) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new()
            .with_decode_allow_trailing_bits(true)
            .with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    let in_alphabet = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    LENIENT
        .decode(text.iter().copied().filter(in_alphabet).collect::<Vec<_>>())
        .ok()
}

pub fn text(data: &[u8]) -> Result<&str, Error> {
    str::from_utf8(data).map_err(|error| Error::Syntax {
        language: "UTF-8",
        line: 1 + data
            .iter()
            .take(error.valid_up_to())
            .filter(|&&byte| byte == b'\n')
            .count(),
        reason: "a byte is not part of a character".to_owned(),
    })
}

/// What follows `prefix`, ignoring case and leading space.
pub fn after_prefix<'a>(data: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let (head, rest) = data.trim_ascii_start().split_at_checked(prefix.len())?;
    head.eq_ignore_ascii_case(prefix.as_bytes()).then_some(rest)
}
