//! The `write_files` module.

use serde_json::Value;

use crate::action::{Action, DEFAULT_MODE, Existing, Owner, Write};
use crate::decode::{self, GunzipFailure};
use crate::field::{Field, Keys};
use crate::limits::Budget;
use crate::{Error, Limit, yaml};

#[derive(Default)]
pub struct Files {
    pub early: Vec<Action>,
    /// Written once users and mounts exist.
    pub deferred: Vec<Action>,
}

pub fn read(module: &Field, budget: &mut Budget) -> Result<Files, Error> {
    let mut files = Files::default();
    for entry in module.list() {
        entry.map(|keys| {
            let stage = if keys.is_true("defer") {
                &mut files.deferred
            } else {
                &mut files.early
            };
            stage.extend(file(keys, budget)?.map(Action::Write));
            Ok::<_, Error>(())
        })?;
    }
    Ok(files)
}

fn file(keys: &Keys, budget: &mut Budget) -> Result<Option<Write>, Error> {
    let content = content(keys, budget)?;
    let mode = mode(&keys.get("permissions"));
    let owner = owner(&keys.get("owner"));
    let existing = if keys.is_true("append") {
        Existing::Append
    } else {
        Existing::Overwrite
    };
    // Some providers emit an entry with nothing in it.
    let blank = content.trim_ascii().is_empty();
    let path = if blank {
        keys.get("path")
    } else {
        keys.get("path").required()
    };
    Ok(path.path().map(|path| Write {
        owner,
        owns_parents: true,
        existing,
        ..Write::new(path, content, mode)
    }))
}

fn content(keys: &Keys, budget: &mut Budget) -> Result<Vec<u8>, Error> {
    let encoding = keys.get("encoding");
    let name = encoding
        .text()
        .unwrap_or_default()
        .trim()
        .to_ascii_lowercase();
    let (base64, gzip) = match name.as_str() {
        "" | "text/plain" => (false, false),
        "b64" | "base64" => (true, false),
        "gz" | "gzip" => (false, true),
        "gz+b64" | "gz+base64" | "gzip+b64" | "gzip+base64" => (true, true),
        _ => encoding
            .wrong("must be base64, gzip, gzip+base64 or text/plain")
            .unwrap_or_default(),
    };
    let field = keys.get("content");
    let unbase64 = |text: &[u8]| {
        decode::base64(text)
            .or_else(|| field.wrong("is not valid base64"))
            .unwrap_or_default()
    };
    let mut bytes = match (field.value, field.value.get(yaml::BINARY)) {
        (Value::String(text), _) => text.clone().into_bytes(),
        (_, Some(Value::String(text))) => unbase64(text.as_bytes()),
        _ => field
            .wrong("is not text to YAML: put it in quotes")
            .unwrap_or_default(),
    };
    if base64 {
        bytes = unbase64(&bytes);
    }
    if gzip && !bytes.is_empty() {
        bytes = match decode::gunzip(&bytes, budget.left()) {
            Ok(plain) => plain,
            Err(GunzipFailure::TooLarge) => return Err(Error::TooLarge(Limit::Content)),
            Err(GunzipFailure::Damaged) => field
                .wrong("is not valid gzip (as text, it needs gzip+base64)")
                .unwrap_or_default(),
        };
    }
    budget.spend(bytes.len())?;
    Ok(bytes)
}

/// Text is octal. A number is taken as it is, so a bare `644` is not `0644`.
fn mode(field: &Field) -> u32 {
    let mode = match field.value {
        Value::String(text) => u32::from_str_radix(text.trim().trim_start_matches("0o"), 8).ok(),
        other => other.as_u64().and_then(|number| number.try_into().ok()),
    };
    mode.filter(|&mode| mode <= 0o7777)
        .or_else(|| field.wrong("must be an octal mode such as '0644'"))
        .unwrap_or(DEFAULT_MODE)
}

fn owner(field: &Field) -> Owner {
    let Some(text) = field.scalar() else {
        return Owner::root();
    };
    let part = |name: &str| match name.trim().to_ascii_lowercase().as_str() {
        "" | "-1" | "none" => None,
        _ => field.checked_account(name),
    };
    let (user, group) = text.split_once(':').unwrap_or((&text, ""));
    Owner {
        user: part(user),
        group: part(group),
    }
}
