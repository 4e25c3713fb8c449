//! Each format of bootstrap data, through `keyway host`.

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use keyway_e2e::{Cli, secret};
use keyway_lab::{Host, S3, sha256};
use serde_json::{Value, json};

use crate::support::{Before, add_sudo_user, light_lab};

const CLOUD_CONFIG: &str = r#"## template: jinja
#cloud-config
bootcmd:
- echo boot >/run/order
write_files:
- {path: /etc/demo/plain, permissions: '0640', owner: 'daemon:adm', content: '{{ ds.meta_data.local_hostname }} {{ ds.meta_data.provider_id }}'}
- {path: /etc/demo/base64, encoding: base64, content: AAH/Cg==}
- {path: /etc/demo/gzip, encoding: gzip, content: !!binary PACKED}
- {path: /etc/demo/both, encoding: gzip+base64, content: PACKED}
- {path: /etc/issue, append: true, content: appended}
- {path: /home/ops/.ssh/authorized_keys, content: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA other}
- {path: /run/kubeadm/join.yaml, permissions: '0600', content: 'token: file-MARKER'}
users:
- {name: ann, sudo: 'ALL=(ALL) NOPASSWD:ALL', ssh_authorized_keys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIB ann]}
- {name: ops, lock_passwd: true, plain_text_passwd: another}
mounts:
- [tmpfs, /srv/demo, tmpfs, size=1m]
runcmd:
- cat /run/kubeadm/join.yaml; echo command-MARKER
- [sh, -c, 'echo "$1" >>/run/order', sh, "it's run"]
- mkdir -p /run/cluster-api && echo success >/run/cluster-api/bootstrap-success.complete
"#;
const UNIT: &str = "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'cat /etc/demo/web /etc/demo/bucket /etc/demo/link >/run/seen'\n\
    [Install]\nWantedBy=multi-user.target\n";
/// Backups, locks and notes that sudo and the tools for accounts keep.
const OF_USERADD: [&str; 9] = [
    "/home/ops/.sudo_as_admin_successful",
    "/etc/.pwd.lock",
    "/etc/group-",
    "/etc/gshadow-",
    "/etc/passwd-",
    "/etc/shadow-",
    "/etc/subgid-",
    "/etc/subuid-",
    "/var/lib/sudo",
];

fn gzip(plain: &str) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(plain.as_bytes())?;
    Ok(encoder.finish()?)
}

