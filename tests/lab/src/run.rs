//! Running a program to its end.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

/// Runs a command to its end. A failure's error holds all that it printed.
pub trait Run {
    /// Feeds it `input`, and returns its standard output.
    fn run_with(&mut self, input: &[u8]) -> Result<Vec<u8>>;

    /// Returns its standard output, without trailing white space.
    fn run(&mut self) -> Result<String> {
        let output = self.run_with(&[])?;
        Ok(String::from_utf8_lossy(&output).trim_end().to_owned())
    }
}

impl Run for Command {
    fn run_with(&mut self, input: &[u8]) -> Result<Vec<u8>> {
        self.stdin(Stdio::piped());
        self.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self
            .spawn()
            .with_context(|| format!("cannot start {}", self.get_program().display()))?;
        let stdin = child.stdin.take();
        let output = thread::scope(|scope| {
            // A program may end without reading its input; its status tells whether that is wrong.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
            let (pid, (_running, ended)) = (Pid::from_child(&child), mpsc::channel());
            scope.spawn(move || remind_of_children(pid, &ended));
            child.wait_with_output()
        })?;
        ensure!(
            output.status.success(),
            "{:?} {:?} failed ({}):\n{}{}",
            self.get_program(),
            self.get_args().collect::<Vec<_>>(),
            output.status,
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr),
        );
        Ok(output.stdout)
    }
}

/// `runc exec` 1.3.0 to 1.4.1 can miss the end of a short command, and then waits for ever.
fn remind_of_children(pid: Pid, ended: &Receiver<()>) {
    while ended.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
        kill_process(pid, Signal::CHILD).ok();
    }
}
