//! Takes the wanted members out of a tar archive. No name in it ever becomes a path here.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::cache::Incoming;
use crate::staging::{self, Staged};

const MAX_ENTRIES: usize = 10_000;
/// Each member in use holds a file descriptor.
const MAX_MEMBERS: usize = 256;
/// The tar crate reads long names and attributes into memory.
const MAX_HEADER_BYTES: u64 = 64 << 10;
const MAX_NAME_BYTES: usize = 1024;
/// An archive may unpack to this many times its size, or to `ALWAYS_ALLOWED_BYTES`.
const MAX_RATIO: u64 = 20;
const ALWAYS_ALLOWED_BYTES: u64 = 256 << 20;
const LISTED_NAMES: usize = 30;

/// The members in `wanted`, in that order; or all regular files, by name, if it is empty.
pub(crate) fn extract(
    archive: &Staged,
    wanted: &[String],
    folder: &Path,
) -> io::Result<Vec<Incoming>> {
    let mut packed = BufReader::with_capacity(64 << 10, archive.file.reopen()?);
    let plain: Box<dyn Read> = match packed.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(packed)),
        _ => Box::new(packed),
    };
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut tar = tar::Archive::new(Metered {
        plain,
        allowance: &allowance,
    });
    let limit = archive
        .size
        .saturating_mul(MAX_RATIO)
        .max(ALWAYS_ALLOWED_BYTES);
    let (mut unpacked, mut names, mut found) = (0u64, Vec::new(), BTreeMap::new());

    for (count, entry) in tar.entries()?.enumerate() {
        // The tar crate's message would quote the file.
        let mut entry = entry.map_err(|_| {
            invalid("it is not a tar archive, or has a damaged or oversized header")
        })?;
        unpacked = unpacked.saturating_add(entry.size());
        if unpacked > limit || count >= MAX_ENTRIES {
            return Err(invalid(format!(
                "it unpacks past the limit of {limit} bytes and {MAX_ENTRIES} entries"
            )));
        }
        let name = member_name(&entry.path_bytes())?;
        let regular = entry.header().entry_type().is_file() && !name.is_empty();
        allowance.set(entry.size());
        if regular && (wanted.is_empty() || wanted.contains(&name)) {
            let (mode, size) = (entry.header().mode()? & 0o777, entry.size());
            let staged = staging::stage(folder, |out| staging::copy(&mut entry, out))?;
            if staged.size != size {
                return Err(invalid(format!("it ends within {name}")));
            }
            found.insert(
                name.clone(),
                Incoming {
                    member: Some(name.clone()),
                    mode,
                    staged,
                },
            );
        } else {
            staging::copy(&mut entry, &mut io::sink())?;
        }
        if found.len() > MAX_MEMBERS {
            return Err(invalid(format!(
                "it has more than the limit of {MAX_MEMBERS} wanted files"
            )));
        }
        if regular && names.len() <= LISTED_NAMES {
            names.push(if names.len() < LISTED_NAMES {
                name
            } else {
                "and more".into()
            });
        }
        allowance.set(MAX_HEADER_BYTES);
    }

    if names.is_empty() {
        return Err(invalid("it holds no regular file"));
    }
    if let Some(missing) = wanted.iter().find(|name| !found.contains_key(*name)) {
        return Err(invalid(format!(
            "it has no file {missing}; it has {}",
            names.join(", ")
        )));
    }
    let mut members: Vec<_> = wanted
        .iter()
        .filter_map(|name| found.remove(name))
        .collect();
    members.extend(found.into_values());
    Ok(members)
}

/// A name without `./` and doubled slashes, which cannot leave the folder that it is put in.
fn member_name(raw: &[u8]) -> io::Result<String> {
    let name = str::from_utf8(raw)
        .ok()
        .filter(|name| name.len() <= MAX_NAME_BYTES && !name.contains(char::is_control));
    let name = name.ok_or_else(|| invalid("a name in it is too long or is not plain text"))?;
    let parts: Vec<_> = name
        .split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    if name.starts_with('/') || parts.contains(&"..") {
        return Err(invalid(format!("its member {name} points outside it")));
    }
    Ok(parts.join("/"))
}

fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

/// A reader whose allowance can be renewed while the tar crate holds it.
struct Metered<'a> {
    plain: Box<dyn Read>,
    allowance: &'a Cell<u64>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.plain.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance
            .set(left.ok_or_else(|| invalid("a header in it is oversized"))?);
        Ok(count)
    }
}
