//! A section for each command, from the definitions that `--help` uses.

use clap::{Arg, Command};

use super::cell;

/// The reference part of docs/command-line.md.
pub fn render(mut program: Command) -> String {
    program.build();
    let mut page = "\n## Reference\n".to_owned();
    for command in subcommands(&program) {
        section(&mut page, command, &[]);
    }
    page
}

/// `inherited` holds the rows that the parent's section has shown.
fn section(page: &mut String, command: &Command, inherited: &[String]) {
    let about = command
        .get_about()
        .map(ToString::to_string)
        .unwrap_or_default();
    *page += &format!(
        "\n### `{}`\n\n{}.\n",
        command.get_bin_name().unwrap_or_default(),
        about.trim_end_matches('.')
    );
    let mut own = rows(command);
    if let Some(first) = subcommands(command).next() {
        own = rows(first);
        own.retain(|row| subcommands(command).all(|other| rows(other).contains(row)));
        if !own.is_empty() {
            *page += "\nEach of its commands takes:\n";
        }
    } else {
        let usage = command.clone().render_usage().to_string();
        *page += &format!("\n    {}\n", usage.trim_start_matches("Usage: "));
    }
    own.retain(|row| !inherited.contains(row));
    if !own.is_empty() {
        *page += &format!("\n| Argument | Meaning |\n|---|---|\n{}", own.concat());
    }
    for subcommand in subcommands(command) {
        section(page, subcommand, &own);
    }
}

fn subcommands(command: &Command) -> impl Iterator<Item = &Command> {
    command
        .get_subcommands()
        .filter(|command| !command.is_hide_set() && command.get_name() != "help")
}

fn rows(command: &Command) -> Vec<String> {
    command
        .get_arguments()
        .filter(|arg| !arg.is_hide_set() && arg.get_id() != "help")
        .map(row)
        .collect()
}

fn row(arg: &Arg) -> String {
    let short = arg
        .get_short()
        .filter(|_| arg.get_long().is_some())
        .map(|short| format!("`-{short}`, "));
    let mut meaning = arg.get_help().map(ToString::to_string).unwrap_or_default();
    if arg.get_action().takes_values() {
        let values: Vec<String> = arg
            .get_possible_values()
            .iter()
            .map(|value| format!("`{}`", value.get_name()))
            .collect();
        if !values.is_empty() {
            meaning += &format!(": {}", values.join(", "));
        }
        for default in arg.get_default_values() {
            meaning += &format!(" [default: `{}`]", default.display());
        }
    }
    if let Some(variable) = arg.get_env() {
        meaning += &format!(" [env: `{}`]", variable.display());
    }
    format!(
        "| {}`{arg}` | {} |\n",
        short.unwrap_or_default(),
        cell(&meaning)
    )
}
