use std::time::Duration;

use futures::future::try_join_all;
use keyway_ssh::{Command, Connector, HostKeys, Target};

use crate::machine::*;

/// The machine, by a name that only the bastion resolves.
fn behind(machine: &Machine, bastion: Target, port: u16) -> Target {
    Target {
        address: "node".into(),
        port,
        bastion: Some(Box::new(bastion)),
        ..machine.root()
    }
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn twenty_machines_share_one_login_to_their_bastion() {
    let machine = Machine::boot(&[]);
    machine.sh("ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/jump");
    let port = machine
        .sshd("MaxStartups 2\nMaxAuthTries 1\nMaxSessions 0\nAuthorizedKeysFile /etc/ssh/jump.pub");
    let mut bastion = Target {
        port,
        host_keys: HostKeys::FirstUse,
        ..machine.ops(None)
    };
    bastion.login.private_key = Some(machine.read("/etc/ssh/jump").into());
    let addresses: Vec<_> = (1..=20).map(|n| format!("127.0.2.{n}")).collect();
    let node = behind(
        &machine,
        bastion,
        machine.sshd("MaxStartups 30\nMaxAuthTries 1\nDisableForwarding yes"),
    );
    let targets: Vec<_> = addresses
        .into_iter()
        .map(|address| Target {
            address,
            ..node.clone()
        })
        .collect();

    let (connector, recorder) = (Connector::default(), Recorder::default());
    let shells = try_join_all(
        targets
            .iter()
            .map(|target| connector.connect(target, &recorder)),
    )
    .await
    .unwrap();
    for output in try_join_all(shells.iter().map(|shell| shell.run(Command::new(["true"]))))
        .await
        .unwrap()
    {
        assert_eq!(output.status, 0);
    }
    assert_eq!(recorder.keys.lock().unwrap().len(), 20);

    // Sharing the connection does not excuse a machine from its own pin for the bastion.
    let mut suspicious = node.clone();
    suspicious.bastion.as_mut().unwrap().host_keys =
        HostKeys::Pinned(machine.read("/etc/ssh/jump.pub"));
    let error = connector.connect(&suspicious, &recorder).await.unwrap_err();
    assert!(
        error.reason() == "HostKeyChanged" && error.to_string().starts_with("bastion "),
        "{error}"
    );
    assert_eq!(machine.logged(port, "Accepted"), 1);
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn bastions_chain_and_their_faults_are_told_apart() {
    let machine = Machine::boot(&[]);
    let second = behind(&machine, machine.ops(None), 22);
    machine.works(&behind(&machine, second, 22)).await;
    let forbidding = Target {
        port: machine.sshd("DisableForwarding yes"),
        ..machine.root()
    };
    refused(
        &behind(&machine, forbidding, 22),
        "ForwardingRefused",
        "DisableForwarding",
    )
    .await;
    refused(
        &behind(&machine, machine.root(), 9),
        "Unreachable",
        "cannot reach node:9",
    )
    .await;
    let closed = Target {
        port: 9,
        ..machine.root()
    };
    refused(&behind(&machine, closed, 22), "Unreachable", "bastion 10.").await;
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn a_dead_connection_to_a_bastion_is_replaced() {
    let machine = Machine::boot(&[]);
    let relay = machine
        .lab
        .relay(&machine.host, Duration::ZERO, None)
        .unwrap();
    let target = behind(
        &machine,
        Target {
            port: relay.port(),
            ..machine.root()
        },
        22,
    );
    let (connector, recorder) = (Connector::default(), Recorder::default());
    let first = connector.connect(&target, &recorder).await.unwrap();
    relay.cut();
    first.closed().await;
    let second = connector.connect(&target, &recorder).await.unwrap();
    assert_eq!(second.run(Command::new(["true"])).await.unwrap().status, 0);
}
