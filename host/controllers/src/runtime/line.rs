//! Tasks that wait for something which only one of them can have. The first in a line watches for
//! it, so that each change wakes one task and not all of them.

use std::collections::{BTreeSet, HashMap};

use super::{Key, Task};

#[derive(Default)]
pub(super) struct Lines {
    members: HashMap<Key, BTreeSet<Task>>,
    places: HashMap<Task, Key>,
}

impl Lines {
    /// Puts a task in `line`, and says whether it is the first there. It must be in no other.
    pub fn join(&mut self, line: &Key, task: &Task) -> bool {
        self.places.insert(task.clone(), line.clone());
        let members = self.members.entry(line.clone()).or_default();
        members.insert(task.clone());
        members.first() == Some(task)
    }

    /// Takes a task out of any line but `kept`. Gives the one that becomes the first in its place.
    pub fn leave(&mut self, task: &Task, kept: Option<&Key>) -> Option<Task> {
        if self.places.get(task) == kept {
            return None;
        }
        let line = self.places.remove(task)?;
        let members = self.members.get_mut(&line)?;
        members.remove(task);
        let Some(first) = members.first() else {
            self.members.remove(&line);
            return None;
        };
        (task < first).then(|| first.clone())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        /// Each run is a task that stands in one of two lines, or in none.
        #[test]
        fn the_first_of_each_line_has_been_told_so_or_is_woken(
            runs in prop::collection::vec((0..6u8, prop::option::of(0..2u8)), 0..60),
        ) {
            let (mut lines, mut alert) = (Lines::default(), BTreeSet::new());
            for (task, line) in runs.into_iter().chain((0..6).map(|task| (task, None))) {
                let task = Task::Machine(Key::new("n", task.to_string()));
                let line = line.map(|line| Key::new("n", line.to_string()));
                alert.remove(&task);
                alert.extend(lines.leave(&task, line.as_ref()));
                if line.is_some_and(|line| lines.join(&line, &task)) {
                    alert.insert(task);
                }
                for members in lines.members.values() {
                    prop_assert!(alert.contains(members.first().unwrap()));
                }
            }
            prop_assert!(lines.members.is_empty() && lines.places.is_empty());
        }
    }
}
