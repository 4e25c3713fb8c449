//! YAML text to JSON values that remember their lines.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{Error, NonFiniteFloatPolicy, Spanned};

use super::Problem;

/// Enough for a KKHost and a Secret for each node of the largest cluster.
const MAX_DOCUMENTS: usize = 20_000;

/// A value, and where its parts are written.
#[derive(Default)]
pub(super) struct Located {
    pub value: Value,
    pub lines: Lines,
}

/// The line of a value, and those of its parts by key or index.
#[derive(Default)]
pub(super) struct Lines {
    pub line: u64,
    pub parts: BTreeMap<String, Lines>,
}

impl Lines {
    /// The line of the part at `path`, or of its nearest parent that is written.
    pub fn of(&self, path: &[String]) -> u64 {
        let Some((first, rest)) = path.split_first() else {
            return self.line;
        };
        self.parts
            .get(first)
            .map_or(self.line, |part| part.of(rest))
    }
}

/// The documents of a file, less the empty ones.
pub(super) fn documents(file: &str, bytes: &[u8]) -> Result<Vec<Located>, Problem> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = bytes
            .iter()
            .take(error.valid_up_to())
            .filter(|byte| **byte == b'\n')
            .count();
        Problem::at(
            file,
            line as u64 + 1,
            "it is not UTF-8 text",
            "save it as UTF-8",
        )
    })?;
    // Files that were joined into one keep their byte-order marks.
    let text = text.replace("\n\u{feff}", "\n");
    let options = serde_saphyr::options! {
        with_snippet: false,
        null_as_string: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        budget: serde_saphyr::budget! {
            max_documents: MAX_DOCUMENTS,
            max_merge_keys: MAX_DOCUMENTS,
            // One login that thousands of hosts refer to is no attack.
            enforce_alias_anchor_ratio: false,
        },
    };
    let documents: Vec<Spanned<Located>> = serde_saphyr::from_multiple_with_options(&text, options)
        .map_err(|error| explain(file, &text, &error))?;
    Ok(documents.into_iter().map(on_its_line).collect())
}

fn on_its_line(spanned: Spanned<Located>) -> Located {
    let mut located = spanned.value;
    located.lines.line = spanned.defined.line();
    located
}

/// Only the parser's own messages are passed on: the others may quote the file.
fn explain(file: &str, text: &str, error: &Error) -> Problem {
    const QUOTE: &str = "check the indentation, and put values with special characters in quotes";
    let (cause, remedy) = match error.original_error() {
        Error::DuplicateMappingKey { .. } => (
            "a key is given twice".to_owned(),
            "remove one, or put `---` between two objects",
        ),
        Error::UnknownAnchor { .. } => (
            "an alias has no anchor".to_owned(),
            "define the anchor earlier in the same document, or quote a value that starts with `*`",
        ),
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => (
            "it is too large or too deep once its aliases are expanded".to_owned(),
            "keep a file below 20,000 documents, a million values and 64 levels",
        ),
        Error::ExternalMessage { msg, .. } if text.contains('\u{a0}') => (
            format!("it is not valid YAML: {msg}"),
            "replace the file's no-break spaces, which copying from a web page brings, by plain ones",
        ),
        Error::ExternalMessage { msg, .. } => (format!("it is not valid YAML: {msg}"), QUOTE),
        _ => ("it is not YAML that Kubernetes takes".to_owned(), QUOTE),
    };
    match error.location() {
        Some(location) => Problem::at(file, location.line(), cause, remedy),
        None => Problem::new(file, cause, remedy),
    }
}

impl<'de> Deserialize<'de> for Located {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

fn scalar<E>(value: impl Into<Value>) -> Result<Located, E> {
    Ok(Located {
        value: value.into(),
        lines: Lines::default(),
    })
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Located;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Located, E> {
        scalar(())
    }

    fn visit_none<E>(self) -> Result<Located, E> {
        scalar(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Located, E> {
        scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Located, E> {
        scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Located, E> {
        scalar(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Located, E> {
        // kubectl sends `3e10` as an integer.
        let whole = value as i64;
        if whole as f64 == value {
            scalar(whole)
        } else {
            scalar(value)
        }
    }

    fn visit_str<E>(self, value: &str) -> Result<Located, E> {
        scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Located, A::Error> {
        let (mut values, mut lines) = (Vec::new(), Lines::default());
        while let Some(item) = items.next_element()?.map(on_its_line) {
            lines.parts.insert(values.len().to_string(), item.lines);
            values.push(item.value);
        }
        Ok(Located {
            value: values.into(),
            lines,
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Located, A::Error> {
        let (mut values, mut lines) = (Map::new(), Lines::default());
        while let Some((key, mut part)) = entries.next_entry::<Spanned<String>, Located>()? {
            part.lines.line = key.defined.line();
            lines.parts.insert(key.value.clone(), part.lines);
            values.insert(key.value, part.value);
        }
        Ok(Located {
            value: values.into(),
            lines,
        })
    }
}
