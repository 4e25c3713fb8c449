//! Joins a [`Plugin`] to the WIT world.

use std::marker::PhantomData;

use keyway_model::Task;

use crate::{Change, Changes, Command, Context, Machine, Output, Plugin, Problem, Result};
use bindings::keyway::plugin::host;

pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_guest",
    });
}

type Answer<T> = std::result::Result<T, host::Problem>;

/// The component's exports, for a plugin.
pub struct Entry<P>(PhantomData<P>);

impl<P: Plugin> bindings::Guest for Entry<P> {
    fn describe() -> String {
        log_panics();
        serde_json::to_string(&P::describe()).unwrap_or_default()
    }

    fn resolve(context: String) -> Answer<String> {
        let resolution = P::resolve(&enter::<P>(&context)?)?;
        Ok(serde_json::to_string(&resolution).unwrap_or_default())
    }

    fn check(context: String) -> Vec<host::Problem> {
        let problems = enter::<P>(&context).and_then(|cx| P::check(&cx, &Live));
        problems
            .unwrap_or_else(|problem| vec![problem])
            .into_iter()
            .map(Into::into)
            .collect()
    }

    fn apply(context: String, out: &host::Changes) -> Answer<()> {
        let cx = enter::<P>(&context)?;
        send(out, &|changes| match cx.progress.task {
            Task::Adopt => P::adopt(&cx, &Live, changes),
            _ => P::apply(&cx, &Live, changes),
        })
    }

    fn upgrade(context: String, previous: String, out: &host::Changes) -> Answer<()> {
        let cx = enter::<P>(&context)?;
        // An earlier release of the plugin may have had settings that this one cannot read.
        let previous = enter::<P>(&previous).or_else(|_| {
            let mut raw = parse(&previous)?;
            raw.settings.take();
            Context::try_from(raw)
        })?;
        send(out, &|changes| match cx.progress.task {
            Task::Reconfigure => P::reconfigure(&cx, &previous, &Live, changes),
            _ => P::upgrade(&cx, &previous, &Live, changes),
        })
    }

    fn reset(context: String, out: &host::Changes) -> Answer<()> {
        let cx = enter::<P>(&context)?;
        send(out, &|changes| P::reset(&cx, &Live, changes))
    }
}

/// Without this a panic is a bare trap.
fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic
            .location()
            .map(ToString::to_string)
            .unwrap_or_default();
        let message = panic.payload_as_str().unwrap_or("no message");
        host::log(&format!("panicked at {place}: {message}"));
    }));
}

fn enter<P: Plugin>(context: &str) -> Result<Context<P::Settings>> {
    log_panics();
    parse(context)?.try_into()
}

fn parse(context: &str) -> Result<keyway_model::Context> {
    serde_json::from_str(context).map_err(|error| {
        Problem::new(
            format!("the plugin cannot read its context: {error}"),
            "build the plugin against the SDK of this Keyway",
        )
    })
}

fn send(out: &host::Changes, decide: &dyn Fn(&mut Changes) -> Result<()>) -> Answer<()> {
    let mut changes = Changes::default();
    decide(&mut changes)?;
    for change in changes.as_slice() {
        match change {
            Change::Write {
                path,
                content,
                mode,
                sensitive,
            } => out.write(path, content, *mode, *sensitive),
            Change::Install {
                artifact,
                member,
                path,
                mode,
            } => out.install(artifact, member.as_deref(), path, *mode),
            Change::Unpack { artifact, folder } => out.unpack(artifact, folder),
            Change::Link { path, target } => out.link(path, target),
            Change::Folder { path, mode } => out.folder(path, *mode),
            Change::Remove { path } => out.remove(path),
            Change::Reserve { path } => out.reserve(path),
            Change::Unit {
                name,
                enabled,
                running,
                restart_on,
            } => out.unit(name, *enabled, *running, restart_on),
            Change::Run {
                id,
                command,
                watch,
                undo,
            } => {
                out.run(
                    id,
                    &command.into(),
                    watch,
                    undo.as_ref().map(Into::into).as_ref(),
                );
            }
            Change::Again => out.again(),
        }
    }
    Ok(())
}

/// The machine behind Keyway's broker.
struct Live;

impl Machine for Live {
    fn query_all(&self, batch: &[Command]) -> Result<Vec<Output>> {
        let batch: Vec<host::Command> = batch.iter().map(Into::into).collect();
        let output = |raw: host::Output| Output {
            status: raw.status,
            stdout: String::from_utf8_lossy_owned(raw.stdout),
            stderr: String::from_utf8_lossy_owned(raw.stderr),
        };
        Ok(host::query(&batch)?.into_iter().map(output).collect())
    }

    fn read_all(&self, paths: &[&str]) -> Result<Vec<Option<Vec<u8>>>> {
        Ok(host::read(&crate::strings(paths))?)
    }

    fn list_all(&self, paths: &[&str]) -> Result<Vec<Option<Vec<String>>>> {
        Ok(host::list_folders(&crate::strings(paths))?)
    }

    fn secret(&self, name: &str) -> Result<Option<String>> {
        Ok(host::secret(name)?)
    }

    fn log(&self, message: &str) {
        host::log(message);
    }
}

impl From<&Command> for host::Command {
    fn from(command: &Command) -> Self {
        let Command {
            argv,
            env,
            stdin,
            timeout_seconds,
        } = command.clone();
        Self {
            argv,
            env,
            stdin,
            timeout_seconds,
        }
    }
}

impl From<Problem> for host::Problem {
    fn from(
        Problem {
            cause,
            remedy,
            retry,
        }: Problem,
    ) -> Self {
        Self {
            cause,
            remedy,
            retry,
        }
    }
}

impl From<host::Problem> for Problem {
    fn from(
        host::Problem {
            cause,
            remedy,
            retry,
        }: host::Problem,
    ) -> Self {
        Self {
            cause,
            remedy,
            retry,
        }
    }
}
