use std::time::Duration;

use anyhow::Result;
use keyway_lab::{Lab, wait_for};
use serde_json::{Value, json};

use crate::common::{compile, data_url};
use crate::{Run, SENTINEL, STATE, run_as_unit};

fn service(settings: &str) -> String {
    format!("[Service]\n{settings}\n[Install]\nWantedBy=multi-user.target\n")
}

fn file(path: &str, mode: u32, content: &str) -> Value {
    json!({ "filesystem": "root", "path": path, "mode": mode, "contents": { "source": data_url(content) } })
}

/// Has the shape of what Cluster API's kubeadm provider emits.
fn joining(command: &str) -> String {
    let script = format!(
        "#!/bin/bash\nset -e\n{command}\nmkdir -p /run/cluster-api && echo success > {SENTINEL}\n\
         mv /etc/join.yml /tmp/\n"
    );
    let sshd = "Subsystem sftp internal-sftp\nUsePAM yes\nPrintMotd no # by PAM\n\n\
                Match User core\n  X11Forwarding no\n";
    let unit = service("Type=oneshot\nExecStart=/bin/bash /etc/join.sh");
    json!({
        "ignition": { "config": {}, "security": { "tls": {} }, "timeouts": {}, "version": "2.3.0" },
        "networkd": {},
        "passwd": { "users": [{
            "name": "core", "groups": ["sudo"], "passwordHash": "$6$a$b", "sshAuthorizedKeys": ["ssh-ed25519 AAAA"],
        }]},
        "storage": { "files": [
            file("/etc/sudoers.d/core", 0o600, "core ALL=(ALL) NOPASSWD:ALL\n"),
            file("/etc/ssh/sshd_config", 0o600, sshd),
            file("/etc/join.sh", 0o700, &script),
            file("/etc/join.yml", 0o600, "token: abcdef.0123456789abcdef\n"),
        ]},
        "systemd": { "units": [{ "name": "join.service", "enabled": true, "contents": unit }] },
    })
    .to_string()
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_oneshot_unit_decides_the_result_and_leaves_no_token() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host("node")?;
    let no_token = "test ! -e /etc/join.yml; test ! -e /tmp/join.yml";

    let run = Run::succeed(&host, &joining(r#"sleep 0.2; printf '%s\n' "$GREETING""#))?;
    assert!(run.log.contains(r#"it's "$here" \n"#), "{}", run.log);
    host.sh(no_token)?;
    host.sh("runuser -u core -- sudo -n true; grep -q '^core:$6$a$b:' /etc/shadow")?;
    let sshd = |user| host.sh(&format!("sshd -T -C user={user} | grep x11forwarding"));
    assert_eq!(
        [sshd("core")?, sshd("root")?],
        ["x11forwarding no", "x11forwarding yes"]
    );
    run.reset(&[])?;

    let run = Run::new(&host, &joining("echo the port is in use >&2; false"))?;
    assert!(!run.succeeded);
    for part in ["the port is in use", "the unit join.service failed"] {
        assert!(run.log.contains(part), "{}", run.log);
    }
    host.sh(no_token)?;
    run.reset(&[])
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn units_are_started_restarted_and_masked_and_all_of_it_is_undone() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host("node")?;
    let sleeper = service("Type=exec\nExecStart=/bin/sleep infinity");
    for name in ["tuned", "masked", "disabled"] {
        host.write(&format!("/usr/lib/systemd/system/{name}.service"), &sleeper)?;
    }
    host.sh("systemctl enable --now tuned masked disabled")?;
    let document = json!({
        "ignition": { "version": "3.4.0" },
        "passwd": { "groups": [{ "name": "crew", "gid": 4000 }] },
        "storage": { "directories": [{ "path": "/srv", "mode": 488, "group": { "name": "crew" } }] },
        "systemd": { "units": [
            { "name": "new.service", "enabled": true, "contents": sleeper },
            { "name": "tuned.service", "dropins": [{ "name": "a.conf", "contents": "[Service]\nNice=7" }] },
            { "name": "masked.service", "mask": true },
            { "name": "disabled.service", "enabled": false },
        ]},
    });
    let run = Run::succeed(&host, &document.to_string())?;
    let states = "for unit in new tuned masked disabled; do
        echo $(systemctl is-enabled $unit) $(systemctl is-active $unit); done";
    let expected = "enabled active\nenabled active\nmasked inactive\ndisabled inactive";
    assert_eq!(host.sh(states)?, expected);
    assert_eq!(host.sh("stat -c '%a %g' /srv")?, "750 4000");
    let niceness = "echo $(ps -o ni= $(systemctl show --value -p MainPID tuned))";
    assert_eq!(host.sh(niceness)?, "7");
    run.reset(&[])?;
    assert_eq!(host.sh(niceness)?, "0");
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_unit_that_a_reboot_interrupts_does_not_run_again() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host("node")?;
    let program = compile(joining(
        "echo ran >>/srv/runs; [ -d /run/first-boot ] && sleep infinity",
    ))?;
    host.write(&format!("{STATE}/script"), &program.script)?;
    host.sh(&format!(
        "mkdir /run/first-boot; systemd-run -E KEYWAY_STATE={STATE} sh {STATE}/script"
    ))?;
    wait_for("the unit", Duration::from_secs(60), || {
        host.sh("test -s /srv/runs")
    })?;
    host.reboot()?;
    host.sh("systemctl start join.service")?;
    assert_eq!(host.sh("cat /srv/runs")?, "ran");

    let (undone, log) = run_as_unit(&host, program.undo.as_bytes())?;
    assert!(undone, "{log}");
    assert_eq!(host.sh("find /etc/systemd/system -name 'join.*'")?, "");
    Ok(())
}
