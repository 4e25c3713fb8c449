//! TOML text to and from JSON values, in which settings arrive.

use keyway_sdk::Value;
use serde_json::Map;
use toml::de::{DeTable, DeValue};
use toml_writer::{ToTomlKey, ToTomlValue};

/// `None` if the text is not TOML, or holds a value that no setting of containerd has.
pub fn parse(text: &str) -> Option<Value> {
    from_table(DeTable::parse(text).ok()?.get_ref())
}

fn from_table(table: &DeTable) -> Option<Value> {
    let mut object = Map::new();
    for (key, value) in table {
        object.insert(key.get_ref().to_string(), from_value(value.get_ref())?);
    }
    Some(object.into())
}

fn from_value(value: &DeValue) -> Option<Value> {
    match value {
        DeValue::String(text) => Some(text.as_ref().into()),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .ok()
            .map(Into::into),
        DeValue::Float(number) => {
            serde_json::from_str(number.as_str().trim_start_matches('+')).ok()
        }
        DeValue::Boolean(flag) => Some((*flag).into()),
        DeValue::Datetime(_) => None,
        DeValue::Array(items) => items
            .iter()
            .map(|item| from_value(item.get_ref()))
            .collect(),
        DeValue::Table(table) => from_table(table),
    }
}

/// An object as a TOML document. TOML has no null, so those are left out.
pub fn print(document: &Value) -> String {
    let mut text = String::new();
    print_table("", document, &mut text);
    text
}

fn print_table(name: &str, table: &Value, text: &mut String) {
    let plain: Vec<String> = entries(table)
        .filter(|(_, value)| !value.is_object())
        .map(pair)
        .collect();
    if !name.is_empty() && (!plain.is_empty() || entries(table).next().is_none()) {
        text.push_str(&format!("\n[{name}]\n"));
    }
    for line in plain {
        text.push_str(&line);
        text.push('\n');
    }
    for (key, value) in entries(table).filter(|(_, value)| value.is_object()) {
        let dot = if name.is_empty() { "" } else { "." };
        print_table(&format!("{name}{dot}{}", key.to_toml_key()), value, text);
    }
}

fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
}

fn pair((key, value): (&String, &Value)) -> String {
    format!("{} = {}", key.to_toml_key(), inline(value))
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => toml_writer::TomlStringBuilder::new(text)
            .as_basic()
            .to_toml_value(),
        Value::Array(items) => {
            let items: Vec<String> = items
                .iter()
                .filter(|item| !item.is_null())
                .map(inline)
                .collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(_) => format!(
            "{{ {} }}",
            entries(value).map(pair).collect::<Vec<_>>().join(", ")
        ),
        number_or_flag => number_or_flag.to_string(),
    }
}
