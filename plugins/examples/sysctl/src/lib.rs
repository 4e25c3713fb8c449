//! A step that sets kernel parameters, such as the `vm.max_map_count` that a database needs.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use keyway_sdk::{
    Capabilities, Changes, Command, Context, Description, Machine, Plugin, Problem, Result, Role,
    description, json, strings,
};
use serde::Deserialize;

const FILE: &str = "/etc/sysctl.d/99-zz-step.conf";

struct Sysctl;
keyway_sdk::export!(Sysctl);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    values: BTreeMap<String, String>,
}

impl Plugin for Sysctl {
    type Settings = Settings;

    fn describe() -> Description {
        Description {
            capabilities: Capabilities {
                query: strings(&["sysctl -n"]),
                run: strings(&["sysctl -w"]),
                write: strings(&[FILE]),
                ..Capabilities::default()
            },
            settings_schema: Some(json!({
                "type": "object",
                "additionalProperties": false,
                "properties": { "values": {
                    "description": "Kernel parameters by name.",
                    "type": "object",
                    "propertyNames": { "pattern": "^[a-z][A-Za-z0-9_./-]*$" },
                    "additionalProperties": { "type": "string", "pattern": "^[ -~]+$" },
                }},
            })),
            ..description!("sysctl", Role::Step)
        }
    }

    fn apply(cx: &Context<Settings>, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        let values = &cx.settings.values;
        let read = |name| Command::new("sysctl -n").arg(name);
        let present = machine.query_all(&values.keys().map(read).collect::<Vec<_>>())?;

        let mut file = String::new();
        for ((name, value), present) in values.iter().zip(&present) {
            let old = present.text().ok_or_else(|| {
                Problem::new(
                    format!("the kernel has no parameter {name}"),
                    "correct its name, or load the module that has it",
                )
            })?;
            if !old.split_whitespace().eq(value.split_whitespace()) {
                let set = |value: &str| Command::new("sysctl -w").arg(format!("{name}={value}"));
                out.run_with_undo(name, set(value), set(old));
            }
            file.push_str(&format!("{name} = {value}\n"));
        }
        out.write(FILE, file);
        Ok(())
    }
}
