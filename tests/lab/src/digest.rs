//! SHA-256 in hexadecimal.

use std::io::{self, Read};

use ring::digest::{Context, SHA256};

/// The SHA-256 of all that `reader` yields.
pub fn sha256(mut reader: impl Read) -> io::Result<String> {
    let mut context = Context::new(&SHA256);
    let mut buffer = vec![0; 1 << 16];
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(hex::encode(context.finish())),
            length => context.update(&buffer[..length]),
        }
    }
}
