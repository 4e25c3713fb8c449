//! How a plan shows a file that would be written.

use keyway_ssh::Shell;
use similar::TextDiff;

use super::survey::Found;
use crate::ledger::{Entry, Ledger};
use crate::{Fault, script};

const READABLE_BY_ALL: u32 = 0o004;
/// A file that was there before us may hold secrets that nobody has told us of.
const TELLTALES: [&str; 5] = ["passw", "secret", "token", "auth", "@"];

pub enum Preview {
    Hidden(&'static str),
    Text {
        path: String,
        exists: bool,
        new: String,
    },
}

impl Preview {
    pub fn new(found: &Found, content: &[u8], sensitive: bool, ledger: &Ledger) -> Self {
        let exists = found.state.starts_with("file:");
        let was_sensitive = ledger.about(&found.real).any(|entry| {
            matches!(
                entry,
                Entry::Path {
                    sensitive: true,
                    ..
                }
            )
        });
        match std::str::from_utf8(content) {
            _ if sensitive || was_sensitive => Self::Hidden("(not shown: it holds a secret)"),
            _ if exists && found.mode & READABLE_BY_ALL == 0 => {
                Self::Hidden("(not shown: the present file is private)")
            }
            Ok(new) => Self::Text {
                path: found.real.clone(),
                exists,
                new: new.into(),
            },
            Err(_) => Self::Hidden("(not shown: it is not text)"),
        }
    }

    pub async fn render(self, shell: &Shell) -> Result<String, Fault> {
        match self {
            Self::Hidden(why) => Ok(why.into()),
            Self::Text {
                path,
                exists: false,
                new,
            } => Ok(unified(&path, "", &new)),
            Self::Text {
                path,
                exists: true,
                new,
            } => {
                let old = shell.run(script::program(["cat", "--", &path])).await?;
                if old.truncated {
                    return Ok("(not shown: the present file is too large)".into());
                }
                Ok(unified(&path, &String::from_utf8_lossy(&old.stdout), &new))
            }
        }
    }
}

fn unified(path: &str, old: &str, new: &str) -> String {
    let diff = TextDiff::from_lines(old, new).unified_diff().to_string();
    let lines = diff.lines().map(|line| {
        let lower = line.to_lowercase();
        let theirs = line.starts_with(['-', ' ']);
        match line.find(['=', ':']).and_then(|end| line.get(..=end)) {
            Some(key) if theirs && TELLTALES.iter().any(|word| lower.contains(word)) => {
                format!("{key} [hidden]\n")
            }
            _ => format!("{line}\n"),
        }
    });
    format!("--- {path}\n+++ {path}\n{}", lines.collect::<String>())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_password_in_the_old_file_is_hidden() {
        let diff = super::unified("/etc/x", "root = 1\nPassword = \"hunter2\"\n", "root = 2\n");
        assert_eq!(
            diff,
            "--- /etc/x\n+++ /etc/x\n@@ -1,2 +1 @@\n-root = 1\n-Password = [hidden]\n+root = 2\n"
        );
    }
}
