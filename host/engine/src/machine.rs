//! A machine as one connection finds it: its facts and its ledger.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use keyway_model::{Facts, Progress};
use keyway_ssh::{Command, Shell};

use crate::ledger::{Entry, Ledger};
use crate::run::Run;
use crate::script::{self, CACHE, LEDGER, LOCK};
use crate::{Claim, Fault, Outlook, facts};

/// Longer than the lease of a Keyway that has lost its connection.
const LOCK_WAIT: Duration = Duration::from_secs(45);
const LEDGER_LIMIT_BYTES: usize = 16 << 20;

pub struct Machine {
    pub shell: Shell,
    pub facts: Facts,
    pub has_systemd: bool,
    pub ledger: Ledger,
    /// The names of the files in its cache.
    pub cached: HashSet<String>,
}

impl Machine {
    /// Gathers the facts and reads the ledger, in one round trip.
    pub async fn look(shell: &Shell) -> Result<Self, Fault> {
        let read_ledger = Command {
            max_output: LEDGER_LIMIT_BYTES,
            ..script::sh(
                r#"[ ! -e "$1" ] || exec head -c "$2" "$1""#,
                [LEDGER, &(LEDGER_LIMIT_BYTES + 1).to_string()],
            )
        };
        let (seen, ledger) = tokio::try_join!(
            shell.run(script::sh(script::FACTS, [CACHE])),
            shell.run(read_ledger)
        )?;
        let seen = script::stdout("gathering facts", seen)?;
        let seen = facts::parse(
            &String::from_utf8_lossy(&seen),
            jiff::Timestamp::now().as_second(),
        );
        let ledger = Ledger::parse(&script::stdout("reading the ledger", ledger)?)?;
        let managed: BTreeSet<&str> = ledger.placed().map(|(path, _)| path).collect();
        let facts = Facts {
            managed_paths: managed.into_iter().map(String::from).collect(),
            ..seen.facts
        };
        Ok(Self {
            shell: shell.clone(),
            facts,
            has_systemd: seen.has_systemd,
            ledger,
            cached: seen.cached,
        })
    }

    /// [`Machine::look`], with a try at the lock in the same round trip. Says whether that won.
    pub async fn lock_and_look(shell: &Shell) -> Result<(Self, bool), Fault> {
        let (locked, machine) =
            tokio::join!(biased; shell.lock(LOCK, Duration::ZERO), Self::look(shell));
        Ok((machine?, locked?))
    }

    /// Waits for the lock, and looks again at what its last holder has left.
    pub async fn wait_for_lock(run: &Run, shell: &Shell) -> Result<Self, Fault> {
        run.note("waiting for another Keyway to release the machine");
        if !shell.lock(LOCK, LOCK_WAIT).await? {
            return Err(Fault::new(
                "MachineLocked",
                format!("another Keyway is working on this machine and holds {LOCK}"),
                "wait for it to finish, and make sure that the machine is listed only once",
            ));
        }
        Self::look(shell).await
    }

    /// Refuses a machine that another claim holds.
    pub fn ensure_ours(&self, claim: &Claim) -> Result<(), Fault> {
        match &self.ledger.claim {
            Some(other) if !claim.owns(other) => {
                let holder = other.holder.escape_debug();
                Err(Fault::new(
                    "HeldByAnother",
                    format!("the machine's ledger says that {holder} holds it"),
                    format!("delete that holder, or if it is lost run `keyway host reset --claim {holder}`"),
                )
                .with_outlook(Outlook::Unfit))
            }
            _ => Ok(()),
        }
    }

    pub fn progress(&self) -> Progress {
        let adopted = self.ledger.has(&Entry::Adopted);
        Progress {
            claimed: self.ledger.claim.is_some(),
            bootstrapped: adopted || self.ledger.has(&Entry::Bootstrap),
            adopted,
            ..Progress::default()
        }
    }
}
