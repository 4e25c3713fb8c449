//! Which of some paths exist, in one command and with no right to read them.

use crate::{Command, Output};

/// What [`query`] needs among the capabilities.
pub const QUERY: &str = "stat -L -c %n --";

/// Asks for the paths. A link counts only if it leads somewhere.
pub fn query(paths: impl IntoIterator<Item = impl Into<String>>) -> Command {
    Command::new(QUERY).args(paths)
}

/// Whether the answer to [`query`] says that a path exists.
pub fn confirms(answer: &Output, path: &str) -> bool {
    answer.stdout.lines().any(|line| line == path)
}
