//! A table of fields for each kind, from its CRD.

use std::collections::HashMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::cell;

/// The reference part of docs/api.md.
pub fn render(crds: &[CustomResourceDefinition]) -> String {
    let mut page = Page::default();
    for crd in crds {
        let names = &crd.spec.names;
        let schema = &json!(crd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        page.text += &format!(
            "\n## {}\n\n{} Short name: `{}`.\n\n| Field | Type | Meaning |\n|---|---|---|\n",
            names.kind,
            cell(schema["description"].as_str().unwrap_or_default()),
            names.short_names.clone().unwrap_or_default().join("`, `"),
        );
        for part in ["spec", "status"] {
            page.fields(&names.kind, part, &schema["properties"][part]);
        }
    }
    page.text
}

#[derive(Default)]
struct Page {
    text: String,
    /// Where each object was first written out, by the names of its fields.
    shown: HashMap<Vec<String>, String>,
}

impl Page {
    fn fields(&mut self, kind: &str, path: &str, object: &Value) {
        let Some(fields) = object["properties"].as_object() else {
            return;
        };
        let place = format!("[{kind}](#{})'s `{path}`", kind.to_lowercase());
        self.shown
            .entry(fields.keys().cloned().collect())
            .or_insert(place);
        for (name, schema) in fields {
            let is_required = object["required"]
                .as_array()
                .is_some_and(|all| all.contains(&json!(name)));
            self.field(kind, &format!("{path}.{name}"), schema, is_required);
        }
    }

    fn field(&mut self, kind: &str, path: &str, schema: &Value, is_required: bool) {
        let (inner_path, inner) = match schema.get("items") {
            Some(items) => (format!("{path}[]"), items),
            None => (path.to_owned(), schema),
        };
        let elsewhere = self.described_elsewhere(inner);
        let notes = [
            is_required.then(|| "Required.".to_owned()),
            schema["description"].as_str().map(cell),
            schema["default"]
                .as_str()
                .map(|default| format!("Default: `{default}`.")),
            elsewhere.clone(),
        ];
        let notes: Vec<String> = notes.into_iter().flatten().collect();
        self.text += &format!(
            "| `{path}` | {} | {} |\n",
            type_name(schema),
            notes.join(" ")
        );
        if elsewhere.is_none() {
            self.fields(kind, &inner_path, inner);
        }
    }

    fn described_elsewhere(&self, object: &Value) -> Option<String> {
        let fields = object["properties"].as_object()?;
        if fields.contains_key("matchLabels") {
            return Some("A Kubernetes label selector.".to_owned());
        }
        if fields.contains_key("lastTransitionTime") {
            return Some("In Kubernetes' usual form.".to_owned());
        }
        let names: Vec<String> = fields.keys().cloned().collect();
        self.shown
            .get(&names)
            .filter(|_| names.len() > 2)
            .map(|place| format!("Its fields are those of {place}."))
    }
}

fn type_name(schema: &Value) -> String {
    if let Some(values) = schema["enum"].as_array() {
        let values = values
            .iter()
            .filter_map(Value::as_str)
            .filter(|value| !value.is_empty());
        return values
            .map(|value| format!("`{value}`"))
            .collect::<Vec<_>>()
            .join(", ");
    }
    match (schema.get("items"), schema.get("additionalProperties")) {
        (Some(item), _) => format!("list of {}", type_name(item)),
        (_, Some(value)) => format!("map of {}", type_name(value)),
        _ => schema["type"]
            .as_str()
            .unwrap_or("integer or string")
            .to_owned(),
    }
}
