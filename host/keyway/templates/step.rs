//! A step: work that a KKMachineTemplate adds, after the distribution is installed.

use keyway_sdk::{
    Capabilities, Changes, Context, Description, Machine, Plugin, Result, Role, description, json,
    strings,
};
use serde::Deserialize;

const FILE: &str = "/etc/plugin-name.json";

struct Step;
keyway_sdk::export!(Step);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    owner: Option<String>,
}

impl Plugin for Step {
    type Settings = Settings;

    fn describe() -> Description {
        Description {
            capabilities: Capabilities {
                write: strings(&[FILE]),
                ..Capabilities::default()
            },
            settings_schema: Some(json!({
                "type": "object",
                "additionalProperties": false,
                "properties": { "owner": { "description": "Who runs this machine.", "type": "string" } },
            })),
            ..description!("plugin-name", Role::Step)
        }
    }

    fn apply(cx: &Context<Settings>, _machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        let record = json!({ "node": cx.request.host.name, "owner": cx.settings.owner });
        out.write(FILE, format!("{record}\n"));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use keyway_sdk::testing::Trial;

    use super::*;

    #[test]
    fn it_records_the_node_and_its_owner() -> Result<()> {
        let mut trial = Trial::<Step>::default();
        trial.context.settings = json!({ "owner": "team-a" });
        let wanted = "{\"node\":\"node-a\",\"owner\":\"team-a\"}\n";
        assert_eq!(trial.apply()?.file(FILE), Some(wanted));
        Ok(())
    }
}
