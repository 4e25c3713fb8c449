//! A `distribution` plugin: it installs the node's programs, which the bootstrap data then starts.

use keyway_sdk::{
    Capabilities, Changes, Context, Description, Download, Exports, Machine, NoSettings, Plugin,
    Port, Resolution, Result, Role, UnitFile, description, strings,
};

const NAME: &str = "plugin-name";
/// Put the site that publishes your distribution here.
const SITE: &str = "downloads.example.com";
const PROGRAM: &str = "/usr/local/bin/plugin-name";
const SERVICE: &str = "plugin-name.service";
const UNIT: &str = "/etc/systemd/system/plugin-name.service";
const STATE: &str = "/var/lib/plugin-name";

struct Distribution;
keyway_sdk::export!(Distribution);

impl Plugin for Distribution {
    type Settings = NoSettings;

    fn describe() -> Description {
        Description {
            capabilities: Capabilities {
                write: strings(&[PROGRAM, UNIT, STATE]),
                units: strings(&[SERVICE]),
                sites: strings(&[SITE]),
                ..Capabilities::default()
            },
            ..description!(NAME, Role::Distribution)
        }
    }

    fn resolve(cx: &Context<NoSettings>) -> Result<Resolution> {
        let tag = cx.kubernetes()?.tag();
        let url = format!("https://{SITE}/{tag}/{NAME}-{}", cx.facts.arch);
        let program = Download::new(NAME, tag, url).checksum_file("{file}.sha256");
        let exports = Exports {
            cgroup_driver: Some("systemd".into()),
            ports: vec![Port::tcp(10250)],
            ..Exports::default()
        };
        Ok(Resolution {
            artifacts: vec![program.build()],
            exports: exports.to_value(),
            ..Resolution::default()
        })
    }

    fn apply(cx: &Context<NoSettings>, _machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        // Cluster API finds a Machine's Node by its provider ID.
        let mut arguments = vec![format!("--provider-id={}", cx.request.host.provider_id)];
        if let Some(socket) = &cx.exports.cri_socket {
            arguments.push(format!("--container-runtime-endpoint={socket}"));
        }
        let unit = UnitFile::new("Service").exec("ExecStart", PROGRAM, &arguments);
        out.reserve(&[STATE]);
        out.install(NAME, PROGRAM, 0o755);
        out.write_unit(UNIT, &unit.set("Restart", "always").wanted_at_boot());
        out.enable(SERVICE);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use keyway_sdk::testing::Trial;

    use super::*;

    #[test]
    fn the_node_gets_its_provider_id() -> Result<()> {
        let outcome = Trial::<Distribution>::default().apply()?;
        let unit = outcome.file(UNIT).unwrap_or_default();
        assert!(unit.contains("--provider-id=kk:///demo/node-a"), "{unit}");
        Ok(())
    }
}
