//! The text that we send to the machine. `program.sh` is the other side.

use std::time::Duration;

use super::Command;

pub(super) type Id = u64;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Up to this size, the shell reads a script's input sooner than a process would start.
const INLINE_INPUT: usize = 8 << 10;
/// How much of a lock's error message is kept.
pub(super) const LOCK_OUTPUT: usize = 8192;

/// What ends the markers of the opening: sudo starts, sudo asks, the root shell reads.
pub(crate) const SUDO_STARTS: &str = ":S";
pub(crate) const SUDO_ASKS: &str = ":P";
pub(crate) const READY: &str = ":R";
/// The command that sudo is asked to run begins with this.
pub(crate) const SUDO_COMMAND: &str = "/usr/bin/env -i";

/// The random words that set our lines apart from all else on one channel.
#[derive(Clone)]
pub(crate) struct Nonce {
    pub word: String,
    salt: String,
}

impl Nonce {
    pub fn new() -> Self {
        Self {
            word: format!("keyway{:016x}", rand::random::<u64>()),
            salt: format!("{:032x}", rand::random::<u128>()),
        }
    }

    /// What precedes each line of the replies.
    pub(super) fn marker(&self) -> String {
        format!("{}{}", self.word, self.salt)
    }

    /// The command for the login shell. Its quoted parts hold no single quote, backslash, `!` or
    /// newline, so that it means the same to fish and tcsh.
    pub fn opening(&self, with_password: bool) -> String {
        let ask = match with_password {
            true => format!(r#"-S -p "$0{SUDO_ASKS}""#),
            false => "-n".to_owned(),
        };
        let become_root = format!(
            r#"export LC_ALL=C; [ -t 0 ] && stty raw -echo -iexten; set -- {SUDO_COMMAND} LC_ALL=C PATH={PATH} /bin/sh -c "$1" "$0"; [ "$(id -u)" = 0 ] && exec "$@"; echo "$0{SUDO_STARTS}" >&2; exec sudo {ask} -- "$@""#
        );
        format!(
            "exec /bin/sh -c '{become_root}' {} '{}'",
            self.word,
            loader()
        )
    }

    /// The line that the loader evaluates.
    pub(super) fn program(&self, parent_folder: &str, lease: Duration) -> String {
        format!(
            "nl=${{IFS#??}}; set -- {} {} {}; eval {}\n",
            self.salt,
            quote(parent_folder),
            lease.as_secs(),
            quote(&compact(include_str!("program.sh")))
        )
    }

    /// What goes before and after `length` bytes for the end of a file. The line after them is
    /// one that no payload can hold, so the machine finds its place again if a write fails.
    pub(super) fn around_payload(
        &self,
        id: Id,
        file: &str,
        length: usize,
        gzipped: bool,
    ) -> [Vec<u8>; 2] {
        let taker = if gzipped { "take_gzipped" } else { "take" };
        let last_line = format!("{:032x}", rand::random::<u128>());
        let call = format!("receive {id} {} {length} {taker} {last_line}", quote(file));
        [self.line(&call), format!("\n{last_line}\n").into_bytes()]
    }

    /// A request.
    pub(super) fn line(&self, call: &str) -> Vec<u8> {
        format!("{} {call}\n", self.word).into_bytes()
    }
}

/// Reads one line and runs it. On a terminal, bash's `read` would take more than that line.
pub(super) fn loader() -> String {
    // Before it exits, sudo writes what is left of the input to its terminal, and spins for ever if
    // that is full. So the terminal is read until it closes, whatever has become of the shell.
    let relay = r#"trap "" HUP; cat; exec 3<&0; cat <&3 >/dev/null &"#;
    format!(
        r#"load() {{ echo "$0{READY}"; read -r line && eval "$line"; }}; if [ -t 0 ]; then stty raw -echo -iexten; ({relay}) | load; else load; fi"#
    )
}

/// A script without its comments and indentation.
fn compact(script: &str) -> String {
    let lines = script.lines().map(str::trim_start);
    let code: Vec<_> = lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    code.join("\n")
}

/// One shell word on one line: a newline travels as the variable `nl`.
pub(super) fn quote(text: &str) -> String {
    format!(
        "'{}'",
        text.replace('\'', r"'\''").replace('\n', r#"'"$nl"'"#)
    )
}

/// Makes a script the function with this number.
pub(super) fn definition(number: usize, script: &str) -> String {
    let function = format!("script{number}() {{\n{}\n}}", compact(script));
    format!("eval {}", quote(&function))
}

/// A script's input, if it can travel as a word of the request.
pub(super) fn inline_input(command: &Command) -> Option<&str> {
    let fits = command.script.is_some() && command.stdin.len() <= INLINE_INPUT;
    let text = str::from_utf8(fits.then_some(&command.stdin[..])?).ok();
    text.filter(|text| !text.contains('\0'))
}

/// Runs a program.
pub(super) fn program(id: Id, command: &Command) -> String {
    let own_path = command.env.iter().any(|(name, _)| name == "PATH");
    let mut call = match command.argv.first() {
        Some(name) if !own_path && !name.contains('/') => format!("if_found {}", quote(name)),
        _ => "program".to_owned(),
    };
    for (name, value) in &command.env {
        call += &format!(" {name}={}", quote(value));
    }
    job(id, command, &format!(r#"{call} -- "$setsid" --"#))
}

/// Runs the script that has been defined with this number.
pub(super) fn script(id: Id, command: &Command, number: usize, input: &str) -> String {
    let call = format!("script script{number} {}", quote(input));
    job(id, command, &call)
}

fn job(id: Id, command: &Command, call: &str) -> String {
    let mut job = format!("job {id} {} {call}", command.max_output);
    for argument in &command.argv {
        job += &format!(" {}", quote(argument));
    }
    job
}

/// Runs jobs in the background, one after another.
pub(super) fn chain(jobs: &[String]) -> String {
    format!("(chain; {}) &", jobs.join("; "))
}

/// Waits in steps of a second at most, between which the machine renews its lease.
pub(super) fn lock(id: Id, path: &str, wait: Duration) -> String {
    let tries = u32::try_from(wait.as_secs())
        .unwrap_or(u32::MAX)
        .saturating_add(1);
    let each = (wait / tries).as_secs_f32().min(1.0);
    format!("lock {id} {LOCK_OUTPUT} {} {tries} {each:.3}", quote(path))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_opening_avoids_all_that_login_shells_read_differently() {
        for with_password in [false, true] {
            let nonce = Nonce::new();
            let opening = nonce.opening(with_password);
            assert_eq!(opening.matches('\'').count(), 4);
            assert!(!opening.contains(['\\', '!', '\n']));
            // sudo quotes the command when it refuses, which must not look like a marker.
            assert!(!opening.contains(&format!("{}:", nonce.word)));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_quoted_word_is_one_line(text in "(?s).*") {
            prop_assert!(!quote(&text).contains('\n'));
        }
    }
}
