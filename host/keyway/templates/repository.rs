//! A `repository` plugin: it installs the packages that the operator and the other plugins want.

use keyway_sdk::{
    Capabilities, Changes, Command, Context, Description, Machine, NoSettings, Plugin, Result,
    Role, description, packages, strings,
};

// Put your own system's names and commands in these five.
const OS_RELEASE_ID: &str = "example";
const FORMAT: &str = "example";
const IS_INSTALLED: &str = "example-packages query";
const INSTALL: &str = "example-packages install";
const REMOVE: &str = "example-packages remove";

struct Repository;
keyway_sdk::export!(Repository);

impl Plugin for Repository {
    type Settings = NoSettings;

    fn describe() -> Description {
        Description {
            os_releases: strings(&[OS_RELEASE_ID]),
            capabilities: Capabilities {
                query: strings(&[IS_INSTALLED]),
                run: strings(&[INSTALL, REMOVE]),
                ..Capabilities::default()
            },
            ..description!("plugin-name", Role::Repository)
        }
    }

    fn apply(cx: &Context<NoSettings>, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        let wanted = packages::wanted(cx, FORMAT, &[])?;
        let queries = wanted
            .iter()
            .map(|name| Command::new(IS_INSTALLED).arg(name));
        let answers = machine.query_all(&queries.collect::<Vec<_>>())?;
        for (name, installed) in wanted.iter().zip(answers) {
            if !installed.ok() {
                let install = Command::new(INSTALL).timeout(packages::TIMEOUT_SECONDS);
                out.run_with_undo(name, install.arg(name), Command::new(REMOVE).arg(name));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use keyway_sdk::testing::Trial;

    use super::*;

    #[test]
    fn only_a_missing_package_is_installed_and_removed_again() -> Result<()> {
        let mut trial = Trial::<Repository>::default();
        trial.context.request.repository.packages = Some(strings(&["chrony", "socat"]));
        trial.machine.answer(&format!("{IS_INSTALLED} chrony"), "");
        let outcome = trial.apply()?;
        assert_eq!(outcome.commands(), [format!("{INSTALL} socat")]);
        assert_eq!(outcome.undo(), [format!("{REMOVE} socat")]);
        Ok(())
    }
}
