use keyway_sdk::json;
use keyway_sdk::testing::Trial;

use crate::{FILE, Sysctl};

#[test]
fn a_value_that_differs_is_set_kept_and_undone() {
    let mut trial = Trial::<Sysctl>::default();
    trial.context.settings =
        json!({ "values": { "net.core.somaxconn": "4096", "vm.max_map_count": "262144" } });
    trial
        .machine
        .answer("sysctl -n net", "4096\n")
        .answer("sysctl -n vm", "65530\n");
    let outcome = trial.apply().unwrap();
    assert_eq!(outcome.commands(), ["sysctl -w vm.max_map_count=262144"]);
    assert_eq!(outcome.undo(), ["sysctl -w vm.max_map_count=65530"]);
    assert_eq!(
        outcome.file(FILE),
        Some("net.core.somaxconn = 4096\nvm.max_map_count = 262144\n")
    );
}

#[test]
fn an_unknown_parameter_is_refused() {
    let mut trial = Trial::<Sysctl>::default();
    trial.context.settings = json!({ "values": { "vm.misspelt": "1" } });
    assert_eq!(
        trial.apply().unwrap_err().cause,
        "the kernel has no parameter vm.misspelt"
    );
}
