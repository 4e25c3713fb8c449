//! Files that are needed only while the commands run, and that often hold keys and tokens.

use std::collections::HashSet;

use crate::action::{Action, Existing};
use crate::quote::{call, word};

/// Commands that mark them for removal when the script ends.
pub fn marks(actions: &[Action], sentinel: &str) -> Vec<String> {
    let files = || {
        actions.iter().filter_map(|action| match action {
            Action::Write(file) => Some(file),
            _ => None,
        })
    };
    let mut marks = Vec::new();
    for file in files().filter(|file| is_volatile(&file.path) && file.path != sentinel) {
        let mark = call("discard_at_end", [&file.path]);
        marks.push(match file.existing {
            Existing::Append => format!("[ -e {} ] || {mark}", word(&file.path)),
            _ => mark,
        });
    }
    let written: HashSet<_> = files().map(|file| file.path.as_str()).collect();
    for text in actions.iter().filter_map(super::text) {
        for (from, to) in String::from_utf8_lossy(text)
            .lines()
            .filter_map(move_to_tmp)
        {
            // If the commands fail before the move, the file is still in its first place.
            if written.contains(from) {
                marks.push(call("discard_at_end", [from, &to]));
            }
        }
    }
    marks
}

fn is_volatile(path: &str) -> bool {
    path.starts_with("/run/") || path.starts_with("/var/run/")
}

/// Both places of a file that `line` moves into `/tmp`.
fn move_to_tmp(line: &str) -> Option<(&str, String)> {
    let words: Vec<_> = line.split_whitespace().take(4).collect();
    let ["mv", from, "/tmp" | "/tmp/"] = words[..] else {
        return None;
    };
    Some((from, format!("/tmp/{}", from.rsplit('/').next()?)))
}
