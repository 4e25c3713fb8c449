//! Programs to run on the machine, and what they answer.

use std::fmt;

/// A program and its arguments, run as root with no shell in between.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Command {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub stdin: Vec<u8>,
    /// Zero means Keyway's default.
    pub timeout_seconds: u32,
}

impl Command {
    /// Splits fixed text at spaces. Whatever varies goes through [`Command::arg`].
    pub fn new(words: &'static str) -> Self {
        Self::default().args(words.split_ascii_whitespace())
    }

    /// Adds one argument, whatever it holds.
    pub fn arg(mut self, argument: impl Into<String>) -> Self {
        self.argv.push(argument.into());
        self
    }

    /// Adds one argument for each item.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.argv.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets a variable, which the capabilities must name.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Sets the input: the only place in a command where a secret may go.
    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            stdin: input.into(),
            ..self
        }
    }

    /// Sets how long it may take.
    pub fn timeout(self, seconds: u32) -> Self {
        Self {
            timeout_seconds: seconds,
            ..self
        }
    }
}

/// The arguments, joined by spaces.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.argv.join(" "))
    }
}

/// Leaves out the input, which may be a secret.
impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.argv.fmt(f)
    }
}

/// The answer to a query. Bytes that are not UTF-8 are replaced.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The status of a program that the machine lacks.
    pub const NOT_FOUND: i32 = 127;

    /// Whether the status is zero.
    pub fn ok(&self) -> bool {
        self.status == 0
    }

    /// Whether the machine lacks the program.
    pub fn not_found(&self) -> bool {
        self.status == Self::NOT_FOUND
    }

    /// The standard output, trimmed, if the program succeeded.
    pub fn text(&self) -> Option<&str> {
        self.ok().then(|| self.stdout.trim())
    }

    /// The last line of the error output, for a message.
    pub fn complaint(&self) -> &str {
        self.stderr
            .trim()
            .lines()
            .last()
            .unwrap_or("it printed no reason")
    }
}
