//! The `host` interface of the WIT: each request is metered, then passed on.

use std::sync::Arc;

use wasmtime::Result;
use wasmtime::component::Resource;

use crate::bindings::keyway::plugin::host as wit;
use crate::call::{Access, State};
use crate::changes::text_bytes;
use crate::error::one_line;
use crate::{Change, Command, Host, Output, Problem, Stop};

type Answer<T> = Result<Result<T, Problem>>;
/// There is one list of changes for each call, so its handle says nothing.
type Out = Resource<wit::Changes>;

impl State {
    async fn ask<T, F>(
        &mut self,
        count: usize,
        bytes: usize,
        request: impl FnOnce(Arc<dyn Host>) -> F,
    ) -> Answer<T>
    where
        F: Future<Output = Result<T, Stop>>,
    {
        self.requests.spend(count.max(1))?;
        self.request_bytes.spend(bytes)?;
        let Access::Machine(host) = &self.access else {
            return Ok(Err(Problem {
                cause: "a plugin cannot reach the machine or secrets during describe or resolve"
                    .into(),
                remedy: "make the request in check or apply".into(),
                retry: false,
            }));
        };
        self.has_waited = true;
        Ok(Ok(self.deadline.paused(request(host.clone())).await?))
    }

    fn add(&mut self, change: Change) -> Result<()> {
        self.change_count.spend(1)?;
        self.change_bytes.spend(change.bytes())?;
        self.changes.list.push(change);
        Ok(())
    }
}

impl wit::Host for State {
    async fn query(&mut self, batch: Vec<Command>) -> Answer<Vec<Output>> {
        let bytes = batch.iter().map(Command::bytes).sum();
        self.ask(
            batch.len(),
            bytes,
            |host| async move { host.query(batch).await },
        )
        .await
    }

    async fn read(&mut self, paths: Vec<String>) -> Answer<Vec<Option<Vec<u8>>>> {
        self.ask(paths.len(), text_bytes(&paths), |host| async move {
            host.read(paths).await
        })
        .await
    }

    async fn list_folders(&mut self, paths: Vec<String>) -> Answer<Vec<Option<Vec<String>>>> {
        self.ask(paths.len(), text_bytes(&paths), |host| async move {
            host.list_folders(paths).await
        })
        .await
    }

    async fn secret(&mut self, name: String) -> Answer<Option<String>> {
        self.ask(1, name.len(), |host| async move { host.secret(&name) })
            .await
    }

    async fn log(&mut self, message: String) -> Result<()> {
        self.log_lines.spend(message.lines().count().max(1))?;
        self.log_bytes.spend(message.len())?;
        self.panic = message
            .starts_with("panicked at ")
            .then(|| one_line(&message));
        if let Access::Log(host) | Access::Machine(host) = &self.access {
            host.log(&message);
        }
        Ok(())
    }
}

impl wit::HostChanges for State {
    async fn write(
        &mut self,
        _: Out,
        path: String,
        content: Vec<u8>,
        mode: u32,
        sensitive: bool,
    ) -> Result<()> {
        self.add(Change::Write {
            path,
            content,
            mode,
            sensitive,
        })
    }

    async fn install(
        &mut self,
        _: Out,
        artifact: String,
        member: Option<String>,
        path: String,
        mode: u32,
    ) -> Result<()> {
        self.add(Change::Install {
            artifact,
            member,
            path,
            mode,
        })
    }

    async fn unpack(&mut self, _: Out, artifact: String, folder: String) -> Result<()> {
        self.add(Change::Unpack { artifact, folder })
    }

    async fn link(&mut self, _: Out, path: String, target: String) -> Result<()> {
        self.add(Change::Link { path, target })
    }

    async fn folder(&mut self, _: Out, path: String, mode: u32) -> Result<()> {
        self.add(Change::Folder { path, mode })
    }

    async fn remove(&mut self, _: Out, path: String) -> Result<()> {
        self.add(Change::Remove { path })
    }

    async fn reserve(&mut self, _: Out, path: String) -> Result<()> {
        self.add(Change::Reserve { path })
    }

    async fn unit(
        &mut self,
        _: Out,
        name: String,
        enabled: Option<bool>,
        running: Option<bool>,
        restart_on: Vec<String>,
    ) -> Result<()> {
        self.add(Change::Unit {
            name,
            enabled,
            running,
            restart_on,
        })
    }

    async fn run(
        &mut self,
        _: Out,
        id: String,
        command: Command,
        watch: Vec<String>,
        undo: Option<Command>,
    ) -> Result<()> {
        self.add(Change::Run {
            id,
            command,
            watch,
            undo,
        })
    }

    async fn again(&mut self, _: Out) -> Result<()> {
        self.changes.again = true;
        Ok(())
    }

    async fn drop(&mut self, _: Out) -> Result<()> {
        Ok(())
    }
}
