//! Waiting for another program, such as the automatic updates, to let go of apt's locks.

use keyway_sdk::{Command, Machine, Problem, Result};

pub const LIST: &str = "lslocks --noheadings --raw --output COMMAND,PID,PATH";
pub const PAUSE: &str = "sleep 2";
/// Five minutes of pauses.
const MAX_LOOKS: u32 = 150;
const LOCKS: [&str; 4] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
];

/// Returns once the locks are free. apt itself can wait for dpkg's locks only, and dpkg for none.
pub fn wait(machine: &dyn Machine) -> Result<()> {
    let mut reported = String::new();
    for _ in 0..MAX_LOOKS {
        let [locks] = machine.query([Command::new(LIST)])?;
        let Some(holder) = locks.stdout.lines().find_map(holder) else {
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

fn holder(line: &str) -> Option<String> {
    let mut columns = line.split(' ');
    let (program, id, path) = (columns.next()?, columns.next()?, columns.next()?);
    LOCKS.contains(&path).then(|| format!("{program} (process {id}) holds {path}"))
}
