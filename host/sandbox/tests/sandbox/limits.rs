use std::sync::Arc;
use std::time::Duration;

use keyway_model::Context;
use keyway_sandbox::{Breach, Error, Limits, Sandbox};
use serde_json::json;

use crate::guest::Guest;
use crate::machine::Machine;

const BRIEF: Duration = Duration::from_millis(50);
const SPIN: &str = "(loop br 0)";

fn breach(failure: Error) -> Breach {
    match failure {
        Error::Limit { plugin, breach } if plugin == "guest" => breach,
        other => panic!("not a breach: {other}"),
    }
}

#[tokio::test]
async fn an_endless_loop_ends_at_the_cpu_limit() {
    let failure = Guest::applying(SPIN)
        .failure(Limits {
            cpu: BRIEF,
            ..Limits::default()
        })
        .await;
    assert_eq!(
        failure.to_string(),
        "plugin guest computed past the CPU time limit of 50ms"
    );
}

#[tokio::test]
async fn a_spinning_plugin_leaves_room_for_others_on_its_thread() {
    let hour = Duration::from_secs(3600);
    let sandbox = Sandbox::with_limits(
        None,
        Limits {
            cpu: hour,
            wall: hour,
            ..Limits::default()
        },
    )
    .unwrap();
    let spinner = sandbox
        .load(Guest::applying(SPIN).component())
        .await
        .unwrap();
    let context = Context::default();
    let other = async {
        tokio::time::sleep(BRIEF).await;
        let plugin = sandbox.load(Guest::default().component()).await?;
        plugin.apply(&context, Machine::new()).await
    };
    tokio::select! {
        biased;
        _ = spinner.apply(&context, Machine::new()) => panic!("the loop ended"),
        applied = other => assert!(applied.is_ok()),
    }
}

#[tokio::test]
async fn waiting_for_the_machine_counts_against_no_limit() {
    let limits = Limits {
        cpu: BRIEF * 4,
        wall: Duration::from_secs(1),
        ..Limits::default()
    };
    let guest = Guest::applying("(call $query (i32.const 0) (i32.const 1) (i32.const 128))");
    let machine = Arc::new(Machine {
        delay: limits.wall + BRIEF,
        ..Machine::default()
    });
    let plugin = guest.load_within(limits).await.unwrap();
    assert!(plugin.apply(&Context::default(), machine).await.is_ok());
}

#[tokio::test]
async fn a_memory_hog_is_told_the_numbers() {
    let failure = Guest::applying("(loop (drop (memory.grow (i32.const 256))) br 0)")
        .failure(Limits::default())
        .await;
    assert_eq!(
        failure.to_string(),
        "plugin guest asked for 129 MiB of memory, past the memory limit of 128 MiB"
    );
}

#[tokio::test]
async fn tables_count_as_memory() {
    let guest = Guest {
        items: "(table $hoard 0 funcref)",
        apply: "(drop (table.grow $hoard (ref.null func) (i32.const 15000000)))",
        ..Guest::default()
    };
    std::assert_matches!(
        breach(guest.failure(Limits::default()).await),
        Breach::Memory { .. }
    );
}

#[tokio::test]
async fn each_flood_ends_at_its_own_limit() {
    let limits = Limits::default();
    let write = |bytes: u32| {
        format!("(loop (call $write (local.get $out) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const {bytes}) (i32.const 0) (i32.const 0)) br 0)").leak() as &str
    };
    let cases = [
        (
            "(drop (call $apply (i32.const 0) (i32.const 0) (i32.const 0)))",
            Breach::Stack,
        ),
        (
            "(loop (call $log (i32.const 0) (i32.const 0)) br 0)",
            Breach::LogLines(limits.log_lines),
        ),
        (
            "(loop (call $log (i32.const 65536) (i32.const 9000)) br 0)",
            Breach::LogBytes(limits.log_bytes),
        ),
        (
            "(loop (call $query (i32.const 0) (i32.const 0) (i32.const 128)) br 0)",
            Breach::Requests(limits.requests),
        ),
        (
            "(call $query (i32.const 65536) (i32.const 1001) (i32.const 128))",
            Breach::Requests(limits.requests),
        ),
        (
            "(call $secret (i32.const 65536) (i32.const 5000000) (i32.const 128))",
            Breach::RequestBytes(limits.request_bytes),
        ),
        (
            "(call $read (i32.const 65536) (i32.const 1000000) (i32.const 128))",
            Breach::Transfer(limits.change_bytes),
        ),
        (write(0), Breach::Changes(limits.changes)),
        (write(1 << 20), Breach::ChangeBytes(limits.change_bytes)),
        (write(15 << 20), Breach::Transfer(limits.change_bytes)),
    ];
    for (apply, expected) in cases {
        assert_eq!(
            breach(Guest::applying(apply).failure(limits).await),
            expected,
            "{apply}"
        );
    }
}

#[tokio::test]
async fn a_huge_reply_is_refused_from_every_export() {
    let guest = Guest {
        resolve: "(call $pair (i32.const 68) (i32.const 65536) (i32.const 2000000))",
        check: "(call $pair (i32.const 0) (i32.const 65536) (i32.const 50000))",
        apply: "(i32.store (i32.const 0) (i32.const 1)) (call $pair (i32.const 4) (i32.const 65536) (i32.const 2000000))",
        ..Guest::default()
    };
    let (plugin, context) = (guest.load().await.unwrap(), Context::default());
    for failure in [
        plugin.resolve(&context, Machine::new()).await.err(),
        plugin.check(&context, Machine::new()).await.err(),
        plugin.apply(&context, Machine::new()).await.err(),
    ] {
        assert_eq!(breach(failure.unwrap()), Breach::Reply(1 << 20));
    }
}

#[tokio::test]
#[ignore = "needs the examples that `cargo xtask plugins` builds"]
async fn a_plugin_on_the_sdk_meets_the_same_limits() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../plugins/target/components/misbehaving.wasm"
    );
    let sandbox = Sandbox::new(None).unwrap();
    let plugin = sandbox
        .load(std::fs::read(path).unwrap().into())
        .await
        .unwrap();
    for (misdeed, words) in [
        ("endless-loop", "CPU time limit"),
        ("memory-hog", "memory limit"),
        ("stack-overflow", "stack limit"),
        ("log-flood", "log limit"),
        ("huge-reply", "reply size limit"),
        ("request-flood", "limit of 1000 requests"),
        ("change-flood", "limit of 2000 changes"),
        ("panic", "the plugin was asked to"),
    ] {
        let context = Context {
            settings: json!({ "misdeed": misdeed }),
            ..Context::default()
        };
        let failure = match plugin.resolve(&context, Machine::new()).await {
            Ok(_) => plugin.apply(&context, Machine::new()).await.err().unwrap(),
            Err(failure) => failure,
        };
        let message = failure.to_string();
        assert!(
            message.starts_with("plugin misbehaving ") && message.contains(words),
            "{message}"
        );
    }
}
