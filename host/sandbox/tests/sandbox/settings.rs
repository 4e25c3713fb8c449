use std::sync::Arc;

use keyway_sandbox::{Error, Plugin};
use serde_json::{Map, Value, json};

use crate::guest::Guest;

async fn with_schema(schema: Value) -> Result<Arc<Plugin>, Error> {
    let mut guest = Guest::default();
    guest.description["settingsSchema"] = schema;
    guest.load().await
}

#[tokio::test]
async fn all_faults_are_reported_with_their_paths() {
    let schema = json!({
        "$defs": { "port": { "type": "integer" } },
        "additionalProperties": false,
        "properties": { "ports": { "items": { "$ref": "#/$defs/port" } }, "name": { "pattern": "^[a-z]+$" } },
    });
    let plugin = with_schema(schema).await.unwrap();
    plugin.check_settings(&Value::Null).unwrap();
    plugin
        .check_settings(&json!({ "ports": [1], "name": "a" }))
        .unwrap();
    let wrong = json!({ "ports": [1, "two"], "name": "A", "typo": 1 });
    let message = plugin.check_settings(&wrong).unwrap_err().to_string();
    for part in [
        "plugin guest",
        "settings/ports/1: ",
        "settings/name: ",
        "typo",
    ] {
        assert!(message.contains(part), "{message}");
    }
}

#[tokio::test]
async fn a_plugin_without_a_schema_takes_no_settings() {
    let plugin = Guest::default().load().await.unwrap();
    plugin.check_settings(&json!({})).unwrap();
    assert!(plugin.check_settings(&json!({ "a": 1 })).is_err());
    assert!(plugin.check_settings(&json!([])).is_err());
}

#[tokio::test]
async fn a_schema_that_is_invalid_reaches_outside_or_costs_too_much_is_refused() {
    let next = |level: u32| json!({ "$ref": format!("#/$defs/{}", level + 1) });
    let mut doubling: Map<_, _> = (0..14)
        .map(|level| {
            (
                level.to_string(),
                json!({ "allOf": [next(level), next(level)] }),
            )
        })
        .collect();
    doubling.insert("14".into(), json!(true));
    for (schema, words) in [
        (json!({ "type": "nonsense" }), "does not compile"),
        (json!({ "pattern": "(a+)+\\1" }), "does not compile"),
        (
            json!({ "$ref": "http://127.0.0.1:9/schema" }),
            "not a pointer",
        ),
        (json!({ "$ref": "other.json" }), "not a pointer"),
        (json!({ "allOf": [{ "$ref": "#" }] }), "refers to itself"),
        (
            json!({ "$dynamicRef": "#a", "$dynamicAnchor": "a" }),
            "not supported",
        ),
        (json!({ "$defs": doubling }), "expands to more"),
    ] {
        let message = with_schema(schema).await.unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
