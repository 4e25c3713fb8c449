//! The requests that a plugin makes while it runs. None of them changes the machine.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use keyway_sandbox::{Command, Host, Output, Stop};
use secrecy::ExposeSecret;

use super::policy::Access;
use super::{Broker, for_machine, lock, shown};
use crate::{Fault, Verdict, script};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(600);
const READ_LIMIT_BYTES: usize = 1 << 20;
const BATCH_LIMIT_BYTES: usize = 8 << 20;
/// A batch up to this size costs one round trip.
const AT_ONCE: usize = 32;
const NOT_THERE: i32 = 3;

#[async_trait]
impl Host for Broker {
    async fn query(&self, batch: Vec<Command>) -> Result<Vec<Output>, Stop> {
        let requests: Vec<String> = batch
            .iter()
            .map(|command| format!("query {}", shown(command)))
            .collect();
        for (command, request) in batch.iter().zip(&requests) {
            let verdict = self
                .without_secrets(command)
                .and_then(|()| self.policy.query(command));
            self.judged(request, verdict)
                .map_err(|fault| self.stop(fault))?;
        }
        let asks = batch
            .into_iter()
            .zip(requests)
            .map(|(command, request)| async move {
                // A node's packet filter rules pass 1 MiB at about a thousand Services.
                let command = keyway_ssh::Command {
                    max_output: BATCH_LIMIT_BYTES,
                    ..for_machine(command, DEFAULT_TIMEOUT, LONGEST_TIMEOUT)
                };
                let output = self.ask(&request, command).await?;
                Ok(Output {
                    status: output.status,
                    stdout: output.stdout,
                    stderr: output.stderr,
                })
            });
        self.gather(asks.collect(), |output| {
            output.stdout.len() + output.stderr.len()
        })
        .await
    }

    async fn read(&self, paths: Vec<String>) -> Result<Vec<Option<Vec<u8>>>, Stop> {
        self.read_all("file", paths).await
    }

    async fn list_folders(&self, paths: Vec<String>) -> Result<Vec<Option<Vec<String>>>, Stop> {
        let names = |listing: Vec<u8>| {
            String::from_utf8_lossy(&listing)
                .split_terminator('\0')
                .map(String::from)
                .collect()
        };
        Ok(self
            .read_all("folder", paths)
            .await?
            .into_iter()
            .map(|listing| listing.map(names))
            .collect())
    }

    fn secret(&self, name: &str) -> Result<Option<String>, Stop> {
        let request = format!("read the secret {name}");
        self.judged(&request, self.policy.secret(name))
            .map_err(|fault| self.stop(fault))?;
        self.audit(&request, Verdict::Allowed, None, Duration::ZERO);
        let secret = self
            .member
            .secrets
            .get(name)
            .map(|secret| secret.expose_secret().to_owned());
        Ok(secret.inspect(|secret| lock(&self.revealed).add(secret)))
    }

    fn log(&self, message: &str) {
        self.run.note(self.redact(message));
    }
}

impl Broker {
    async fn read_all(&self, kind: &str, paths: Vec<String>) -> Result<Vec<Option<Vec<u8>>>, Stop> {
        let reads = paths.into_iter().map(|path| self.read_one(kind, path));
        self.gather(reads.collect(), |content| {
            content.as_ref().map_or(0, Vec::len)
        })
        .await
    }

    /// The content comes with the real path, and is dropped unless that is granted too.
    async fn read_one(&self, kind: &str, path: String) -> Result<Option<Vec<u8>>, Fault> {
        let request = format!("read the {kind} {path}");
        let path = self.judged(&request, self.policy.path(&path, Access::Read))?;
        let read = keyway_ssh::Command {
            max_output: READ_LIMIT_BYTES,
            ..script::sh(script::READ, [kind, &path, &READ_LIMIT_BYTES.to_string()])
        };
        let (output, policy) = tokio::try_join!(self.ask(&request, read), self.anchored_policy())?;
        let answer = match (output.status, &output.stdout[..]) {
            (NOT_THERE, []) => &[path.as_bytes(), b"\0"].concat(),
            _ => &output.stdout,
        };
        let mut parts = answer.splitn(2, |&byte| byte == 0);
        let (Some(real), Some(content), 0 | NOT_THERE) =
            (parts.next(), parts.next(), output.status)
        else {
            return Err(script::failed(
                &request,
                &keyway_ssh::Output {
                    stdout: Vec::new(),
                    ..output
                },
                str::to_owned,
            ));
        };
        self.judged(
            &request,
            policy.real_path(&path, &String::from_utf8_lossy(real), Access::Read),
        )?;
        Ok((output.status == 0).then(|| content.to_vec()))
    }

    /// Awaits a batch in order, within the limit on the sum of its answers' sizes.
    async fn gather<T>(
        &self,
        batch: Vec<impl Future<Output = Result<T, Fault>>>,
        size: impl Fn(&T) -> usize,
    ) -> Result<Vec<T>, Stop> {
        // Each counts as it arrives, or all would wait in memory behind a slow first one.
        let (bytes, size) = (&AtomicUsize::new(0), &size);
        let counted = batch.into_iter().map(|ask| async move {
            let answer = ask.await?;
            if bytes.fetch_add(size(&answer), Relaxed) + size(&answer) > BATCH_LIMIT_BYTES {
                let why = format!("whose answers are over the limit of {BATCH_LIMIT_BYTES} bytes");
                return Err(self.policy.denied("run a batch", &why));
            }
            Ok(answer)
        });
        let answers = stream::iter(counted.collect::<Vec<_>>()).buffered(AT_ONCE);
        let answers = answers.try_collect().await;
        answers.map_err(|fault| self.stop(fault))
    }
}
