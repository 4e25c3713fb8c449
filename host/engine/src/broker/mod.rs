//! The one gate between a plugin and its machine: policy, audit, redaction, dry run and the ledger.

mod adoption;
mod carry_out;
mod diff;
mod plan;
mod policy;
mod queries;
mod rounds;
mod secrets;
pub mod survey;
mod want;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use keyway_model::{Context, Resolution};
use keyway_sandbox::{Command, Host, Stop};
use keyway_ssh::Shell;
use tokio::sync::OnceCell;

pub use self::plan::{Mode, Reload, missing_folders, new_backup};
use self::policy::Policy;
use self::secrets::Revealed;
use crate::member::Member;
use crate::run::Run;
use crate::{Audit, Event, Fault, Verdict, lock, script};

const MOST_ARTIFACTS: usize = 64;
const SHOWN_CHARACTERS: usize = 2000;

/// One plugin's gate, for one step.
pub struct Broker {
    run: Arc<Run>,
    member: Arc<Member>,
    /// None while the plugin must be pure.
    shell: Option<Shell>,
    policy: Policy,
    anchored: OnceCell<Policy>,
    revealed: Mutex<Revealed>,
    /// Why the plugin was stopped.
    stopped: Mutex<Option<Fault>>,
}

impl Broker {
    pub fn new(run: &Arc<Run>, member: &Arc<Member>, shell: Option<&Shell>) -> Arc<Self> {
        Arc::new(Self {
            run: run.clone(),
            member: member.clone(),
            shell: shell.cloned(),
            policy: Policy::new(&member.record, &member.plugin.description().capabilities),
            anchored: OnceCell::new(),
            revealed: Mutex::default(),
            stopped: Mutex::default(),
        })
    }

    /// Of the addresses for zones, only that of `zone` is used, and so only it needs a grant.
    pub async fn resolve(
        self: &Arc<Self>,
        context: &Context,
        zone: Option<&str>,
    ) -> Result<Resolution, Fault> {
        let resolution = self.answer(self.member.plugin.resolve(context, self.host()).await)?;
        let artifacts = [&resolution.artifacts[..], &resolution.alternatives].concat();
        if artifacts.len() > MOST_ARTIFACTS {
            let asked = format!("download {} artifacts", artifacts.len());
            return Err(self
                .policy
                .denied(&asked, &format!("and the limit is {MOST_ARTIFACTS}")));
        }
        for artifact in &artifacts {
            let request = format!("download {}", artifact.url);
            let in_zone = zone.and_then(|zone| artifact.zones.get(zone.trim()));
            let mut addresses = std::iter::once(&artifact.url).chain(in_zone);
            self.judged(
                &request,
                addresses.try_for_each(|address| self.policy.download(address)),
            )?;
            self.audit(&request, Verdict::Allowed, None, Duration::ZERO);
        }
        Ok(resolution)
    }

    pub async fn check(self: &Arc<Self>, context: &Context) -> Result<Vec<Fault>, Fault> {
        let problems = self.answer(self.member.plugin.check(context, self.host()).await)?;
        Ok(problems
            .into_iter()
            .map(|problem| self.redacted(problem.into()))
            .collect())
    }

    fn host(self: &Arc<Self>) -> Arc<dyn Host> {
        self.clone()
    }

    fn shell(&self) -> Result<&Shell, Fault> {
        self.shell.as_ref().ok_or_else(|| {
            self.policy
                .denied("reach the machine", "though resolve must be pure")
        })
    }

    async fn anchored_policy(&self) -> Result<&Policy, Fault> {
        let resolve = || async {
            let anchors = self.policy.anchors();
            let resolve = script::sh(script::REAL_PATHS, anchors.iter().map(String::as_str));
            let real = script::stdout("resolving paths", self.shell()?.run(resolve).await?)?;
            let real = String::from_utf8_lossy(&real);
            let real = match real.is_empty() {
                true => anchors.clone(),
                false => real.split('\0').map(String::from).collect(),
            };
            let places = anchors.into_iter().zip(real).collect();
            Ok(self.policy.anchored(&places))
        };
        self.anchored.get_or_try_init(resolve).await
    }