/// The files and log lines that hold a marker.
fn markers(host: &Host) -> Result<String> {
    host.sh("set +e; grep -rls -D skip MARKER /etc /home /root /run /srv /tmp /var/lib /var/log /var/tmp
        journalctl | grep MARKER; exit 0")
}

fn resource(source: &str, content: &str) -> Result<Value> {
    Ok(
        json!({"source": source, "verification": {"hash": format!("sha256-{}", sha256(content.as_bytes())?)}}),
    )
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn cloud_config_and_scripts_run_leave_no_token_and_keep_the_login_open() -> Result<()> {
    let lab = light_lab()?;
    let hosts = lab.hosts(&["a"])?;
    let (host, mut cli) = (&hosts[0], Cli::new(&lab, &hosts)?);
    add_sudo_user(host, "ops", "right")?;
    host.sh("cp -r /root/.ssh /home/ops; chown -R ops: /home/ops")?;
    cli.set_host(0, &json!({"auth": {"user": "ops", "password": "right"}}));
    let before = Before::take(&hosts)?;
    let assert_as_before = || before.assert_restored_but(host, &OF_USERADD);

    let sound = CLOUD_CONFIG.replace("PACKED", &BASE64_STANDARD.encode(gzip("unpacked")?));
    for (data, causes) in [
        (
            format!("{sound}fs_setup: [{{device: /dev/none}}]\nsnap: {{commands: [x]}}\n"),
            &["fs_setup", "snap"][..],
        ),
        (
            sound.replace("local_hostname", "local_hostnme"),
            &["local_hostnme"],
        ),
        (
            sound
                .replace("/etc/issue", "/etc/ssh/sshd_config")
                .replace("appended", "AllowUsers ann"),
            &["sshd_config", "lock Keyway out"],
        ),
    ] {
        let data = cli.file("data", data)?;
        for action in ["check", "apply"] {
            cli.attempt(action, &["--bootstrap", &data])?
                .failed("a", "bootstrap", causes)?;
        }
    }
    assert_as_before()?;

    cli.run("apply", &["--bootstrap", &cli.file("data", gzip(&sound)?)?])?;
    assert_eq!(
        host.sh("cd /etc/demo; stat -c '%a %U:%G' plain; cat plain")?,
        "640 daemon:adm\na kk:///lab/a"
    );
    assert_eq!(host.read("/etc/demo/base64")?, b"\x00\x01\xff\n");
    assert_eq!(
        host.sh("cat /etc/demo/gzip /etc/demo/both; tail -n1 /etc/issue")?,
        "unpackedunpackedappended"
    );
    assert_eq!(
        host.sh("cat /run/order; findmnt -no FSTYPE /srv/demo; su ann -c 'sudo -n id -u'")?,
        "boot\nit's run\ntmpfs\n0"
    );
    assert_eq!(markers(host)?, "");
    // This logs in with the key, and gives sudo the password.
    cli.run("reset", &[])?;
    assert_as_before()?;

    let script =
        "#!/bin/bash\ntoken=script-MARKER\necho \"$token\"; echo \"${#token}\" >/run/order\n";
    cli.run("apply", &["--bootstrap", &cli.file("data", script)?])?;
    assert_eq!(host.sh("cat /run/order")?, "13");
    assert_eq!(markers(host)?, "");
    cli.run("reset", &[])?;
    assert_as_before()
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn ignition_takes_content_and_configurations_from_the_web_and_a_bucket_if_their_hashes_match()
-> Result<()> {
    let lab = light_lab()?;
    let hosts = lab.hosts(&["a"])?;
    let (host, mut cli, before) = (&hosts[0], Cli::new(&lab, &hosts)?, Before::take(&hosts)?);
    let (mirror, s3) = (lab.mirror()?, lab.s3()?);
    let on_web = |path: &str, content: &str| {
        mirror.put(path, content);
        resource(&format!("{}{path}", mirror.url()), content)
    };
    let mut packed = resource(
        &s3.put("a folder/packed", gzip("bucket ")?)?
            .replace(' ', "%20"),
        "bucket ",
    )?;
    packed["compression"] = json!("gzip");
    let inner = json!({"ignition": {"version": "3.1.0"}, "storage": {"files": [
        {"path": "/etc/demo/bucket", "mode": 0o600, "contents": packed},
        {"path": "/run/demo-token", "contents": {"source": "data:,token-MARKER"}},
    ]}})
    .to_string();
    let outer = json!({
        "ignition": {"version": "3.3.0", "config": {"merge": [resource(&s3.put("inner.ign", &inner)?, &inner)?]}},
        "systemd": {"units": [{"name": "demo.service", "enabled": true, "contents": UNIT}]},
    });
    let document = json!({
        "ignition": {"version": "3.4.0", "config": {"merge": [on_web("/outer.ign", &outer.to_string())?]}},
        "storage": {
            "directories": [{"path": "/etc/demo", "mode": 0o750, "group": {"name": "adm"}}],
            "files": [{"path": "/etc/demo/web", "contents": on_web("/content", "web ")?}],
            "links": [{"path": "/etc/demo/link", "target": "/etc/hostname"}],
        },
    });
    let data = cli.file("data", document.to_string())?;
    let arguments = ["--bootstrap", data.as_str()];

    cli.set(&json!({"component": {"s3": {"endpoint": s3.endpoint()}}}));
    cli.attempt("apply", &arguments)?
        .failed("a", "bootstrap", &["403"])?;
    cli.set(&json!({"component": {"s3": {"secret": "s3"}}}));
    cli.others.push(secret(
        "s3",
        json!({"accessKeyID": S3::ACCESS_KEY, "secretAccessKey": S3::SECRET_KEY}),
    ));
    mirror.put("/content", "tampered");
    cli.attempt("apply", &arguments)?
        .failed("a", "bootstrap", &["hash"])?;
    mirror.put("/content", "web ");
    s3.put("inner.ign", inner.replace("384", "511"))?;
    cli.attempt("apply", &arguments)?
        .failed("a", "bootstrap", &["hash"])?;
    before.assert_all_restored()?;

    s3.put("inner.ign", &inner)?;
    let report = cli.run("apply", &arguments)?;
    assert!(!report.stdout.contains("MARKER"));
    assert_eq!(
        host.sh("cat /run/seen; stat -c '%a %G' /etc/demo /etc/demo/bucket")?,
        "web bucket a\n750 adm\n600 root"
    );
    assert_eq!(markers(host)?, "");
    cli.run("reset", &[])?;
    before.assert_all_restored()
}
