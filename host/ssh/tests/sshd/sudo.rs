use std::{fs::File, sync::Mutex, time::Duration};

use keyway_ssh::{Command, Connector, Error, SudoProblem, Target};
use tracing_subscriber::{filter::LevelFilter, util::SubscriberInitExt};

use crate::machine::*;

/// Makes PAM add a line to `/failures` for each wrong password.
const COUNT_FAILURES: &str = r"touch /failures; chmod 666 /failures
    printf '%s\n' 'auth sufficient pam_unix.so nodelay' 'auth optional pam_exec.so log=/failures /bin/true' \
        'auth requisite pam_deny.so' >/etc/pam.d/common-auth";

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn sudo_works_however_it_is_set_up_and_logs_no_failure() {
    let machine = Machine::boot(&[]);
    machine.sh(COUNT_FAILURES);
    machine.sh("mount -t tmpfs -o noexec none /tmp; mount -t tmpfs -o noexec none /var/tmp; mount -o remount,noexec /run");
    let port = machine.sshd("MaxSessions 1");
    for sh in ["dash", "bash"] {
        machine.sh(&format!("ln -sf {sh} /bin/sh"));
        for (rules, password) in [
            ("ops ALL=(ALL) NOPASSWD: ALL", None),
            ("ops ALL=(ALL) NOPASSWD: ALL", Some("needless")),
            (
                "ops ALL=(ALL) NOPASSWD: ALL\nDefaults requiretty, !use_pty",
                None,
            ),
            (
                "ops ALL=(ALL) ALL\nDefaults requiretty, use_pty, log_input, log_output",
                Some(PASSWORD),
            ),
            (
                "ops ALL=(ALL) ALL\nDefaults passprompt=\"密码：\", passprompt_override, lecture=always",
                Some(PASSWORD),
            ),
            (
                "ops ALL=(ALL) ALL\nDefaults umask=077, umask_override, secure_path=/usr/bin",
                Some(PASSWORD),
            ),
            // The second of these finds the password cached.
            (
                "ops ALL=(ALL) ALL\nDefaults timestamp_type=global",
                Some(PASSWORD),
            ),
            (
                "ops ALL=(ALL) ALL\nDefaults timestamp_type=global",
                Some(PASSWORD),
            ),
        ] {
            println!("{sh}: {rules}");
            machine.sudoers(rules);
            machine
                .works(&Target {
                    port,
                    ..machine.ops(password)
                })
                .await;
        }
        machine.sh("rm -rf /run/sudo/ts");
    }
    assert_eq!(machine.read("/failures"), "");
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn any_login_shell_will_do_however_noisy_and_foreign() {
    let machine = Machine::boot(&["fish", "tcsh", "zsh", "locales"]);
    machine.sh("localedef -i zh_CN -f UTF-8 zh_CN.UTF-8; echo LANG=zh_CN.UTF-8 >/etc/default/locale
        echo http_proxy=http://127.0.0.1:1 >>/etc/environment; mkdir -p /home/ops/.config/fish; chown -R ops /home/ops");
    for file in [
        ".bashrc",
        ".zshenv",
        ".tcshrc",
        ".config/fish/config.fish",
        ".ssh/rc",
    ] {
        let noise =
            "umask 077\necho warning 42\n/bin/sh -c 'printf unfinished >&2; printf unfinished'\n";
        machine.write(&format!("/home/ops/{file}"), noise);
    }
    let port = machine.sshd("Banner /etc/issue\nPrintMotd yes");
    for shell in ["bash", "dash", "zsh", "fish", "tcsh"] {
        machine.sh(&format!("chsh -s /usr/bin/{shell} ops"));
        for defaults in ["!requiretty", "requiretty"] {
            println!("{shell}, {defaults}");
            machine.sudoers(&format!("ops ALL=(ALL) ALL\nDefaults {defaults}"));
            machine
                .works(&Target {
                    port,
                    ..machine.ops(Some(PASSWORD))
                })
                .await;
        }
    }
    refused(
        &Target {
            port,
            ..machine.ops(None)
        },
        "SudoRefused",
        "needs a password",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn each_way_of_not_becoming_root_has_its_own_message() {
    let machine = Machine::boot(&[]);
    machine.sh(COUNT_FAILURES);
    let ops = machine.ops(Some(PASSWORD));
    refused(&machine.ops(None), "SudoRefused", "needs a password").await;
    machine.sudoers("ops ALL=(ALL) ALL\nDefaults passwd_tries=1");
    refused(
        &machine.ops(Some("wrong")),
        "SudoRefused",
        "password is wrong",
    )
    .await;
    machine.sudoers("ops ALL=(ALL) ALL\nDefaults requiretty");
    let port = machine.sshd("PermitTTY no");
    refused(
        &Target {
            port,
            ..ops.clone()
        },
        "SudoRefused",
        "needs a terminal",
    )
    .await;
    machine.sudoers("ops ALL=(ALL) /bin/true");
    refused(&ops, "SudoRefused", "not allowed to execute a shell").await;
    machine.sudoers("");
    refused(&ops, "SudoRefused", "not in the sudoers file").await;
    machine.sh("rm /usr/bin/sudo");
    refused(&ops, "SudoRefused", "sudo: not found").await;
    machine.sh("usermod -s /usr/sbin/nologin ops");
    refused(
        &ops,
        "ShellUnavailable",
        "account is currently not available",
    )
    .await;
    let port = machine.sshd("MaxSessions 0");
    refused(
        &Target {
            port,
            ..machine.root()
        },
        "ShellUnavailable",
        "MaxSessions",
    )
    .await;
    machine.sh("rm /usr/bin/flock");
    let shell = connect(&machine.root()).await.unwrap();
    let error = shell.run(Command::new(["true"])).await.unwrap_err();
    assert_eq!(error, Error::ShellUnavailable("flock is missing".into()));
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn a_wrong_password_is_tried_once_and_a_changed_one_at_once() {
    let machine = Machine::boot(&[]);
    machine.sh(COUNT_FAILURES);
    let port = machine.sshd("KbdInteractiveAuthentication yes");
    let (connector, recorder) = (Connector::default(), Recorder::default());
    let mut target = Target {
        port,
        ..machine.ops(Some("wrong"))
    };
    for _ in 0..3 {
        let error = connector.connect(&target, &recorder).await.unwrap_err();
        assert_eq!(error, Error::SudoRefused(SudoProblem::WrongPassword));
    }
    assert_eq!(machine.logged(port, "Accepted"), 1);

    target.login.private_key = None;
    for result in
        futures::future::join_all([(); 3].map(|()| connector.connect(&target, &recorder))).await
    {
        assert_eq!(result.unwrap_err().reason(), "LoginRefused");
    }
    let failures = machine.read("/failures").lines().count();
    assert!((2..=3).contains(&failures), "{failures}");
    assert_eq!(machine.logged(port, "Failed"), 1);

    target.login.password = Some(format!("{PASSWORD}\n").into());
    connector.connect(&target, &recorder).await.unwrap();
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn secrets_are_in_no_process_list_and_no_log() {
    let machine = Machine::boot(&[]);
    let log = machine.lab.dir().join("trace");
    let subscriber = tracing_subscriber::fmt().with_max_level(LevelFilter::TRACE);
    let _logging = subscriber
        .with_writer(Mutex::new(File::create(&log).unwrap()))
        .finish()
        .set_default();
    let mut target = machine.ops(Some(PASSWORD));
    target.login.private_key = None;
    let shell = connect(&target).await.unwrap();
    let command = Command {
        env: vec![("TOKEN".into(), "variable-marker".into())],
        stdin: "input-marker".into(),
        timeout: Duration::from_secs(30),
        ..Command::new([
            "sh",
            "-c",
            r#"cat /proc/[0-9]*/cmdline; { cat; echo "$TOKEN"; } >&2"#,
        ])
    };
    let mut seen = format!("{target:?} {command:?}");
    let output = shell.run(command).await.unwrap();
    shell.close().await;
    assert_eq!(output.stderr, b"input-markervariable-marker\n");
    seen += &format!("{output:?} {}", String::from_utf8_lossy(&output.stdout));
    seen +=
        &(machine.sh("journalctl; cat /var/log/sshd.log") + &std::fs::read_to_string(log).unwrap());
    assert!(seen.contains("sudo") && seen.contains("TRACE") && seen.contains("russh"));
    for secret in ["pässwörd", "variable-marker", "input-marker"] {
        let as_numbers = format!("{:?}", secret.as_bytes()).replace(['[', ']'], "");
        assert!(
            !seen.contains(secret) && !seen.contains(&as_numbers),
            "{secret}"
        );
    }
}
