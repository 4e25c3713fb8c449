//! The SDK as a plugin's author meets it.

use keyway_sdk::testing::Trial;
use keyway_sdk::{
    Changes, Command, Context, Description, Machine, Plugin, Port, Result, Role, UnitFile, Version,
    description, json,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Declares nothing, and does what its settings say.
struct Undeclared;
keyway_sdk::export!(Undeclared);

#[derive(Default, serde::Deserialize)]
struct Settings {
    query: bool,
}

impl Plugin for Undeclared {
    type Settings = Settings;

    fn describe() -> Description {
        description!("undeclared", Role::Step)
    }

    fn apply(cx: &Context<Settings>, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        if cx.settings.query {
            machine.query([Command::new("uname -r")])?;
        }
        out.write("/etc/motd", "");
        Ok(())
    }
}

#[test]
#[should_panic(expected = "the capabilities do not cover: write /etc/motd")]
fn a_trial_fails_on_an_undeclared_change() {
    let _ = Trial::<Undeclared>::default().apply();
}

#[test]
#[should_panic(expected = "the capabilities do not cover the query: uname -r")]
fn a_trial_fails_on_an_undeclared_query() {
    let mut trial = Trial::<Undeclared>::default();
    trial.context.settings = json!({ "query": true });
    let _ = trial.apply();
}

#[test]
fn settings_of_the_wrong_type_are_a_problem() {
    let mut trial = Trial::<Undeclared>::default();
    trial.context.settings = json!({ "query": 3 });
    assert!(
        trial.check()[0]
            .cause
            .starts_with("the plugin's settings are invalid")
    );
}

#[test]
#[should_panic(expected = "the capabilities do not cover: write /etc/motd")]
fn a_step_upgrades_as_it_applies() {
    let trial = Trial::<Undeclared>::default();
    let _ = trial.upgrade(trial.context.clone());
}

#[test]
fn a_runtime_refuses_to_upgrade_and_to_adopt_unless_it_says_how() {
    struct Bare;
    impl Plugin for Bare {
        type Settings = Settings;

        fn describe() -> Description {
            description!("bare", Role::Runtime)
        }

        fn apply(_: &Context<Settings>, _: &dyn Machine, _: &mut Changes) -> Result<()> {
            Ok(())
        }
    }
    let trial = Trial::<Bare>::default();
    let refusal = trial.upgrade(trial.context.clone()).unwrap_err();
    assert_eq!(
        refusal.cause,
        "the plugin bare cannot upgrade a running node"
    );
    assert!(trial.adopt().is_err());
}

/// Splits a command line as systemd.service(5) says, failing where systemd would expand text.
fn words_of(line: &str) -> Vec<String> {
    let (mut words, mut quoted, mut chars) = (vec![String::new()], false, line.chars());
    while let Some(c) = chars.next() {
        let c = match c {
            '"' => {
                quoted = !quoted;
                continue;
            }
            ' ' if !quoted => {
                words.push(String::new());
                continue;
            }
            '%' | '$' => chars
                .next()
                .filter(|&next| next == c)
                .expect("an expansion"),
            '\\' => match chars.next().expect("a continued line") {
                'x' => u8::from_str_radix(&String::from_iter(chars.by_ref().take(2)), 16)
                    .expect("two digits")
                    .into(),
                escaped => escaped,
            },
            c => {
                assert!(!c.is_ascii_control() && (quoted || !";'".contains(c)));
                c
            }
        };
        words.last_mut().expect("a word").push(c);
    }
    words
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_argument_stays_one_argument_in_a_unit(arguments in prop::collection::vec("[ a;'\"$%\\\\\n\t#é{]{0,8}", 0..4)) {
        let unit = UnitFile::new("Service").exec("ExecStart", "/bin/x", &arguments).to_string();
        let line = unit.strip_circumfix("[Service]\nExecStart=", '\n').unwrap();
        prop_assert_eq!(&words_of(line)[1..], arguments);
    }

    #[test]
    fn a_version_reads_back_as_written(text in "(0|[1-9][0-9]{0,3})(\\.(0|[1-9][0-9]{0,3})){2}([-+][a-z0-9.]{1,6})?") {
        prop_assert_eq!(Version::parse(&format!("v{text}")).map(|version| version.to_string()), Some(text));
    }

    #[test]
    fn an_accepted_version_is_safe_in_an_address(text in "v?[0-9]\\.[0-9]\\.[0-9][-+/]?[a/?# \n]{0,3}") {
        prop_assert!(Version::parse(&text).is_none_or(|version| !version.to_string().contains(['/', '?', '#', ' ', '\n'])));
    }

    #[test]
    fn a_port_range_reads_back_as_written(first in 1u16.., more: u16) {
        let port = Port { last: first.saturating_add(more), ..Port::tcp(first) };
        prop_assert_eq!(Port::parse(&port.to_string()), Some(port));
    }
}
