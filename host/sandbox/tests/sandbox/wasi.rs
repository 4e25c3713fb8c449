use std::time::Duration;

use keyway_sandbox::{Breach, Error, Limits};

use crate::guest::Guest;
use crate::machine::Machine;

const IMPORTS: &str = r#"
    (import "wasi:cli/environment@0.2.0" "get-environment" (func $environment (param i32)))
    (import "wasi:filesystem/preopens@0.2.0" "get-directories" (func $folders (param i32)))
    (import "wasi:sockets/tcp-create-socket@0.2.0" "create-tcp-socket" (func $tcp (param i32 i32)))
    (import "wasi:sockets/udp-create-socket@0.2.0" "create-udp-socket" (func $udp (param i32 i32)))
    (import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration" (func $timer (param i64) (result i32)))
    (import "wasi:io/poll@0.2.0" "[method]pollable.block" (func $block (param i32)))
    (import "wasi:http/client@0.2.0" "send" (func $send (param i32) (result i32)))
    (import "wasi:http/client@0.2.0" "reset" (func $http))"#;

fn guest(apply: &'static str) -> Guest {
    Guest {
        items: IMPORTS,
        apply,
        ..Guest::default()
    }
}

#[tokio::test]
async fn wasi_has_no_environment_folders_or_sockets() {
    // Logs each list's length, and each result's tag and error code.
    let guest = guest(
        "(call $environment (i32.const 128)) (call $log (i32.const 132) (i32.const 1))
         (call $folders (i32.const 128)) (call $log (i32.const 132) (i32.const 1))
         (call $tcp (i32.const 0) (i32.const 160)) (call $log (i32.const 160) (i32.const 5))
         (call $udp (i32.const 0) (i32.const 192)) (call $log (i32.const 192) (i32.const 5))",
    );
    let machine = Machine::new();
    guest.apply(&machine).await.unwrap();
    let access_denied = "\x01\0\0\0\x01";
    assert_eq!(machine.logged(), ["\0", "\0", access_denied, access_denied]);
}

#[tokio::test]
async fn an_unknown_wasi_import_loads_and_traps_when_called() {
    let failure = guest("(call $http)").failure(Limits::default()).await;
    assert_eq!(
        failure.to_string(),
        "plugin guest trapped: wasi:http/client@0.2.0#reset is not available to plugins"
    );
}

#[tokio::test]
async fn a_sleep_ends_at_the_wall_limit() {
    let limits = Limits {
        wall: Duration::from_secs(1),
        ..Limits::default()
    };
    let failure = guest("(call $block (call $timer (i64.const 3600000000000)))")
        .failure(limits)
        .await;
    assert!(
        matches!(
            failure,
            Error::Limit {
                breach: Breach::Wall(_),
                ..
            }
        ),
        "{failure}"
    );
}

#[tokio::test]
async fn handles_cannot_be_hoarded() {
    let failure = guest("(loop (drop (call $timer (i64.const 1))) br 0)")
        .failure(Limits::default())
        .await;
    assert!(failure.to_string().contains("no free keys"), "{failure}");
}
