//! The schema of a plugin's settings. The plugin wrote it, yet it is evaluated outside the
//! sandbox, so its cost is bounded first.

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::{Value, json};

use crate::Error;
use crate::error::one_line;

const MAX_VALUES: usize = 10_000;
const MAX_DEPTH: usize = 48;
const MAX_PATTERN_BYTES: usize = 256 << 10;
const MAX_PATTERNS: usize = 64;
const MAX_FAULTS: usize = 50;

/// None stands for a plugin that takes no settings.
pub(crate) struct Schema(Option<Validator>);

impl Schema {
    pub fn compile(schema: Option<&Value>) -> Result<Self, Error> {
        let Some(schema) = schema else {
            return Ok(Self(None));
        };
        let invalid = |cause: String| {
            Error::BadDescription(format!("its settings schema {}", one_line(cause)))
        };
        Cost {
            root: schema,
            values: 0,
            patterns: 0,
        }
        .add(schema, 0, 1)
        .map_err(invalid)?;
        jsonschema::options()
            .offline()
            .with_draft(Draft::Draft202012)
            .with_pattern_options(PatternOptions::regex().size_limit(MAX_PATTERN_BYTES))
            .build(schema)
            .map(|validator| Self(Some(validator)))
            .map_err(|cause| invalid(format!("does not compile: {cause}")))
    }

    /// All that is wrong with `settings`, each with its path.
    pub fn faults(&self, settings: &Value) -> Vec<String> {
        let empty = json!({});
        let settings = if settings.is_null() { &empty } else { settings };
        match &self.0 {
            _ if !settings.is_object() => vec!["settings: must be an object".into()],
            None if *settings == empty => Vec::new(),
            None => vec!["settings: the plugin takes none".into()],
            Some(validator) => validator
                .iter_errors(settings)
                .take(MAX_FAULTS)
                .map(|fault| one_line(format!("settings{}: {fault}", fault.instance_path())))
                .collect(),
        }
    }
}

/// The size of a schema with every reference written out.
struct Cost<'a> {
    root: &'a Value,
    values: usize,
    patterns: usize,
}

impl<'a> Cost<'a> {
    fn add(&mut self, value: &'a Value, depth: usize, weight: usize) -> Result<(), String> {
        self.values += weight;
        if depth > MAX_DEPTH {
            return Err(format!(
                "refers to itself, or is nested more than {MAX_DEPTH} deep"
            ));
        }
        if self.values > MAX_VALUES || self.patterns > MAX_PATTERNS {
            return Err(format!(
                "expands to more than {MAX_VALUES} values or {MAX_PATTERNS} patterns"
            ));
        }
        match value {
            Value::Array(items) => items
                .iter()
                .try_for_each(|item| self.add(item, depth + 1, weight)),
            Value::Object(keywords) => {
                // These keywords evaluate their siblings a second time.
                let twice = keywords
                    .keys()
                    .any(|keyword| keyword.starts_with("unevaluated"));
                let weight = if twice { weight * 2 } else { weight };
                keywords.iter().try_for_each(|(keyword, value)| {
                    let value = self.follow(keyword, value, depth)?;
                    self.add(value, depth + 1, weight)
                })
            }
            _ => Ok(()),
        }
    }

    /// The value that a keyword brings in.
    fn follow(
        &mut self,
        keyword: &str,
        value: &'a Value,
        depth: usize,
    ) -> Result<&'a Value, String> {
        match (keyword, value) {
            ("$ref", Value::String(target)) => {
                let pointer = target
                    .strip_prefix('#')
                    .filter(|pointer| !pointer.contains('%'));
                return pointer
                    .and_then(|pointer| self.root.pointer(pointer))
                    .ok_or_else(|| {
                        format!(
                            "has the $ref {target}, which is not a pointer into the schema itself"
                        )
                    });
            }
            ("$id" | "$schema", _) if depth == 0 => {}
            // With these, a reference could lead elsewhere than was measured.
            ("$id" | "$schema" | "$dynamicRef" | "$recursiveRef", Value::String(_)) => {
                return Err(format!("uses {keyword} where that is not supported"));
            }
            ("pattern", Value::String(_)) => self.patterns += 1,
            ("patternProperties", Value::Object(patterns)) => self.patterns += patterns.len(),
            _ => {}
        }
        Ok(value)
    }
}
