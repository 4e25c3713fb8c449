//! A command, its limits, and its result.

use std::{fmt, time::Duration};

use bytes::Bytes;

use crate::Error;

/// Arguments and environment together; a shell reads them one byte at a time.
const MAX_TEXT: usize = 1 << 20;
/// For input and for each output, all of which wait in the machine's memory.
const MAX_STREAM: usize = 64 << 20;
/// Shells refuse these names, change their values, or evaluate them as arithmetic.
const SHELL_VARIABLES: [&str; 11] = [
    "_",
    "EUID",
    "HISTCMD",
    "LINENO",
    "MAILCHECK",
    "OPTIND",
    "PPID",
    "RANDOM",
    "SECONDS",
    "SRANDOM",
    "UID",
];

/// A program or a script to run as root.
#[derive(Clone)]
pub struct Command {
    /// See [`Command::script`].
    pub script: Option<&'static str>,
    /// The program and its arguments, or the script's arguments. The program is never a builtin
    /// or function of the shell.
    pub argv: Vec<String>,
    /// Added to a program's environment. The values are in no process's arguments.
    pub env: Vec<(String, String)>,
    /// Its input, which is in no process's arguments.
    pub stdin: Bytes,
    /// Counted from its start on the machine.
    pub timeout: Duration,
    /// How many bytes are kept of stdout, and of stderr.
    pub max_output: usize,
}

impl Command {
    /// A command with no input, a timeout of 60 s and up to 1 MiB of output.
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            script: None,
            argv: argv.into_iter().map(Into::into).collect(),
            env: Vec::new(),
            stdin: Bytes::new(),
            timeout: Duration::from_secs(60),
            max_output: 1 << 20,
        }
    }

    /// Shell code that runs in a subshell, which costs the machine a tenth of what a program
    /// does. It is sent once for each connection, and its arguments are in no process's.
    ///
    /// Nothing guards the machine against it, so it must bound its own output and leave no
    /// daemon. To stop it, its processes get SIGKILL. The function `input` prints its input, and
    /// `sha256 FILE [SIZE]` a line that begins with the file's hash.
    pub fn script(
        code: &'static str,
        arguments: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            script: Some(code),
            ..Self::new(arguments)
        }
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
        let values = self.env.iter().flat_map(|(name, value)| [name, value]);
        let mut texts = self.argv.iter().chain(values);
        let problem = if self.script.is_none() && self.argv.first().is_none_or(String::is_empty) {
            "it names no program".to_owned()
        } else if texts.clone().map(|text| text.len() + 1).sum::<usize>() > MAX_TEXT {
            "its arguments and environment are over 1 MiB".to_owned()
        } else if texts.any(|text| text.contains('\0')) {
            "an argument or variable holds a NUL byte".to_owned()
        } else if self.stdin.len().max(self.max_output) > MAX_STREAM {
            "its input or its output limit is over 64 MiB".to_owned()
        } else if let Some((name, _)) = self.env.iter().find(|(name, _)| !is_settable(name)) {
            // What follows an equals sign is a value, which may be secret.
            let name = name.split('=').next().unwrap_or_default();
            format!(
                "the variable {:?} cannot be set",
                crate::error::printable(name)
            )
        } else {
            return Ok(());
        };
        Err(Error::InvalidRequest(problem))
    }
}

fn is_settable(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !SHELL_VARIABLES.contains(&name)
        && !name.starts_with("BASH")
        && name != "SHELLOPTS"
}

/// Leaves out the environment and the input, which is where secrets travel.
impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("argv", &self.argv)
            .finish_non_exhaustive()
    }
}

/// How a command ended.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Output {
    /// The exit status: 127 for a missing program, 128 plus the signal for a killed one.
    pub status: i32,
    /// The start of its output.
    pub stdout: Vec<u8>,
    /// The end of its error output.
    pub stderr: Vec<u8>,
    /// Whether some of either is missing.
    pub truncated: bool,
    /// Whether it was killed for its timeout, with its process group. The status is then not 0.
    pub timed_out: bool,
}

impl Output {
    pub(super) fn of_a_missing_program() -> Self {
        Self {
            status: 127,
            stderr: b"no such program\n".into(),
            ..Self::default()
        }
    }
}

/// Gives only the lengths of the outputs, which may hold secrets.
impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output")
            .field("status", &self.status)
            .field("stdout_bytes", &self.stdout.len())
            .field("stderr_bytes", &self.stderr.len())
            .field("truncated", &self.truncated)
            .field("timed_out", &self.timed_out)
            .finish()
    }
}
