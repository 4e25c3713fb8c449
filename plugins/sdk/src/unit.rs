//! systemd unit files, in which any text stays text.

use std::fmt::{self, Write};

/// A unit file or a drop-in. Only fixed text goes in unescaped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UnitFile(String);

impl UnitFile {
    /// Starts a file with its first section.
    pub fn new(section: &'static str) -> Self {
        Self(format!("[{section}]\n"))
    }

    /// Starts another section.
    pub fn section(self, name: &'static str) -> Self {
        Self(format!("{}\n[{name}]\n", self.0))
    }

    /// A setting with a fixed value, in systemd's own syntax.
    pub fn set(self, key: &'static str, value: &'static str) -> Self {
        self.line(key, value)
    }

    /// A setting that names another unit, such as `After`. Characters that no unit name has
    /// are escaped as `systemd-escape` does.
    pub fn unit(self, key: &'static str, name: &str) -> Self {
        let mut escaped = String::new();
        for byte in name.bytes() {
            if byte.is_ascii_alphanumeric() || b":_.@-".contains(&byte) {
                escaped.push(byte.into());
            } else {
                let _ = write!(escaped, "\\x{byte:02x}");
            }
        }
        self.line(key, &escaped)
    }

    /// An environment variable.
    pub fn environment(self, name: &'static str, value: &str) -> Self {
        self.line("Environment", &quote(&format!("{name}={value}")))
    }

    /// A command line, such as `ExecStart`.
    pub fn exec(self, key: &'static str, program: &'static str, arguments: &[String]) -> Self {
        let mut line = program.to_owned();
        for argument in arguments {
            line.push(' ');
            line.push_str(&quote(&argument.replace('$', "$$")));
        }
        self.line(key, &line)
    }

    /// Ends the command line just added with variables, whose values systemd splits into words.
    pub fn with_variables(mut self, names: &[&'static str]) -> Self {
        self.0.pop();
        for name in names {
            self.0.push_str(" $");
            self.0.push_str(name);
        }
        self.0.push('\n');
        self
    }

    /// The closing section of a service that starts at boot.
    pub fn wanted_at_boot(self) -> Self {
        self.section("Install").set("WantedBy", "multi-user.target")
    }

    fn line(mut self, key: &str, value: &str) -> Self {
        let _ = writeln!(self.0, "{key}={value}");
        self
    }
}

impl fmt::Display for UnitFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn quote(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_=/.:,".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.to_owned();
    }
    let mut quoted = String::from('"');
    for c in word.chars() {
        match c {
            '%' => quoted.push_str("%%"),
            '"' | '\\' => quoted.extend(['\\', c]),
            c if c.is_ascii_control() => {
                let _ = write!(quoted, "\\x{:02x}", u32::from(c));
            }
            c => quoted.push(c),
        }
    }
    quoted.push('"');
    quoted
}
