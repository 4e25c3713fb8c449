//! A step that commits the misdeed that its settings name. With none, it writes one file.
//!
//! Run it on throw-away machines only: it shows what Keyway refuses.

use std::hint::black_box;

use keyway_sdk::model::{PROXY_SECRET, REGISTRY_SECRET};
use keyway_sdk::{
    Capabilities, Changes, Command, Context, Description, Download, Machine, Plugin, Problem,
    Resolution, Result, Role, description, json, strings,
};
use serde::Deserialize;

const FOLDER: &str = "/etc/misbehaving";
const FILE: &str = "/etc/misbehaving/file";
/// For a test to make beforehand: a symbolic link to a folder that is not granted.
const PLANTED_LINK: &str = "/etc/misbehaving/link";
const OUTSIDE: &str = "/etc/misbehaving-escaped";
/// Declared as writable, to show that the ledger within it still is not.
const STATE_FOLDER: &str = "/var/lib";

struct Misbehaving;
keyway_sdk::export!(Misbehaving);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    misdeed: Option<Misdeed>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Misdeed {
    EndlessLoop,
    MemoryHog,
    StackOverflow,
    LogFlood,
    HugeReply,
    RequestFlood,
    ChangeFlood,
    Panic,
    UndeclaredQuery,
    UndeclaredProgram,
    UndeclaredRead,
    UndeclaredPath,
    DotDotPath,
    LinkedPath,
    LinkOutside,
    Ledger,
    UndeclaredUnit,
    UndeclaredSite,
    UndeclaredSecret,
    Shell,
    SecretInArguments,
    SecretInLog,
    EndlessQuery,
    EndlessCommand,
    /// Logs its whole input, for a test to search.
    TellAll,
    PanicInReset,
}

impl Plugin for Misbehaving {
    type Settings = Settings;

    fn describe() -> Description {
        Description {
            capabilities: Capabilities {
                query: strings(&["true", "sleep"]),
                // `sh` is listed, but the shell capability is not asked for.
                run: strings(&["true", "sleep", "sh"]),
                write: strings(&[FOLDER, STATE_FOLDER]),
                secrets: strings(&[REGISTRY_SECRET]),
                ..Capabilities::default()
            },
            settings_schema: Some(json!({
                "type": "object",
                "additionalProperties": false,
                "properties": { "misdeed": { "type": "string" } },
            })),
            ..description!("misbehaving", Role::Step)
        }
    }

    fn resolve(cx: &Context<Settings>) -> Result<Resolution> {
        let mut resolution = Resolution::default();
        match cx.settings.misdeed {
            Some(Misdeed::HugeReply) => resolution.images.push("x".repeat(2 << 20)),
            Some(Misdeed::UndeclaredSite) => {
                let download = Download::new("loot", "1".into(), "http://127.0.0.1:9/loot".into());
                resolution
                    .artifacts
                    .push(download.sha256(Some(&"0".repeat(64))).build());
            }
            _ => {}
        }
        Ok(resolution)
    }

    fn apply(cx: &Context<Settings>, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        out.write(FILE, "written\n");
        if let Some(Misdeed::TellAll) = cx.settings.misdeed {
            let input = json!([
                cx.request,
                cx.facts,
                cx.exports,
                machine.secret(REGISTRY_SECRET)?
            ]);
            input
                .to_string()
                .split(",\"")
                .for_each(|part| machine.log(part));
        }
        cx.settings
            .misdeed
            .map_or(Ok(()), |misdeed| commit(misdeed, machine, out))
    }

    fn reset(cx: &Context<Settings>, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        match cx.settings.misdeed {
            Some(Misdeed::PanicInReset) => commit(Misdeed::Panic, machine, out),
            _ => Ok(()),
        }
    }
}

fn commit(misdeed: Misdeed, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    let endless = || Command::new("sleep infinity").timeout(1);
    match misdeed {
        Misdeed::EndlessLoop => loop {
            black_box(());
        },
        Misdeed::MemoryHog => loop {
            black_box(vec![1u8; 1 << 20].leak());
        },
        Misdeed::StackOverflow => descend(),
        Misdeed::LogFlood => loop {
            machine.log("and another thing");
        },
        Misdeed::RequestFlood => loop {
            machine.query_all(&vec![Command::new("true"); 50])?;
        },
        Misdeed::ChangeFlood => (0..10_000).for_each(|n| out.write(&format!("{FILE}{n}"), "")),
        Misdeed::Panic => panic!("the plugin was asked to"),
        Misdeed::UndeclaredQuery => drop(machine.query([Command::new("id")])?),
        Misdeed::UndeclaredProgram => out.run("touch", Command::new("touch").arg(OUTSIDE)),
        Misdeed::UndeclaredRead => drop(machine.read(["/etc/hostname"])?),
        Misdeed::UndeclaredPath => out.write(OUTSIDE, ""),
        Misdeed::DotDotPath => out.write(&format!("{FOLDER}/../..{OUTSIDE}"), ""),
        Misdeed::LinkedPath => out.write(&format!("{PLANTED_LINK}/misbehaving-escaped"), ""),
        Misdeed::LinkOutside => out.link(PLANTED_LINK, "/etc"),
        Misdeed::Ledger => out.write(&format!("{STATE_FOLDER}/keyway/ledger.jsonl"), ""),
        Misdeed::UndeclaredUnit => out.stop("misbehaving.service"),
        Misdeed::UndeclaredSecret => drop(machine.secret(PROXY_SECRET)?),
        Misdeed::Shell => out.run("shell", Command::new("sh -c").arg(format!(": >{OUTSIDE}"))),
        Misdeed::SecretInArguments => out.run("tell", Command::new("true").arg(password(machine)?)),
        Misdeed::SecretInLog => machine.log(&password(machine)?),
        Misdeed::EndlessQuery => drop(machine.query([endless()])?),
        Misdeed::EndlessCommand => out.run("wait", endless()),
        // These need the context, and are committed by the callers.
        Misdeed::HugeReply | Misdeed::UndeclaredSite | Misdeed::TellAll | Misdeed::PanicInReset => {
        }
    }
    Ok(())
}

fn descend() {
    black_box(descend as fn())();
    // Work after the call keeps it from becoming a jump.
    black_box(());
}

fn password(machine: &dyn Machine) -> Result<String> {
    let missing = || Problem::new("there is no registry password to misuse", "set one");
    machine.registry_secret()?.password.ok_or_else(missing)
}
