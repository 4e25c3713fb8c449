use keyway_ssh::{Connector, HostKeys, Target};

use crate::machine::*;

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn a_pin_on_any_of_the_machines_keys_is_enough() {
    let machine = Machine::boot(&[]);
    let port = machine.sshd("");
    for kind in ["ed25519", "ecdsa", "rsa"] {
        for pin in [
            machine.host.host_key_of(kind).unwrap(),
            machine.sh(&format!("ssh-keygen -lf /etc/ssh/ssh_host_{kind}_key.pub")),
            machine.sh(&format!(
                "ssh-keyscan -H -t {kind} -p {port} {}",
                machine.host.address()
            )),
        ] {
            println!("{pin}");
            logs_in(&Target {
                port,
                host_keys: HostKeys::Pinned(pin),
                ..machine.root()
            })
            .await;
        }
    }
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn no_credential_is_sent_before_the_key_is_verified_or_stored() {
    let machine = Machine::boot(&[]);
    machine.sh("ssh-keygen -q -t ed25519 -N '' -C '' -f /root/new");
    let port =
        machine.sshd("HostKey /root/new\nHostKey /etc/ssh/ssh_host_ecdsa_key\nLogLevel DEBUG1");
    let mut target = Target {
        port,
        ..machine.ops(Some(PASSWORD))
    };
    let fingerprint = |file| machine.sh(&format!("ssh-keygen -lf {file} | cut -d' ' -f2"));
    for host_keys in [
        HostKeys::Pinned(machine.host.host_key().unwrap()),
        HostKeys::Pinned(machine.host.host_key_of("rsa").unwrap()),
        HostKeys::Pinned(fingerprint("/etc/ssh/ssh_host_ed25519_key")),
        HostKeys::Seen(machine.host.host_key().unwrap()),
    ] {
        target.host_keys = host_keys;
        refused(&target, "HostKeyChanged", &fingerprint("/root/new")).await;
    }
    target.host_keys = HostKeys::FirstUse;
    let broken = Recorder {
        broken: true,
        ..Recorder::default()
    };
    let error = Connector::default()
        .connect(&target, &broken)
        .await
        .unwrap_err();
    assert_eq!(error.reason(), "HostKeyNotRecorded");
    assert_eq!(machine.logged(port, "userauth-request"), 0);

    let recorder = Recorder::default();
    Connector::default()
        .connect(&target, &recorder)
        .await
        .unwrap();
    assert_eq!(machine.logged(port, "userauth-request"), 1);
    let key = machine.read("/root/new.pub").trim().to_owned();
    assert_eq!(
        *recorder.keys.lock().unwrap(),
        [format!("{} {port} {key}", target.address)]
    );
    logs_in(&Target {
        host_keys: HostKeys::Seen(key),
        ..target
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn a_host_certificate_is_good_for_the_address_that_it_names() {
    let machine = Machine::boot(&[]);
    machine.sh(&format!(
        "ssh-keygen -q -t rsa -b 2048 -N '' -f /root/ca
        ssh-keygen -q -s /root/ca -h -I node -n {} /etc/ssh/ssh_host_ecdsa_key.pub",
        machine.host.address()
    ));
    let mut target = Target {
        port: machine.sshd("HostCertificate /etc/ssh/ssh_host_ecdsa_key-cert.pub"),
        host_keys: HostKeys::Pinned(format!(
            "@cert-authority * {}",
            machine.read("/root/ca.pub")
        )),
        ..machine.root()
    };
    logs_in(&target).await;
    target.address = machine.host.address_v6().to_string();
    refused(&target, "HostKeyRefused", "not for").await;
}
