//! YAML 1.1 as PyYAML, and so cloud-init, reads it: `0644` is octal, `yes` is true, and the last
//! of two equal keys wins. Floats and dates stay text.

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, StrInput, Tag};

use crate::{Error, Limit};

/// The only key of the map that stands for a `!!binary` scalar. Its value is the base64 text.
pub const BINARY: &str = "!!binary";

/// Reads one document. An empty one is null.
pub fn parse(text: &str) -> Result<Value, Error> {
    let options = granit_parser::options! {
        block_scalar_eof_without_line_feed: true,
        emit_comments: false,
    };
    let mut reader = Reader {
        parser: Parser::new_from_str_with_options(text, options),
        line: 1,
        anchors: HashMap::new(),
        used: Size::default(),
        anchored: Size::default(),
        deepest: 0,
    };
    let Some(document) = reader.value(0)? else {
        return Ok(Value::Null);
    };
    match reader.value(0)? {
        None => Ok(document),
        Some(_) => Err(reader.invalid("there is a second document")),
    }
}

#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
}

impl Size {
    /// A list or a map, less what it holds.
    const COLLECTION: Self = Self {
        values: 1,
        bytes: 0,
    };

    fn add(&mut self, more: Self) -> Result<(), Error> {
        self.values += more.values;
        self.bytes += more.bytes;
        Limit::Values.check(self.values)?;
        Limit::Document.check(self.bytes)
    }
}

struct Anchored {
    value: Value,
    size: Size,
    height: usize,
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    line: usize,
    anchors: HashMap<usize, Anchored>,
    used: Size,
    /// Anchors inside anchors hold copies of the same values.
    anchored: Size,
    deepest: usize,
}

impl Reader<'_> {
    /// The next value, or none at the end of a collection or of the text.
    fn value(&mut self, depth: usize) -> Result<Option<Value>, Error> {
        let before = self.used;
        let deepest_outside = std::mem::replace(&mut self.deepest, 0);
        let found = self.anchor_and_value(depth)?;
        let height = self.deepest.saturating_sub(depth);
        self.deepest = self.deepest.max(deepest_outside);
        let Some((anchor, value)) = found else {
            return Ok(None);
        };
        if anchor != 0 {
            let size = Size {
                values: self.used.values - before.values,
                bytes: self.used.bytes - before.bytes,
            };
            self.anchored.add(size)?;
            self.anchors.insert(
                anchor,
                Anchored {
                    value: value.clone(),
                    size,
                    height,
                },
            );
        }
        Ok(Some(value))
    }

    fn anchor_and_value(&mut self, depth: usize) -> Result<Option<(usize, Value)>, Error> {
        while let Some(next) = self.parser.next() {
            let (event, span) = next.map_err(|error| {
                self.line = error.marker().line();
                self.invalid(&error.info())
            })?;
            self.line = span.start.line();
            return Ok(Some(match event {
                Event::Scalar {
                    value,
                    style,
                    anchor_id,
                    tag,
                    ..
                } => {
                    self.count(
                        Size {
                            values: 1,
                            bytes: value.len(),
                        },
                        depth,
                    )?;
                    (anchor_id, self.scalar(&value, style, tag.as_deref())?)
                }
                Event::SequenceStart { anchor_id, .. } => (anchor_id, self.list(depth + 1)?),
                Event::MappingStart { anchor_id, .. } => (anchor_id, self.map(depth + 1)?),
                Event::Alias { anchor_id, .. } => (0, self.alias(anchor_id, depth)?),
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Ok(None),
                _ => continue,
            }));
        }
        Ok(None)
    }

    fn count(&mut self, size: Size, depth: usize) -> Result<(), Error> {
        self.deepest = self.deepest.max(depth);
        Limit::Nesting.check(depth)?;
        self.used.add(size)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, Error> {
        let Some(Anchored {
            value,
            size,
            height,
        }) = self.anchors.get(&anchor)
        else {
            return Err(self.invalid("an alias lies inside its own anchor"));
        };
        let value = value.clone();
        self.count(*size, depth + height)?;
        Ok(value)
    }

    fn list(&mut self, depth: usize) -> Result<Value, Error> {
        self.count(Size::COLLECTION, depth)?;
        let mut items = Vec::new();
        while let Some(item) = self.value(depth)? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn map(&mut self, depth: usize) -> Result<Value, Error> {
        self.count(Size::COLLECTION, depth)?;
        let mut map = Map::new();
        while let Some(key) = self.value(depth)? {
            let value = self.value(depth)?.unwrap_or_default();
            match key {
                Value::String(key) if key == "<<" => self.merge(&mut map, value)?,
                Value::String(key) => drop(map.insert(key, value)),
                Value::Array(_) | Value::Object(_) => {
                    return Err(self.invalid("a key is a list or a map"));
                }
                other => drop(map.insert(other.to_string(), value)),
            }
        }
        Ok(Value::Object(map))
    }

    fn merge(&self, map: &mut Map<String, Value>, defaults: Value) -> Result<(), Error> {
        match defaults {
            Value::Array(several) => several.into_iter().try_for_each(|one| self.merge(map, one)),
            Value::Object(entries) => {
                for (key, value) in entries {
                    map.entry(key).or_insert(value);
                }
                Ok(())
            }
            _ => Err(self.invalid("<< needs a map")),
        }
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, Error> {
        let Some(tag) = tag else {
            return Ok(if matches!(style, ScalarStyle::Plain { .. }) {
                plain(text)
            } else {
                text.into()
            });
        };
        match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
            Some("binary") => Ok(json!({ BINARY: text })),
            Some("str") => Ok(text.into()),
            Some("int" | "bool" | "null" | "float") => Ok(plain(text)),
            _ => Err(self.invalid("a tag is unknown")),
        }
    }

    fn invalid(&self, reason: &str) -> Error {
        Error::Syntax {
            language: "YAML",
            line: self.line,
            reason: reason.to_owned(),
        }
    }
}

fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ => integer(text).map_or_else(|| text.into(), Value::from),
    }
}

fn integer(text: &str) -> Option<i64> {
    let unsigned = text.trim_prefix(['-', '+']);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) || unsigned.contains(['-', '+']) {
        return None;
    }
    let read = |digits: &str, radix| i64::from_str_radix(&digits.replace('_', ""), radix).ok();
    let magnitude = if let Some(digits) = unsigned.strip_prefix("0x") {
        read(digits, 16)?
    } else if let Some(digits) = unsigned.strip_prefix("0b") {
        read(digits, 2)?
    } else if unsigned.starts_with('0') {
        read(unsigned, 8)?
    } else {
        let mut places = unsigned.split(':');
        let first = read(places.next()?, 10)?;
        places.try_fold(first, |sum, place| {
            let sixtieths = place
                .parse::<i64>()
                .ok()
                .filter(|&n| n < 60 && place.len() <= 2)?;
            sum.checked_mul(60)?.checked_add(sixtieths)
        })?
    };
    Some(if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    })
}
