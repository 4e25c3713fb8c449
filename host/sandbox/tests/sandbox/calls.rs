use keyway_model::Context;
use keyway_sandbox::{Change, Error, Limits};

use crate::guest::Guest;
use crate::machine::Machine;

#[tokio::test]
async fn changes_come_back_in_order() {
    let guest = Guest {
        text: "/a/btext",
        apply: "(call $write (local.get $out) (i32.const 1024) (i32.const 2) (i32.const 1028) (i32.const 4) (i32.const 384) (i32.const 1))
                (call $link (local.get $out) (i32.const 1026) (i32.const 2) (i32.const 1024) (i32.const 2))
                (call $again (local.get $out))",
        ..Guest::default()
    };
    let changes = guest.apply(&Machine::new()).await.unwrap();
    let write = Change::Write {
        path: "/a".into(),
        content: "text".into(),
        mode: 0o600,
        sensitive: true,
    };
    assert!(
        changes.list
            == [
                write,
                Change::Link {
                    path: "/b".into(),
                    target: "/a".into()
                }
            ]
    );
    assert!(changes.again);
}

#[tokio::test]
async fn apply_gets_its_context_and_upgrade_the_previous_one_too() {
    let guest = Guest::applying("(call $log (local.get $context) (local.get $length))");
    let (plugin, machine) = (guest.load().await.unwrap(), Machine::new());
    let context = |version: &str| Context {
        image_archives: vec![version.into()],
        ..Context::default()
    };
    let (new, old) = (context("new"), context("old"));
    // In a task, which shows that the calls may move between threads.
    let (host, contexts) = (machine.clone(), [new.clone(), old.clone()]);
    let calls = tokio::spawn(async move {
        plugin.resolve(&new, host.clone()).await?;
        plugin.check(&new, host.clone()).await?;
        plugin.apply(&new, host.clone()).await?;
        plugin.upgrade(&new, &old, host.clone()).await?;
        plugin.reset(&new, host).await
    });
    calls.await.unwrap().unwrap();
    assert_eq!(
        machine.logged(),
        contexts.map(|context| serde_json::to_string(&context).unwrap())
    );
}

#[tokio::test]
async fn a_call_sees_nothing_of_the_one_before() {
    let guest = Guest::applying(
        "(if (i32.load (i32.const 512)) (then unreachable)) (i32.store (i32.const 512) (i32.const 1))",
    );
    let plugin = guest.load().await.unwrap();
    for _ in 0..2 {
        assert!(
            plugin
                .apply(&Context::default(), Machine::new())
                .await
                .is_ok()
        );
    }
}

#[tokio::test]
async fn a_stop_cannot_be_caught() {
    let guest = Guest::applying(
        "(call $read (i32.const 0) (i32.const 1) (i32.const 128)) (call $log (i32.const 0) (i32.const 0))",
    );
    let machine = Machine::new();
    assert!(matches!(guest.apply(&machine).await, Err(Error::Stopped)));
    assert!(machine.logged().is_empty());
}

#[tokio::test]
async fn a_secret_reaches_apply_but_not_resolve() {
    // Logs the secret, or returns the problem as its own answer.
    let ask = "(call $secret (i32.const 1024) (i32.const 8) (i32.const 128))
               (if (i32.load8_u (i32.const 128)) (then (return (i32.const 128))))
               (call $log (i32.load (i32.const 136)) (i32.load (i32.const 140)))";
    let guest = Guest {
        text: "registry",
        resolve: ask,
        apply: ask,
        ..Guest::default()
    };
    let machine = Machine::new();
    let resolved = guest
        .load()
        .await
        .unwrap()
        .resolve(&Context::default(), machine.clone())
        .await;
    let refusal = resolved.unwrap_err();
    std::assert_matches!(refusal, Error::Refused(_));
    assert_eq!(refusal.remedy(), "make the request in check or apply");
    guest.apply(&machine).await.unwrap();
    assert_eq!(machine.logged(), ["value of registry"]);
}

#[tokio::test]
async fn a_panic_is_reported_with_its_message_on_one_line() {
    let guest = Guest {
        text: "panicked at lib.rs:7:\\n\\1bboom",
        apply: "(call $log (i32.const 1024) (i32.const 27)) unreachable",
        ..Guest::default()
    };
    let failure = guest.failure(Limits::default()).await;
    assert_eq!(
        failure.to_string(),
        "plugin guest panicked at lib.rs:7:  boom"
    );
}

#[tokio::test]
async fn a_resolution_that_is_not_json_names_the_plugin() {
    let guest = Guest {
        resolve: "(call $pair (i32.const 68) (i32.const 2048) (i32.const 1))",
        ..Guest::default()
    };
    let resolved = guest
        .load()
        .await
        .unwrap()
        .resolve(&Context::default(), Machine::new())
        .await;
    std::assert_matches!(resolved, Err(Error::BadReply { plugin, .. }) if plugin == "guest");
}
