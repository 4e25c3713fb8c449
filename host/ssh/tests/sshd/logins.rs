use std::process::Command;

use keyway_lab::{Run, wait_for};
use keyway_ssh::{Login, Target};

use crate::machine::*;

/// Root with a key that `ssh-keygen` makes with these options, as `/root/key`, and that is authorised.
fn with_new_key(machine: &Machine, options: &str, passphrase: &str) -> Target {
    machine.sh(&format!(
        "rm -f /root/key*; ssh-keygen -q -f /root/key -N '{passphrase}' {options}; cat /root/key.pub >>/root/.ssh/authorized_keys"
    ));
    let mut target = machine.root();
    target.login.private_key = Some(machine.read("/root/key").into());
    target.login.passphrase = Some(passphrase.into());
    target
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn keys_of_each_type_and_form_log_in() {
    let machine = Machine::boot(&[]);
    for (options, passphrase) in [
        ("-t ed25519", ""),
        ("-t ed25519 -a 1", "open sesame"),
        ("-t rsa -b 2048", ""),
        ("-t rsa -b 2048 -m PEM", ""),
        ("-t rsa -b 2048 -m PEM", "open sesame"),
        ("-t rsa -b 2048 -m PKCS8", ""),
        ("-t ecdsa -b 521", ""),
        ("-t ecdsa -b 384 -m PEM", ""),
        ("-t ecdsa -m PKCS8", "open sesame"),
    ] {
        println!("{options} {passphrase}");
        let mut target = with_new_key(&machine, options, passphrase);
        let untidy = format!(
            "\u{feff}{}",
            machine.read("/root/key").trim().replace('\n', "\r\n")
        );
        target.login.private_key = Some(untidy.into());
        logs_in(&target).await;
        if !passphrase.is_empty() {
            for wrong in [None, Some("wrong".into())] {
                target.login.passphrase = wrong;
                refused(&target, "WrongPassphrase", "encrypted").await;
            }
        }
    }
    let mut target = with_new_key(&machine, "-t ecdsa -m PEM", "open sesame");
    refused(&target, "InvalidLogin", "ssh-keygen -p").await;
    target.login.private_key = Some(machine.read("/root/key.pub").into());
    refused(&target, "InvalidLogin", "is a public key").await;
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn a_user_certificate_needs_no_authorised_key() {
    let machine = Machine::boot(&[]);
    machine.sh("ssh-keygen -q -t ed25519 -N '' -f /root/ca");
    let port = machine.sshd("TrustedUserCAKeys /root/ca.pub\nAuthorizedKeysFile none");
    for options in ["-t ed25519", "-t rsa -b 2048"] {
        let mut target = Target {
            port,
            ..with_new_key(&machine, options, "")
        };
        refused(&target, "LoginRefused", "did not accept the private key").await;
        machine.sh("ssh-keygen -q -s /root/ca -I test -n root /root/key.pub");
        target.login.certificate = Some(machine.read("/root/key-cert.pub"));
        logs_in(&target).await;
        target.login.private_key = machine.root().login.private_key;
        refused(&target, "InvalidLogin", "for another key").await;
    }
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn a_password_serves_each_method_that_asks_for_one() {
    let machine = Machine::boot(&[]);
    let both = machine.ops(Some(PASSWORD));
    let mut password_only = both.clone();
    password_only.login.private_key = None;
    for (settings, target) in [
        (
            "MaxAuthTries 1\nKbdInteractiveAuthentication no",
            &password_only,
        ),
        ("MaxAuthTries 1\nPasswordAuthentication no", &password_only),
        ("PubkeyAuthentication no", &both),
        (
            "AuthenticationMethods publickey,keyboard-interactive",
            &both,
        ),
        ("AuthenticationMethods password,publickey", &both),
    ] {
        println!("{settings}");
        logs_in(&Target {
            port: machine.sshd(settings),
            ..target.clone()
        })
        .await;
    }
    let port = machine.sshd("AuthenticationMethods publickey");
    refused(
        &Target {
            port,
            ..password_only
        },
        "LoginRefused",
        "wants publickey",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn an_agent_signs_and_an_empty_one_does_no_harm() {
    let machine = Machine::boot(&[]);
    let socket = machine.lab.dir().join("agent");
    let _agent = machine
        .lab
        .spawn("agent", Command::new("ssh-agent").arg("-Da").arg(&socket))
        .unwrap();
    let listens = || Ok(std::os::unix::net::UnixStream::connect(&socket)?);
    wait_for("the agent", std::time::Duration::from_secs(30), listens).unwrap();
    let mut target = machine.root();
    target.login.agent = Some(socket.clone());
    logs_in(&target).await;
    target.login = Login {
        private_key: None,
        ..target.login
    };
    refused(&target, "InvalidLogin", "holds no keys").await;

    // The agent's first key is unknown to the machine.
    for options in ["-t ed25519", "-t rsa -b 2048"] {
        machine.write("/root/.ssh/authorized_keys", "");
        with_new_key(&machine, options, "");
        let mut add = Command::new("ssh-add");
        add.arg("-")
            .env("SSH_AUTH_SOCK", &socket)
            .run_with(machine.read("/root/key").as_bytes())
            .unwrap();
    }
    logs_in(&target).await;
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn hardened_algorithms_work_and_obsolete_ones_are_named() {
    let machine = Machine::boot(&[]);
    for settings in [
        "KexAlgorithms diffie-hellman-group-exchange-sha256",
        "KexAlgorithms ecdh-sha2-nistp384\nCiphers aes256-ctr\nMACs hmac-sha2-256",
        "Ciphers chacha20-poly1305@openssh.com",
        "RekeyLimit 64K",
    ] {
        println!("{settings}");
        machine
            .works(&Target {
                port: machine.sshd(settings),
                ..machine.root()
            })
            .await;
    }
    let target = Target {
        port: machine.sshd("KexAlgorithms diffie-hellman-group14-sha1"),
        ..machine.root()
    };
    let error = refused(
        &target,
        "NoCommonAlgorithm",
        "offers diffie-hellman-group14-sha1;",
    )
    .await;
    assert!(error.to_string().contains("curve25519-sha256"));
}
