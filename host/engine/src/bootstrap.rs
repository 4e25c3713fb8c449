//! Runs the bootstrap data: at most once, detached from the connection.

use std::collections::BTreeSet;
use std::iter::repeat;
use std::time::Duration;

use async_trait::async_trait;
use keyway_artifacts::{Sources, Store};
use keyway_model::normal_path;
use keyway_ssh::{Command, Shell};
use keyway_userdata::Program;

use crate::broker::survey::{ABSENT, LastLink, Survey};
use crate::broker::{missing_folders, new_backup};
use crate::ledger::{self, Entry};
use crate::machine::Machine;
use crate::resolve::Work;
use crate::run::Run;
use crate::script::{self, STATE};
use crate::{Claim, Event, Fault, Job, Outlook};

const FOLDER: &str = "/var/lib/keyway/bootstrap";
const UNIT_PREFIX: &str = "keyway-bootstrap-";
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// The log is a file on the machine, and nothing tells us when it grows.
const LOG_INTERVAL: Duration = Duration::from_secs(2);
const LOG_WINDOW_BYTES: usize = 256 << 10;
const REPLACE: &str = "read its output with `keyway logs`, put the cause right, and replace the Machine \
                       (or reset the host): bootstrap data never runs twice";

pub struct Bootstrap<'a> {
    pub run: &'a Run,
    pub job: &'a Job,
    pub store: &'a Store,
}

impl Bootstrap<'_> {
    /// Checks the whole document, and turns it into a script for this machine.
    pub async fn compile(
        &self,
        machine: &Machine,
        data: &[u8],
        work: Option<&Work>,
    ) -> Result<Program, Fault> {
        let host = &self.job.request.host;
        let subject = keyway_userdata::Machine {
            hostname: host.name.clone(),
            instance_id: host.name.clone(),
            provider_id: host.provider_id.clone(),
            address: host.internal_address.clone(),
            failure_domain: host.failure_domain.clone(),
            os_release: machine.facts.os_release.clone(),
            kernel: machine.facts.kernel.clone(),
            machine: machine.facts.machine.clone(),
            login_user: self.job.target.login.user.clone(),
            environment: work.map(Work::bootstrap_environment).unwrap_or_default(),
            defaults: work.map(Work::bootstrap_defaults).unwrap_or_default(),
        };
        Ok(keyway_userdata::compile(
            data,
            &subject,
            &Remote {
                store: self.store,
                sources: &self.job.sources,
            },
        )
        .await?)
    }

    /// Records what the script will touch and puts it on the machine. From then on it counts as started.
    pub async fn stage(&self, machine: &mut Machine, program: &Program) -> Result<(), Fault> {
        let normal = |path: &String| {
            normal_path(path).ok_or_else(|| {
                Fault::new(
                    "BootstrapDataRefused",
                    format!("{path:?} is not a plain absolute path"),
                    "correct the bootstrap data",
                )
            })
        };
        let files: BTreeSet<String> = program
            .files
            .iter()
            .map(|file| normal(&file.path))
            .collect::<Result<_, _>>()?;
        let folders: BTreeSet<String> = program
            .folders
            .iter()
            .map(normal)
            .collect::<Result<_, _>>()?;
        // A file may be written through a link, or replace it.
        let both_ways =
            |path: &String| [LastLink::Itself, LastLink::Followed].map(|last| (path.clone(), last));
        let paths: BTreeSet<_> = files.iter().chain(&folders).flat_map(both_ways).collect();
        let survey = Survey::take(&machine.shell, paths.clone(), BTreeSet::new()).await?;

        let first_new = machine.ledger.entries().len();
        let (mut commands, mut seals, mut seen) = (Vec::new(), String::new(), BTreeSet::new());
        for (path, last) in &paths {
            let found = survey.path(path, *last)?;
            if !seen.insert(&found.real) || found.is_folder() || found.state == "other" {
                continue;
            }
            let above = missing_folders(found, &machine.ledger);
            machine.ledger.extend(above);
            let real = found.real.clone();
            if files.contains(path) {
                let backup = new_backup(found);
                if let Some(backup) = &backup {
                    commands.push((
                        "backing up a file",
                        script::sh(script::PLACE, ["backup", &real, backup, "", ""]),
                    ));
                }
                seals.push_str(&format!("{} {real}\n", seal_path(&real)));
                machine.ledger.extend([Entry::Path {
                    path: real,
                    before: found.state.clone(),
                    after: None,
                    backup,
                    sensitive: true,
                    plugin: None,
                }]);
            } else if found.state == ABSENT {
                machine.ledger.extend([Entry::Folder { path: real }]);
            }
        }
        let undo = Command {
            env: vec![("KEYWAY_STATE".into(), format!("{FOLDER}/state"))],
            stdin: program.undo.clone().into(),
            ..script::sh_apart(r#"eval "$(cat)""#, [])
        };
        machine.ledger.extend([Entry::Undo {
            key: "bootstrap data".into(),
            command: (&undo).into(),
        }]);
        commands.insert(
            0,
            (
                "writing the ledger",
                ledger::append(machine.ledger.entries().iter().skip(first_new)),
            ),
        );
        let make = script::sh(r#"exec install -d -m 700 "$1" "$1/state""#, [FOLDER]);
        commands.push(("making the bootstrap folder", make));
        let files = [
            ("runner", script::RUNNER.into()),
            ("files", seals.into()),
            ("script", program.script.clone().into()),
        ];
        let files = files.map(|(name, content)| (format!("{FOLDER}/{name}"), content));
        let store = script::store(files.into(), ledger::append([&Entry::Bootstrap]));
        commands.extend(repeat("storing the bootstrap script").zip(store));

        self.run.front.bootstrap_starting().await?;
        self.run.keep_house(&machine.shell, commands).await?;
        machine.ledger.extend([Entry::Bootstrap]);
        Ok(())
    }

    /// Starts the staged script unless it has been started, and waits for its verdict.
    pub async fn attach(&self, machine: &Machine, program: Option<Program>) -> Result<(), Fault> {
        let unit = format!("{UNIT_PREFIX}{}", Claim::new_token());
        let wait = machine.shell.run(Command {
            timeout: LONGEST_WAIT,
            ..script::sh(script::ATTACH, [FOLDER, &unit])
        });
        let mut log = Log {
            run: self.run,
            shell: &machine.shell,
            offset: 0,
            tail: Vec::new(),
        };
        let verdict = tokio::select! {
            verdict = wait => script::stdout("waiting for the bootstrap data", verdict?)?,
            fault = log.follow() => return Err(fault),
        };
        let verdict = String::from_utf8_lossy(&verdict);
        // After a success nobody needs the log, and it may hold tokens.
        log.read(verdict.trim() == "0").await?;
        let cause = match verdict.trim().parse::<u8>() {
            Ok(0) => return Ok(()),
            Ok(status) => format!(
                "the bootstrap data failed with status {status}{}",
                self.excerpt(machine, program, &log.tail).await
            ),
            Err(_) => "the bootstrap data was interrupted, by a reboot or a kill".into(),
        };
        Err(Fault::new("BootstrapFailed", cause, REPLACE).with_outlook(Outlook::Final))
    }

    /// The end of the output, if the data is still to be had: only it tells what must be hidden.
    async fn excerpt(&self, machine: &Machine, program: Option<Program>, output: &[u8]) -> String {
        let again = async {
            let data = self.run.front.bootstrap_data().await.ok()??;
            self.compile(machine, &data, None).await.ok()
        };
        let program = match program {
            Some(program) => Some(program),
            None => tokio::time::timeout(Duration::from_secs(5), again)
                .await
                .ok()
                .flatten(),
        };
        let shown = |program: Program| {
            script::last_lines(&program.redact(&String::from_utf8_lossy(output)))
        };
        program
            .map(|program| format!(": {}", shown(program)))
            .unwrap_or_default()
    }
}

/// The bootstrap data was started for this claim, but the machine knows nothing of it.
pub fn lost() -> Fault {
    let cause = "the bootstrap data was started on this machine, but its ledger is gone: it has been reinstalled";
    Fault::new(
        "BootstrapFailed",
        cause,
        "replace the Machine: bootstrap data never runs twice",
    )
    .with_outlook(Outlook::Final)
}

/// Kills bootstrap data that is still running.
pub fn stop() -> Command {
    let code = r#"systemctl -q kill --signal=KILL -- "$1*" 2>/dev/null; [ ! -e "$2/lock" ] || exec flock "$2/lock" true"#;
    script::sh(code, [UNIT_PREFIX, FOLDER])
}

/// Where the runner notes what a file held when the script ended.
pub fn seal_path(path: &str) -> String {
    format!("{STATE}/backup/{}.seal", script::hash(path.as_bytes()))
}

struct Log<'a> {
    run: &'a Run,
    shell: &'a Shell,
    offset: u64,
    tail: Vec<u8>,
}

