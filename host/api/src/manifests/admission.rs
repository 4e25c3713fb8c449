//! What the API server does to an object: prune nulls, fill defaults, validate.

use std::collections::BTreeSet;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::CustomResourceExt;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{MAX_PROBLEMS, nearest};
use crate::{rules, shared};

/// What is wrong with the field at `path`.
pub(super) struct Finding {
    pub path: Vec<String>,
    pub cause: String,
    pub remedy: String,
}

/// The schema of one kind.
pub(super) struct Admission {
    schema: Value,
    validator: Validator,
}

impl Admission {
    /// For one of our kinds, from its CRD.
    pub fn custom<K: CustomResourceExt>() -> Result<Self, String> {
        let mut schema = json!(K::crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
        schema["properties"]["apiVersion"] = json!({});
        schema["properties"]["kind"] = json!({});
        schema["properties"]["metadata"] = schema_of::<ObjectMeta>();
        Self::new(schema)
    }

    /// For one of Kubernetes' own kinds.
    pub fn built_in<K: JsonSchema>() -> Result<Self, String> {
        Self::new(schema_of::<K>())
    }

    fn new(schema: Value) -> Result<Self, String> {
        let validator = jsonschema::draft7::new(&schema).map_err(|error| error.to_string())?;
        Ok(Self { schema, validator })
    }

    /// Makes `object` what the API server would store, or says why it would not.
    pub fn admit(&self, object: &mut Value) -> Vec<Finding> {
        let mut walk = Walk::default();
        walk.value(&self.schema, object);
        let errors = self.validator.iter_errors(object).take(MAX_PROBLEMS);
        walk.findings.extend(errors.map(|error| explain(&error)));
        walk.findings
    }
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Applies what Kubernetes adds to JSON Schema.
#[derive(Default)]
struct Walk {
    path: Vec<String>,
    findings: Vec<Finding>,
}

impl Walk {
    fn value(&mut self, schema: &Value, value: &mut Value) {
        match value {
            Value::Object(fields) => self.object(schema, fields),
            Value::Array(items) => self.list(schema, items),
            Value::String(text) if schema["format"] == "byte" => self.base64(text),
            _ => {}
        }
        for used in schema["x-kubernetes-validations"]
            .as_array()
            .into_iter()
            .flatten()
        {
            for rule in rules::ALL.iter().filter(|rule| used["rule"] == rule.rule) {
                if !(rule.holds)(value) {
                    self.report(
                        format!("{} {}", dotted(&self.path), rule.message),
                        "correct it",
                    );
                }
            }
        }
    }

    fn object(&mut self, schema: &Value, fields: &mut Map<String, Value>) {
        let Some(known) = schema["properties"].as_object() else {
            if let Some(schema) = schema.get("additionalProperties") {
                fields.retain(|_, value| !value.is_null());
                fields
                    .iter_mut()
                    .for_each(|(key, value)| self.part(key, schema, value));
            }
            return;
        };
        for (key, value) in fields.iter_mut() {
            match known.get(key) {
                Some(_) if value.is_null() => {}
                Some(schema) => self.part(key, schema, value),
                None => self.unknown(key, value, known),
            }
        }
        fields.retain(|_, value| !value.is_null());
        for (key, schema) in known {
            if let Some(default) = schema.get("default") {
                fields.entry(key).or_insert_with(|| default.clone());
            }
        }
    }

    fn list(&mut self, schema: &Value, items: &mut [Value]) {
        let key = schema["x-kubernetes-list-map-keys"][0].as_str();
        let mut seen = BTreeSet::new();
        for (index, item) in items.iter_mut().enumerate() {
            self.path.push(index.to_string());
            self.value(&schema["items"], item);
            if let Some(key) = key
                && let Some(name) = item[key].as_str()
                && !seen.insert(name.to_owned())
            {
                let cause = format!("{} has the {key} of an earlier entry", dotted(&self.path));
                self.report(cause, "merge the two");
            }
            self.path.pop();
        }
    }

    fn base64(&mut self, text: &mut String) {
        text.retain(|c| !matches!(c, '\r' | '\n'));
        if ByteString::deserialize(json!(text)).is_err() {
            let cause = format!("{} is not base64", dotted(&self.path));
            self.report(cause, "encode it, or in a Secret move it to `stringData`");
        }
    }

    fn part(&mut self, key: &str, schema: &Value, value: &mut Value) {
        self.path.push(key.to_owned());
        self.value(schema, value);
        self.path.pop();
    }

    fn unknown(&mut self, key: &str, value: &Value, known: &Map<String, Value>) {
        if self.findings.len() >= MAX_PROBLEMS {
            return;
        }
        let names = || known.keys().map(String::as_str);
        let near = nearest(key, names());
        // A password with a stray comma or no space after its colon turns into a key.
        let is_name = key.len() <= 40
            && key
                .chars()
                .all(|c| c.is_ascii_alphabetic() || "-_".contains(c));
        let what = if is_name && (near.is_some() || !value.is_null()) {
            format!("no field `{key}`")
        } else {
            "no such field".to_owned()
        };
        let cause = format!("{} has {what}", dotted(&self.path));
        let remedy = match near {
            Some(name) => format!("write `{name}`, if that is what you mean"),
            None => format!(
                "check its indentation; the fields here are {}",
                names().collect::<Vec<_>>().join(", ")
            ),
        };
        self.path.push(key.to_owned());
        self.report(cause, remedy);
        self.path.pop();
    }

    fn report(&mut self, cause: String, remedy: impl Into<String>) {
        if self.findings.len() < MAX_PROBLEMS {
            self.findings.push(Finding {
                path: self.path.clone(),
                cause,
                remedy: remedy.into(),
            });
        }
    }
}

fn explain(error: &ValidationError<'_>) -> Finding {
    let path: Vec<String> = error
        .instance_path()
        .iter()
        .map(|part| part.to_string())
        .collect();
    let field = dotted(&path);
    let in_general = || error.masked_with(field.as_str()).to_string();
    let (cause, remedy) = match error.kind() {
        ValidationErrorKind::Required { property } => (
            format!(
                "{field} lacks the field `{}`",
                property.as_str().unwrap_or_default()
            ),
            "add it",
        ),
        ValidationErrorKind::Pattern { pattern } => (
            format!("{field} is not {}", shared::meaning_of(pattern)),
            "correct it",
        ),
        ValidationErrorKind::Type { .. } => match error.instance().as_ref() {
            Value::Number(_) | Value::Bool(_) => (
                in_general(),
                "correct it; text that looks like a number or a boolean needs quotes",
            ),
            Value::String(_) => (
                in_general(),
                "correct it; a number or a boolean takes no quotes, and a list's items start with `- `",
            ),
            _ => (in_general(), "correct it, and check its indentation"),
        },
        _ => (in_general(), "correct it"),
    };
    Finding {
        path,
        cause,
        remedy: remedy.to_owned(),
    }
}

/// A path as Kubernetes writes it: `spec.nodes.instances[0].name`.
fn dotted(path: &[String]) -> String {
    let Some((first, rest)) = path.split_first() else {
        return "the object".to_owned();
    };
    rest.iter()
        .fold(first.clone(), |text, part| match part.parse::<usize>() {
            Ok(index) => format!("{text}[{index}]"),
            Err(_) => format!("{text}.{}", part.escape_debug()),
        })
}
