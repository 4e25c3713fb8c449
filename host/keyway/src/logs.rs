//! `keyway logs`: a machine's audit records and the output of its bootstrap data.

use std::pin::pin;
use std::process::ExitCode;

use anyhow::{anyhow, bail};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Secret;
use keyway_api::KKMachine;
use keyway_api::capi::Machine;
use keyway_controllers::logs::{Log, Tail, secret_name};
use keyway_engine::Audit;
use kube::runtime::watcher::watch_object;
use kube::{Api, Client};

use crate::management::{self, unreadable};
use crate::terminal;

#[derive(clap::Args)]
pub struct Options {
    /// The name of a Machine or KKMachine
    machine: String,
    /// Go on printing until the machine is deleted
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    management: management::Options,
}

pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let client = options.management.connect().await?;
    let kk_machine = find(&client, &options.machine).await?;
    let (secrets, name) = (
        Api::<Secret>::default_namespaced(client),
        secret_name(&kk_machine),
    );
    let mut shown = Shown::default();
    let mut secret = secrets.get_opt(&name).await.map_err(unreadable)?;
    if options.follow {
        let mut versions = pin!(watch_object(secrets, &name));
        while let Some(version) = versions.try_next().await.map_err(unreadable)? {
            match version {
                Some(version) => print(shown.advance(&Log::of(secret.insert(version)), false)),
                None if secret.is_some() => break,
                None => {}
            }
        }
    }
    let secret = secret.ok_or_else(|| anyhow!("KKMachine {kk_machine} has no log yet. To fix: see why with `kubectl describe kkmachine {kk_machine}`, or wait with -f"))?;
    print(shown.advance(&Log::of(&secret), true));
    Ok(ExitCode::SUCCESS)
}

/// The name of the KKMachine that `name` means.
async fn find(client: &Client, name: &str) -> anyhow::Result<String> {
    if let Some(machine) = Api::<Machine>::default_namespaced(client.clone())
        .get_opt(name)
        .await
        .map_err(unreadable)?
    {
        return Ok(machine.spec.infrastructure_ref.name);
    }
    if Api::<KKMachine>::default_namespaced(client.clone())
        .get_metadata_opt(name)
        .await
        .map_err(unreadable)?
        .is_none()
    {
        let namespace = client.default_namespace();
        bail!(
            "namespace {namespace} has no Machine or KKMachine {name}. To fix: see `kubectl get machines -A`, and give the namespace with -n"
        );
    }
    Ok(name.into())
}

fn print(lines: Vec<String>) {
    lines.iter().for_each(|line| terminal::print(line));
}

/// How far each stream has been printed.
#[derive(Default)]
struct Shown {
    audit: u64,
    output: u64,
}

impl Shown {
    /// The lines that are new. One without its end waits for the rest, unless this is the `last` look.
    fn advance(&mut self, log: &Log, last: bool) -> Vec<String> {
        let mut lines = Vec::new();
        lines.extend(dropped(&log.audit, self.audit, "audit records"));
        // Only the first line can be cut, and that has just been said.
        let records = take_lines(&log.audit, &mut self.audit, last);
        lines.extend(
            records
                .lines()
                .filter_map(|line| serde_json::from_str(line).ok())
                .map(|audit| describe(&audit)),
        );
        lines.extend(dropped(&log.output, self.output, "output"));
        lines.extend(
            take_lines(&log.output, &mut self.output, last)
                .lines()
                .map(|line| format!("bootstrap | {line}")),
        );
        lines
    }
}

fn dropped(tail: &Tail, shown: u64, what: &str) -> Option<String> {
    (tail.start() > shown).then(|| {
        format!(
            "({} bytes of {what} are no longer kept)",
            tail.start() - shown
        )
    })
}

fn take_lines(tail: &Tail, shown: &mut u64, last: bool) -> String {
    let new = tail.since(*shown);
    let whole = if last {
        new.len()
    } else {
        new.iter()
            .rposition(|byte| *byte == b'\n')
            .map_or(0, |at| at + 1)
    };
    let (taken, rest) = new.split_at(whole);
    *shown = tail.end() - rest.len() as u64;
    String::from_utf8_lossy(taken).into_owned()
}

fn describe(audit: &Audit) -> String {
    let digest: String = audit
        .digest
        .trim_start_matches("sha256:")
        .chars()
        .take(12)
        .collect();
    let verdict = format!("{:?}", audit.verdict).to_lowercase();
    let status = audit
        .status
        .map(|status| format!(", exit {status}"))
        .unwrap_or_default();
    let Audit {
        time,
        host,
        plugin,
        request,
        milliseconds,
        ..
    } = audit;
    terminal::one_line(&format!(
        "{time:.3} {host} {plugin}@{digest} {request} ({verdict}{status}, {milliseconds} ms)"
    ))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    fn log(start: &str, output: &str) -> Log {
        let data = [("output-start", start), ("output", output)]
            .map(|(key, text)| (key.into(), ByteString(text.into())));
        Log::of(&Secret {
            data: Some(data.into()),
            ..Secret::default()
        })
    }

    #[test]
    fn following_prints_each_line_once_and_whole_and_says_what_was_dropped() {
        let mut shown = Shown::default();
        assert_eq!(
            shown.advance(&log("0", "one\ntw"), false),
            ["bootstrap | one"]
        );
        assert_eq!(
            shown.advance(&log("0", "one\ntwo\n"), false),
            ["bootstrap | two"]
        );
        assert_eq!(
            shown.advance(&log("20", "end"), true),
            ["(12 bytes of output are no longer kept)", "bootstrap | end"]
        );
    }
}