impl Log<'_> {
    async fn follow(&mut self) -> Fault {
        loop {
            tokio::time::sleep(LOG_INTERVAL).await;
            if let Err(fault) = self.read(false).await {
                return fault;
            }
        }
    }

    /// Reads what is new, or the end of it if that is much.
    async fn read(&mut self, remove: bool) -> Result<(), Fault> {
        let arguments = [
            format!("{FOLDER}/log"),
            self.offset.to_string(),
            LOG_WINDOW_BYTES.to_string(),
            remove.to_string(),
        ];
        let read = script::sh(script::READ_LOG, arguments.iter().map(String::as_str));
        let output = self.shell.run(read).await?.stdout;
        let mut parts = output.splitn(2, |&byte| byte == b'\n');
        let start = parts
            .next()
            .and_then(|line| String::from_utf8_lossy(line).parse::<u64>().ok());
        if let (Some(offset), Some(bytes @ [_, ..])) = (start, parts.next()) {
            self.offset = offset.saturating_add(bytes.len() as u64);
            self.tail.extend(bytes);
            self.tail
                .drain(..self.tail.len().saturating_sub(LOG_WINDOW_BYTES));
            self.run.front.event(Event::BootstrapOutput {
                offset,
                bytes: bytes.into(),
            });
        }
        Ok(())
    }
}

/// Remote content is fetched here, as machines may have no way out.
struct Remote<'a> {
    store: &'a Store,
    sources: &'a Sources,
}

#[async_trait]
impl keyway_userdata::Fetch for Remote<'_> {
    async fn fetch(
        &self,
        url: &str,
        headers: &[(String, String)],
        limit: usize,
    ) -> Result<Vec<u8>, String> {
        self.store
            .fetch_small(url, headers, limit, self.sources)
            .await
            .map_err(|error| error.to_string())
    }
}
