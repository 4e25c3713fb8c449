use serde_json::json;

use crate::common::compile;
use crate::refused;

fn writing(path: &str, content: &str) -> String {
    format!(
        "#cloud-config\n{}",
        json!({ "write_files": [{ "path": path, "content": content }] })
    )
}

#[test]
fn sshd_settings_that_could_turn_keyway_away_are_refused() {
    for content in [
        "Port 2222",
        "passwordauthentication=no",
        "AllowUsers other",
        "Include /etc/other",
        "Match User other,keyway\n PubkeyAuthentication no",
        "Match User key*\n PubkeyAuthentication no",
        "Match User other\nMatch all\nDenyUsers keyway",
    ] {
        for path in ["/etc/ssh/sshd_config", "/etc/ssh/sshd_config.d/10.conf"] {
            assert_eq!(refused(writing(path, content)), [path], "{content}");
        }
    }
}

#[test]
fn sshd_settings_for_others_are_written() {
    let content = "# Ours\nUseDNS no\nPermitRootLogin no\nMatch User other\n  ForceCommand x\n";
    let program = compile(writing("/etc/ssh/sshd_config.d/10.conf", content)).unwrap();
    assert_eq!(program.files[0].size, content.len());
}

#[test]
fn what_decides_who_may_log_in_is_refused() {
    for path in [
        "/etc/shadow",
        "/etc/nologin",
        "/etc/pam.d/sshd",
        "/etc/ssh/ssh_host_ed25519_key",
        "/etc/systemd/system/ssh.service.d/port.conf",
    ] {
        assert_eq!(refused(writing(&format!("/tmp/..{path}"), "x")), [path]);
    }
    assert_eq!(
        refused("#cloud-config\nmounts: [[sdb, /home], [sdc, /var/lib/etcd]]"),
        ["/home"]
    );
    let ignition = json!({
        "ignition": { "version": "3.0.0" },
        "systemd": { "units": [{ "name": "sshd.service", "enabled": false }] },
        "storage": {
            "directories": [{ "path": "/home/keyway/.ssh", "mode": 511 }],
            "links": [{ "path": "/etc/ssh/sshd_config", "target": "/dev/null" }],
        },
    });
    let expected = ["/etc/ssh/sshd_config", "/home/keyway/.ssh", "sshd.service"];
    assert_eq!(refused(ignition.to_string()), expected);
}

#[test]
fn the_summary_says_what_is_kept_for_keyways_login() {
    let keys = compile(writing(
        "/home/keyway/.ssh/authorized_keys",
        "ssh-ed25519 AAAA",
    ))
    .unwrap();
    assert!(keys.summary[0].starts_with("append to /home/keyway/.ssh/authorized_keys"));
    let user = compile("#cloud-config\nusers: [{name: keyway, hashed_passwd: hush}]").unwrap();
    assert!(user.summary[0].ends_with("the password is left as it is"));
    assert!(!String::from_utf8(user.script).unwrap().contains("hush"));
}
