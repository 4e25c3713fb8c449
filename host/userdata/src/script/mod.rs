//! Writes actions as one script: checks, then steps, then the verdict.

mod batch;
mod checks;
mod leftovers;
mod steps;

pub use steps::fstab_tail;

use crate::action::Action;
use crate::quote::{call, word};
use crate::{Machine, Problem};

/// Cluster API's bootstrap providers create this file to report success.
const SENTINEL: &str = "/run/cluster-api/bootstrap-success.complete";

/// All that plain files and commands need.
const CORE: &str = concat!(
    include_str!("../shell/common.sh"),
    include_str!("../shell/run.sh"),
    include_str!("../shell/files.sh"),
);

const ACCOUNTS_AND_SYSTEM: &str = concat!(
    include_str!("../shell/accounts.sh"),
    include_str!("../shell/system.sh"),
);

/// The same for all data: it follows the journal that the script keeps on the machine.
pub const UNDO: &str = concat!(
    include_str!("../shell/common.sh"),
    include_str!("../shell/undo.sh")
);

pub fn write(actions: &[Action], machine: &Machine) -> String {
    let mut lines = vec![CORE.to_owned(), exports(machine)];
    let is_simple =
        |action: &Action| matches!(action, Action::Run(_)) || action.plain_file().is_some();
    if !actions.iter().all(is_simple) {
        lines.push(ACCOUNTS_AND_SYSTEM.to_owned());
    }
    lines.push(call("begin", [&machine.login_user]));
    lines.extend(checks::for_actions(actions));
    lines.push("end_checks".to_owned());
    lines.extend(leftovers::marks(actions, SENTINEL));
    if actions
        .iter()
        .filter_map(text)
        .any(|text| contains(text, SENTINEL))
    {
        lines.push(call("expect_sentinel", [SENTINEL]));
    }
    for batch in batch::split(actions) {
        lines.extend(batch::steps(batch, machine));
    }
    lines.push("finish\n".to_owned());
    lines.join("\n")
}

/// The variables that no shell can take.
pub fn check_environment(machine: &Machine) -> impl Iterator<Item = Problem> {
    let unusable = |(name, value): &(&String, &String)| {
        !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            || value.contains('\0')
    };
    machine
        .environment
        .iter()
        .filter(unusable)
        .map(|(name, _)| {
            Problem::new(
                &format!("the variable {name:?}"),
                "cannot be exported to commands",
            )
        })
}

fn exports(machine: &Machine) -> String {
    let mut function = format!(
        "export_environment() {{\n\texport INSTANCE_ID={}\n",
        word(&machine.instance_id)
    );
    for (name, value) in &machine.environment {
        function.push_str(&format!("\texport {name}={}\n", word(value)));
    }
    function + "}"
}

/// The part of an action that can hold commands.
fn text(action: &Action) -> Option<&[u8]> {
    match action {
        Action::Write(file) => Some(&file.content),
        Action::Run(commands) => Some(&commands.script),
        _ => None,
    }
}

fn contains(text: &[u8], wanted: &str) -> bool {
    String::from_utf8_lossy(text).contains(wanted)
}
