//! Why a job ended early.

use crate::Step;

/// A fault, with where it happened.
#[derive(Clone, Debug, thiserror::Error)]
#[error("host {host}, step {step}: {fault}")]
pub struct Failure {
    pub host: String,
    pub step: Step,
    pub fault: Fault,
}

/// What is wrong and what to do about it. It holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}. To fix: {remedy}")]
pub struct Fault {
    /// One CamelCase word, fit to be a condition's reason.
    pub reason: &'static str,
    pub cause: String,
    pub remedy: String,
    pub outlook: Outlook,
}

/// What the caller should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    /// Run the job again, later or when its inputs change.
    Retry,
    /// The connection broke. The engine has tried again a few times itself.
    Disconnected,
    /// The machine is not fit or not ours, and this claim has left nothing on it: take another.
    Unfit,
    /// The bootstrap data has failed and never runs again: replace the Machine.
    Final,
    /// The caller stopped the job.
    Cancelled,
}

impl Fault {
    /// A fault that goes away once its cause is put right.
    pub fn new(reason: &'static str, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            reason,
            cause: cause.into(),
            remedy: remedy.into(),
            outlook: Outlook::Retry,
        }
    }

    #[must_use]
    pub fn with_outlook(self, outlook: Outlook) -> Self {
        Self { outlook, ..self }
    }

    /// The operator admits only some plugins, and not this one.
    pub fn not_admitted(name: &str, digest: &str) -> Self {
        Self::new(
            "PluginNotAdmitted",
            format!("plugin {name} has digest {digest}, which is not among the admitted ones"),
            "if you trust it, start the controller with --allowed-plugin-digest for it",
        )
    }

    pub(crate) fn cancelled() -> Self {
        Self::new("Stopped", "the job was stopped", "run it again to carry on")
            .with_outlook(Outlook::Cancelled)
    }

    /// Adds a remedy for the case that the plugin itself is at fault.
    pub(crate) fn or_if_plugin(mut self, remedy: &str) -> Self {
        if self.reason.starts_with("Plugin") || self.reason.starts_with("Command") {
            self.remedy = format!("{}. If the plugin is at fault, {remedy}", self.remedy);
        }
        self
    }

    /// Several problems as one, each with its own remedy.
    pub(crate) fn all(reason: &'static str, mut faults: Vec<Self>) -> Option<Self> {
        if faults.len() < 2 {
            return faults.pop().map(|fault| Self { reason, ..fault });
        }
        let numbered = |part: fn(&Self) -> &str| {
            let items = faults
                .iter()
                .zip(1..)
                .map(|(fault, n)| format!("({n}) {}", part(fault)));
            items.collect::<Vec<_>>().join("; ")
        };
        let cause = format!(
            "{} problems: {}",
            faults.len(),
            numbered(|fault| &fault.cause)
        );
        Some(Self::new(reason, cause, numbered(|fault| &fault.remedy)))
    }
}

impl From<keyway_ssh::Error> for Fault {
    fn from(error: keyway_ssh::Error) -> Self {
        let outlook = if error.is_connection_lost() {
            Outlook::Disconnected
        } else {
            Outlook::Retry
        };
        Self::new(error.reason(), error.to_string(), error.remedy()).with_outlook(outlook)
    }
}

impl From<keyway_artifacts::Error> for Fault {
    fn from(error: keyway_artifacts::Error) -> Self {
        Self::new(error.reason(), error.to_string(), error.remedy())
    }
}

impl From<keyway_sandbox::Error> for Fault {
    fn from(error: keyway_sandbox::Error) -> Self {
        match error {
            keyway_sandbox::Error::Refused(problem) => problem.into(),
            error => Self::new("PluginFailed", error.to_string(), error.remedy()),
        }
    }
}

impl From<keyway_sandbox::Problem> for Fault {
    fn from(problem: keyway_sandbox::Problem) -> Self {
        Self::new("PluginRefused", problem.cause, problem.remedy)
    }
}

impl From<keyway_userdata::Error> for Fault {
    fn from(error: keyway_userdata::Error) -> Self {
        Self::new("BootstrapDataRefused", error.to_string(), error.remedy())
    }
}