    /// The plugin's answer, or why it gave none.
    fn answer<T>(&self, result: Result<T, keyway_sandbox::Error>) -> Result<T, Fault> {
        result.map_err(|error| {
            self.redacted(lock(&self.stopped).take().unwrap_or_else(|| error.into()))
        })
    }

    fn stop(&self, fault: Fault) -> Stop {
        *lock(&self.stopped) = Some(fault);
        Stop
    }

    /// Refuses a command that would show a secret in the machine's process list.
    fn without_secrets(&self, command: &Command) -> Result<(), Fault> {
        let revealed = lock(&self.revealed);
        let mut words = command
            .argv
            .iter()
            .chain(command.env.iter().map(|(_, value)| value));
        if words.any(|word| revealed.occur_in(word)) {
            return Err(self.policy.denied(
                "put a secret in a command's arguments",
                "where any user could see it",
            ));
        }
        Ok(())
    }

    /// Leaves an audit record of a denial.
    fn judged<T>(&self, request: &str, verdict: Result<T, Fault>) -> Result<T, Fault> {
        verdict.inspect_err(|_| self.audit(request, Verdict::Denied, None, Duration::ZERO))
    }

    fn audit(&self, request: &str, verdict: Verdict, status: Option<i32>, took: Duration) {
        self.run.front.event(Event::Audit(Audit {
            time: jiff::Timestamp::now(),
            host: self.run.host.clone(),
            plugin: self.member.record.name.clone(),
            digest: self.member.record.digest.clone(),
            request: self.redact(request),
            verdict,
            status,
            milliseconds: took.as_millis().try_into().unwrap_or(u64::MAX),
        }));
    }

    /// Runs an allowed request that changes nothing.
    async fn ask(
        &self,
        request: &str,
        command: keyway_ssh::Command,
    ) -> Result<keyway_ssh::Output, Fault> {
        let (start, timeout, limit) = (Instant::now(), command.timeout, command.max_output);
        let output = self.shell()?.run(command).await?;
        self.audit(
            request,
            Verdict::Allowed,
            Some(output.status),
            start.elapsed(),
        );
        if output.timed_out {
            return Err(self.timed_out(request, timeout));
        }
        if output.truncated {
            return Err(self.policy.denied(
                request,
                &format!("whose output is over the limit of {limit} bytes"),
            ));
        }
        Ok(output)
    }

    fn timed_out(&self, request: &str, limit: Duration) -> Fault {
        Fault::new(
            "CommandTimedOut",
            self.redact(&format!(
                "plugin {} asked to {request}, which ran past its time limit of {} s and was killed",
                self.member.record.name,
                limit.as_secs()
            )),
            "find out on the machine what it waits for, then try again",
        )
    }

    /// Text from the plugin or the machine, fit to show.
    fn redact(&self, text: &str) -> String {
        let hidden = lock(&self.revealed).redact(text);
        hidden
            .chars()
            .take(SHOWN_CHARACTERS)
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect()
    }

    fn redacted(&self, fault: Fault) -> Fault {
        Fault {
            cause: self.redact(&fault.cause),
            remedy: self.redact(&fault.remedy),
            ..fault
        }
    }
}

/// A plugin's command as one line, quoted as a shell would need it.
fn shown(command: &Command) -> String {
    let variables = command
        .env
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    let words: Vec<String> = variables.chain(command.argv.iter().cloned()).collect();
    let quote = |word: &String| match word.contains(char::is_whitespace) || word.is_empty() {
        true => format!("{word:?}"),
        false => word.clone(),
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// A plugin's command for the machine, with its time limit brought within `most`.
fn for_machine(command: Command, default: Duration, most: Duration) -> keyway_ssh::Command {
    let timeout = match command.timeout_seconds {
        0 => default,
        seconds => Duration::from_secs(seconds.into()).min(most),
    };
    keyway_ssh::Command {
        env: command.env,
        stdin: command.stdin.into(),
        timeout,
        ..keyway_ssh::Command::new(command.argv)
    }
}
