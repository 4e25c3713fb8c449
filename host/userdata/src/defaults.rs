//! Fills in what the data's YAML files leave open and only a plugin knows, such as an address.

use keyway_model::DocumentDefaults;
use serde_json::Value;

use crate::action::Action;
use crate::yaml;

/// Rewrites only the documents that gain a value. All other text stays as it is.
pub fn fill(actions: &mut [Action], defaults: &[DocumentDefaults]) {
    let names_a_kind = |text: &str| defaults.iter().any(|entry| text.contains(&entry.kind));
    for action in actions {
        let Action::Write(file) = action else {
            continue;
        };
        let Some(text) = str::from_utf8(&file.content)
            .ok()
            .filter(|text| names_a_kind(text))
        else {
            continue;
        };
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let is_marker = |line: &&str| line.trim_end() == "---";
        let filled: String = lines
            .chunk_by(|a, b| is_marker(a) == is_marker(b))
            .map(|lines| lines.concat())
            .map(|document| filled(&document, defaults).unwrap_or(document))
            .collect();
        if filled != text {
            file.content = filled.into_bytes();
            file.remark = Some("with a plugin's values for fields that it leaves open");
        }
    }
}

fn filled(text: &str, defaults: &[DocumentDefaults]) -> Option<String> {
    let original = yaml::parse(text).ok()?;
    let mut document = original.clone();
    for entry in defaults
        .iter()
        .filter(|entry| original.get("kind").is_some_and(|kind| *kind == entry.kind))
    {
        if let Some(place) = document
            .pointer_mut(&entry.at)
            .filter(|place| place.is_object())
        {
            underlay(place, &entry.values);
        }
    }
    (document != original).then(|| serde_saphyr::to_string(&document).ok())?
}

fn underlay(given: &mut Value, defaults: &Value) {
    match (given, defaults) {
        (Value::Object(given), Value::Object(defaults)) => {
            for (key, value) in defaults {
                underlay(given.entry(key).or_insert(Value::Null), value);
            }
        }
        (given, _) if given.is_null() || given.as_str() == Some("") => *given = defaults.clone(),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::action::Write;

    fn after_filling(text: &str) -> String {
        let defaults = DocumentDefaults {
            kind: "Join".into(),
            at: "/leader".into(),
            values: json!({"endpoint": {"address": "10.0.0.2"}}),
        };
        let mut actions = [Action::Write(Write::new("/file", text, 0o600))];
        fill(&mut actions, &[defaults]);
        let [Action::Write(file)] = actions else {
            unreachable!()
        };
        String::from_utf8(file.content).unwrap()
    }

    #[test]
    fn an_open_field_is_filled_and_all_else_keeps_its_meaning() {
        let (before, after) = ("---\nkind:   Other # Join\n\n---\n", "---\r\nlast: {}");
        for endpoint in ["", "endpoint: {}", "endpoint: {address: ''}"] {
            let document = format!(
                "kind: Join\nleader: {{{endpoint}}}\ntexts: ['yes', '0644', '1e3', '22:22', '${{A}}', \"a\\nb\"]\n"
            );
            let text = after_filling(&format!("{before}{document}{after}"));
            let middle = text
                .strip_prefix(before)
                .unwrap()
                .strip_suffix(after)
                .unwrap();
            let mut expected = yaml::parse(&document).unwrap();
            expected["leader"] = json!({"endpoint": {"address": "10.0.0.2"}});
            assert_eq!(yaml::parse(middle).unwrap(), expected);
        }
    }

    #[test]
    fn a_given_value_a_missing_parent_and_other_text_are_left_alone() {
        for text in [
            "kind:  Join\nleader: {endpoint: {address: own}}",
            "kind:  Join\nworker: {}",
            "#!/bin/sh\necho 'kind: Join' {",
        ] {
            assert_eq!(after_filling(text), text);
        }
    }
}
