//! A `runtime` plugin: it installs a container runtime, and tells the distribution its socket.

use keyway_sdk::{
    Capabilities, Changes, Context, Description, Download, Exports, Machine, NoSettings, Plugin,
    Resolution, Result, Role, description, runtime, strings,
};

const NAME: &str = "plugin-name";
/// Put the site that publishes your runtime here.
const SITE: &str = "downloads.example.com";
const PROGRAM: &str = "/usr/local/bin/plugin-name";
const SERVICE: &str = "plugin-name.service";
const UNIT: &str = "/etc/systemd/system/plugin-name.service";
const STATE: &str = "/var/lib/plugin-name";
const SOCKET: &str = "unix:///run/plugin-name.sock";

struct Runtime;
keyway_sdk::export!(Runtime);

impl Plugin for Runtime {
    type Settings = NoSettings;

    fn describe() -> Description {
        Description {
            capabilities: Capabilities {
                write: strings(&[PROGRAM, UNIT, STATE]),
                units: strings(&[SERVICE]),
                sites: strings(&[SITE]),
                ..Capabilities::default()
            },
            ..description!(NAME, Role::Runtime)
        }
    }

    fn resolve(cx: &Context<NoSettings>) -> Result<Resolution> {
        let asked = cx.request.container_manager.version.as_deref();
        let tag = cx.version(NAME, asked, "1.0.0")?.tag();
        let url = format!("https://{SITE}/{tag}/{NAME}-{}", cx.facts.arch);
        let program = Download::new(NAME, tag, url).checksum_file("{file}.sha256");
        let exports = Exports {
            cri_socket: Some(SOCKET.into()),
            runtime_unit: Some(SERVICE.into()),
            ..Exports::default()
        };
        Ok(Resolution {
            artifacts: vec![program.build()],
            exports: exports.to_value(),
            ..Resolution::default()
        })
    }

    fn apply(_cx: &Context<NoSettings>, _machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        out.reserve(&[STATE]);
        out.install(NAME, PROGRAM, 0o755);
        out.write_unit(UNIT, &runtime::container_service(NAME, PROGRAM, &[]));
        out.start(SERVICE, out.files());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use keyway_sdk::testing::Trial;

    use super::*;

    #[test]
    fn it_starts_the_version_that_is_asked_for() -> Result<()> {
        let mut trial = Trial::<Runtime>::default();
        trial.context.request.container_manager.version = Some("2.1.0".into());
        assert_eq!(trial.resolve()?.artifacts[0].version, "v2.1.0");
        assert!(trial.apply()?.has(&format!("enable start {SERVICE}")));
        Ok(())
    }
}
