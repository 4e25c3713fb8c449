//! An `os` plugin: it runs first, and prepares the operating system.

use keyway_sdk::{
    Capabilities, Changes, Command, Context, Description, Machine, NoSettings, Plugin, Problem,
    Result, Role, description, strings,
};

const FILE: &str = "/etc/sysctl.d/90-plugin-name.conf";
const READ: &str = "sysctl -n net.ipv4.ip_forward";
const TURN_ON: &str = "sysctl -w net.ipv4.ip_forward=1";
const TURN_OFF: &str = "sysctl -w net.ipv4.ip_forward=0";

struct Os;
keyway_sdk::export!(Os);

impl Plugin for Os {
    type Settings = NoSettings;

    fn describe() -> Description {
        Description {
            capabilities: Capabilities {
                query: strings(&[READ]),
                run: strings(&[TURN_ON, TURN_OFF]),
                write: strings(&[FILE]),
                ..Capabilities::default()
            },
            ..description!("plugin-name", Role::Os)
        }
    }

    fn check(cx: &Context<NoSettings>, _machine: &dyn Machine) -> Result<Vec<Problem>> {
        let wrong_clock = (cx.facts.clock_offset_seconds.abs() > 60)
            .then(|| Problem::new("the clock is over a minute out", "set the machine's time"));
        Ok(wrong_clock.into_iter().collect())
    }

    fn apply(_cx: &Context<NoSettings>, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        out.write(FILE, "net.ipv4.ip_forward = 1\n");
        let [forwarding] = machine.query([Command::new(READ)])?;
        if forwarding.text() != Some("1") {
            out.run_with_undo("forward", Command::new(TURN_ON), Command::new(TURN_OFF));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use keyway_sdk::testing::Trial;

    use super::*;

    #[test]
    fn reset_turns_forwarding_off_only_where_it_was_off() -> Result<()> {
        let mut trial = Trial::<Os>::default();
        trial.machine.answer(READ, "0");
        assert_eq!(trial.apply()?.undo(), [TURN_OFF]);
        trial.machine.answer(READ, "1");
        assert!(trial.apply()?.undo().is_empty());
        Ok(())
    }
}
