//! Waiting for another program, such as the automatic updates, to let go of the package manager's locks.

use crate::{Command, Machine, Problem, Result};

const LIST: &str = "lslocks --noheadings --raw --output COMMAND,PID,PATH";
const PAUSE: &str = "sleep 2";
/// The queries that [`wait`] needs among the capabilities.
pub const QUERIES: [&str; 2] = [LIST, PAUSE];
/// Five minutes of pauses.
const MAX_LOOKS: u32 = 150;

/// Returns once nothing locks these files, and tells the operator whom it waits for.
pub fn wait(machine: &dyn Machine, files: &[&str]) -> Result<()> {
    let mut reported = String::new();
    for _ in 0..MAX_LOOKS {
        let [locks] = machine.query([Command::new(LIST)])?;
        let Some(holder) = locks.stdout.lines().find_map(|line| holder(line, files)) else {
            return Ok(());
        };
        if holder != reported {
            machine.log(&format!("waiting for the package lock: {holder}"));
            reported = holder;
        }
        machine.query([Command::new(PAUSE)])?;
    }
    let cause = format!("the package lock is still taken after five minutes: {reported}");
    Err(Problem::new(cause, "let that program finish").retry())
}

fn holder(line: &str, files: &[&str]) -> Option<String> {
    let mut columns = line.split(' ');
    let (program, id, path) = (columns.next()?, columns.next()?, columns.next()?);
    files
        .contains(&path)
        .then(|| format!("{program} (process {id}) holds {path}"))
}
