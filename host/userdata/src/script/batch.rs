//! Lets files that are written in a row share one `chmod`, where each would cost a process.

use std::collections::BTreeMap;

use super::steps::{for_action, octal};
use crate::Machine;
use crate::action::{Action, Write};
use crate::quote::call;

/// Bounds a command's arguments, and the list that the shell searches for each file.
const MOST_FILES: usize = 64;

/// Runs of root's plain files, and each other action alone.
pub fn split(actions: &[Action]) -> impl Iterator<Item = &[Action]> {
    let go_together = |first: &Action, second: &Action| {
        let pair = roots_file(first).zip(roots_file(second));
        pair.is_some_and(|(a, b)| a.owner == b.owner && a.owns_parents == b.owns_parents)
    };
    actions
        .chunk_by(go_together)
        .flat_map(|run| run.chunks(MOST_FILES))
}

/// Lines that carry out one of [`split`]'s batches.
pub fn steps(batch: &[Action], machine: &Machine) -> Vec<String> {
    let own = batch.iter().flat_map(|action| for_action(action, machine));
    if batch.len() == 1 {
        return own.collect();
    }
    let mut by_rights: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let files = batch.iter().filter_map(roots_file);
    for file in files.filter(|file| file.mode.is_some()) {
        let rights = [
            octal(file.mode),
            file.owner.argument(),
            file.parents_owner(),
        ];
        by_rights.entry(rights).or_default().push(&file.path);
    }
    by_rights
        .iter()
        .map(|(rights, paths)| call("make_files", rights.iter().chain(paths.iter().copied())))
        .chain(own)
        .chain(["forget_made_files".to_owned()])
        .collect()
}

/// A batch opens its files twice. Another owner could swap one in between, and in a folder such as
/// `/tmp` Linux would refuse root the second time.
fn roots_file(action: &Action) -> Option<&Write> {
    action
        .plain_file()
        .filter(|file| matches!(file.owner.user.as_deref(), None | Some("root")))
}
