//! Many kinds of hardening at once.

use anyhow::Result;
use keyway_e2e::{Cli, secret};
use keyway_lab::{Host, Lab, Snapshot, in_parallel};
use serde_json::json;

use super::{PASSWORD, configure_sshd};
use crate::support::add_sudo_user;

const DATA: &str = "#cloud-config\nwrite_files:\n- {path: /opt/made/file, content: text}\n\
    runcmd:\n- kubeadm version --output short >/opt/made/file\n";
/// What sudo and the login shells write at any login.
const OF_LOGINS: [&str; 2] = ["/home/ops", "/var/lib/sudo"];
/// These hold the host's name or address, so only their modes and owners are compared.
const OF_EACH_HOST: [&str; 5] = [
    "/etc/hostname",
    "/etc/systemd/system/kubelet.service.d/10-kubeadm.conf",
    "/var/lib/containerd",
    "/var/lib/keyway",
    "/var/lib/keyway-kubernetes/network-before",
];

fn harden(host: &Host, shell: &str) -> Result<()> {
    add_sudo_user(host, "ops", PASSWORD)?;
    host.write(
        "/etc/sudoers.d/hardened",
        "Defaults requiretty, use_pty, umask=077, umask_override, secure_path=/usr/bin\n\
         Defaults passprompt=\"密码：\", passprompt_override, lecture=always\n",
    )?;
    host.sh(&format!(
        "chsh -s /usr/bin/{shell} ops; mkdir -p /home/ops/.config/fish /home/ops/.ssh
        localedef -i de_DE -f UTF-8 de_DE.UTF-8; echo LANG=de_DE.UTF-8 >/etc/default/locale
        mount -t tmpfs -o noexec none /tmp; mount -t tmpfs -o noexec none /var/tmp; mount -o remount,noexec /run
        echo 'session optional pam_umask.so umask=077' >>/etc/pam.d/common-session
        rm /usr/bin/scp /usr/lib/openssh/sftp-server"
    ))?;
    for file in [".tcshrc", ".config/fish/config.fish", ".ssh/rc"] {
        let noise =
            "umask 077\necho warning 42\n/bin/sh -c 'printf unfinished >&2; printf unfinished'\n";
        host.write(&format!("/home/ops/{file}"), noise)?;
    }
    host.sh("chown -R ops: /home/ops")?;
    configure_sshd(
        host,
        "MaxSessions 1\nMaxAuthTries 1\nDisableForwarding yes\nPermitRootLogin no\nBanner /etc/issue",
    )
}

/// The changes to a host, less those that differ between any two.
fn changes(host: &Host, before: &Snapshot) -> Result<Vec<String>> {
    let diff = before.diff(&host.snapshot()?).without(&OF_LOGINS);
    let diff = diff.without(&OF_EACH_HOST);
    let modes = host.sh(&format!(
        "stat -c '%n %a %U' /var/cache/keyway {}",
        OF_EACH_HOST.join(" ")
    ))?;
    Ok(diff
        .lines()
        .chain(modes.lines())
        .map(String::from)
        .collect())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn hardened_hosts_end_up_like_a_plain_one_and_are_restored() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts_with(
        &["plain", "fish", "tcsh"],
        &["fish", "tcsh", "zsh", "locales"],
    )?;
    let mut cli = Cli::new(&lab, &hosts)?;
    cli.others.push(secret(
        "ops",
        json!({"username": "ops", "password": PASSWORD}),
    ));
    in_parallel(&hosts[1..], |host| harden(host, host.name()))?;
    for index in 1..hosts.len() {
        cli.set_host(index, &json!({"auth": {"secret": "ops"}}));
    }
    let before = in_parallel(&hosts, Host::snapshot)?;

    let report = cli.run("apply", &["--bootstrap", &cli.file("data", DATA)?])?;
    assert!(!report.stdout.contains("MARKER") && !report.stderr.contains("MARKER"));
    let plain = changes(&hosts[0], &before[0])?;
    assert!(
        plain
            .iter()
            .any(|line| line.starts_with("+ /usr/local/bin/kubelet: 0755 0:0"))
    );
    for (host, before) in hosts.iter().zip(&before).skip(1) {
        assert_eq!(changes(host, before)?, plain, "{}", host.name());
        assert_eq!(host.sh("cat /opt/made/file")?, keyway_e2e::version());
        assert_eq!(host.logins()?, 1);
        let logs = host.sh("journalctl; cat /var/log/sshd.log")?;
        assert!(
            logs.contains("sudo") && !logs.contains("MARKER") && !logs.contains("failure"),
            "{logs}"
        );
    }

    cli.run("reset", &[])?;
    for (host, before) in hosts.iter().zip(&before) {
        let diff = before.diff(&host.snapshot()?).without(&OF_LOGINS);
        assert!(diff.is_empty(), "{}:\n{diff}", host.name());
    }
    Ok(())
}
