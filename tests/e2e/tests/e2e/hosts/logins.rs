//! Each kind of login, pin and address, as manifests state it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::{Context, Result};
use keyway_e2e::{Cli, Report, merge, secret};
use keyway_lab::{Lab, Run};
use serde_json::{Value, json};

use super::{PASSWORD, configure_sshd, new_key};
use crate::support::{add_sudo_user, light_lab};

fn public(key: &str) -> Result<String> {
    Ok(fs::read_to_string(format!("{key}.pub"))?)
}

fn keygen(arguments: &[&str]) -> Result<String> {
    Command::new("ssh-keygen").args(arguments).run()
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn each_kind_of_login_works_inline_from_a_file_and_from_each_type_of_secret() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a"])?;
    let (host, mut cli) = (&hosts[0], Cli::new(&lab, &hosts)?);
    add_sudo_user(host, "ops", PASSWORD)?;
    let rsa = new_key(&lab, "rsa", &["-t", "rsa", "-b", "2048", "-m", "PEM"])?;
    let ecdsa = new_key(&lab, "ecdsa", &["-t", "ecdsa", "-m", "PKCS8"])?;
    let locked = new_key(
        &lab,
        "locked",
        &["-t", "ed25519", "-a", "1", "-N", "open sesame"],
    )?;
    let (authority, signed) = (
        new_key(&lab, "ca", &["-t", "ed25519"])?,
        new_key(&lab, "signed", &["-t", "ed25519"])?,
    );
    keygen(&["-q", "-s", &authority, "-I", "test", "-n", "root", &signed])?;
    host.write(
        "/etc/ssh/keys",
        [public(&rsa)?, public(&ecdsa)?, public(&locked)?].concat(),
    )?;
    host.write("/etc/ssh/ca", public(&authority)?)?;
    let keys = "AuthorizedKeysFile /etc/ssh/keys\nTrustedUserCAKeys /etc/ssh/ca";
    configure_sshd(host, keys)?;

    let text = fs::read_to_string::<&str>;
    let mut check = |auth: Value, kind: &str, data: Value| {
        cli.cluster["spec"]["nodes"]["auth"] = auth;
        cli.others = vec![secret("login", data)];
        cli.others[0]["type"] = json!(kind);
        cli.attempt("check", &[])
    };
    let untidy = text(&rsa)?.trim().replace('\n', "\r\n");
    let certificate = fs::read_to_string(format!("{signed}-cert.pub"))?;
    let by_secret = json!({"secret": "login"});
    for (kind, data) in [
        (
            "kubernetes.io/basic-auth",
            json!({"username": "ops", "password": PASSWORD}),
        ),
        ("kubernetes.io/ssh-auth", json!({"ssh-privatekey": untidy})),
        ("Opaque", json!({"privateKey": text(&ecdsa)?})),
        (
            "Opaque",
            json!({"privateKey": text(&locked)?, "passphrase": "open sesame\n"}),
        ),
        (
            "Opaque",
            json!({"privateKey": text(&signed)?, "certificate": certificate}),
        ),
    ] {
        check(by_secret.clone(), kind, data)?.done("a")?;
    }
    for auth in [
        json!({"user": "ops", "password": PASSWORD}),
        json!({"user": "ops", "privateKey": text(&ecdsa)?, "password": PASSWORD}),
        json!({"privateKeyPath": rsa}),
        json!({"privateKeyPath": locked, "privateKey": "open sesame"}),
    ] {
        check(auth, "Opaque", json!({}))?.done("a")?;
    }
    for (auth, cause) in [
        (
            json!({"privateKeyPath": locked, "passphrase": "wrong"}),
            "passphrase",
        ),
        (
            json!({"user": "ops", "privateKeyPath": rsa}),
            "needs a password",
        ),
        (
            json!({"user": "ops", "privateKeyPath": rsa, "password": "wrong"}),
            "password is wrong",
        ),
    ] {
        check(auth, "Opaque", json!({}))?.failed("a", "connect", &[cause])?;
    }
    configure_sshd(host, "AuthenticationMethods keyboard-interactive")?;
    check(
        json!({"user": "ops", "password": PASSWORD}),
        "Opaque",
        json!({}),
    )?
    .done("a")?;

    let socket = lab.dir().join("agent");
    let mut agent = lab.spawn("agent", Command::new("ssh-agent").arg("-Da").arg(&socket))?;
    agent.wait_until_ready(|| {
        Command::new("ssh-add")
            .arg(&ecdsa)
            .env("SSH_AUTH_SOCK", &socket)
            .run()
            .map(drop)
    })?;
    let with_sudo = json!({"user": "ops", "password": PASSWORD});
    for (settings, auth) in [
        (
            format!("{keys}\nAuthenticationMethods publickey"),
            json!({}),
        ),
        // The agent logs in, and the password serves sudo alone.
        (
            format!("{keys}\nAuthenticationMethods publickey"),
            with_sudo.clone(),
        ),
        // A key that is of no use here must not spend the only try.
        ("MaxAuthTries 1".into(), with_sudo),
    ] {
        configure_sshd(host, &settings)?;
        cli.cluster["spec"]["nodes"]["auth"] = auth;
        let mut command = cli.command("check", &["--output", "json"])?;
        Report::of(command.env("SSH_AUTH_SOCK", &socket))?
            .done("a")
            .context(settings)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn each_kind_of_pin_admits_its_own_machine_and_no_other() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a", "other"])?;
    let mut cli = Cli::new(&lab, &hosts[..1])?;
    let address = hosts[0].address().to_string();
    let mut pins = Vec::new();
    for host in &hosts {
        let known = cli.file(
            "known_hosts",
            format!("{address} {}\n", host.host_key_of("ecdsa")?),
        )?;
        keygen(&["-q", "-H", "-f", &known])?;
        host.sh(&format!("cd /etc/ssh; ssh-keygen -q -t ed25519 -N '' -f ca; ssh-keygen -q -s ca -h -I test -n {address} ssh_host_ed25519_key.pub"))?;
        configure_sshd(
            host,
            "HostCertificate /etc/ssh/ssh_host_ed25519_key-cert.pub",
        )?;
        pins.push([
            host.host_key_of("rsa")?,
            host.sh("ssh-keygen -lf /etc/ssh/ssh_host_rsa_key.pub | cut -d' ' -f2")?,
            format!("# From a laptop\r\n{}", fs::read_to_string(known)?),
            format!(
                "@cert-authority 10.77.* {}",
                host.sh("cat /etc/ssh/ca.pub")?
            ),
        ]);
    }
    for (own, others) in pins[0].iter().zip(&pins[1]) {
        cli.set_host(0, &json!({"hostKey": own}));
        cli.run("check", &[]).context(own.clone())?;
        cli.set_host(0, &json!({"hostKey": others}));
        cli.attempt("check", &[])?
            .failed("a", "connect", &["host "])?;
    }
    assert_eq!(hosts[0].logins()?, pins[0].len());
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn names_ipv6_and_a_shared_bastion_lead_to_hosts() -> Result<()> {
    let lab = light_lab()?;
    let hosts = lab.hosts(&["named", "six", "inner", "far", "bastion"])?;
    let (bastion, mut cli) = (&hosts[4], Cli::new(&lab, &hosts[..4])?);
    // The lab has no name server, so `keyway` gets an /etc/hosts of its own.
    let names = cli.file(
        "names",
        format!(
            "{} named.example.test\n{} jump.example.test\n",
            hosts[0].address(),
            bastion.address()
        ),
    )?;
    let launcher = format!(
        "#!/bin/sh\nexec unshare --mount sh -c 'mount --bind \"$0\" /etc/hosts && exec \"$@\"' '{names}' '{}' \"$@\"\n",
        cli.program.display()
    );
    cli.program = cli.file("launcher", launcher)?.into();
    fs::set_permissions(&cli.program, fs::Permissions::from_mode(0o700))?;

    let key = new_key(&lab, "jump", &["-t", "ed25519"])?;
    cli.others.push(secret(
        "jump",
        json!({"ssh-privatekey": fs::read_to_string(&key)?}),
    ));
    bastion.write("/etc/ssh/keys", public(&key)?)?;
    bastion.sh(&format!(
        "useradd -s /usr/sbin/nologin jump; echo '{} far.inside.test' >>/etc/hosts",
        hosts[3].address()
    ))?;
    let strict = "Port 2200\nMaxStartups 2\nMaxAuthTries 1\nAuthorizedKeysFile /etc/ssh/keys";
    configure_sshd(bastion, strict)?;
    let mut behind = json!({"auth": {"bastion": {
        "address": "jump.example.test",
        "hostKey": bastion.host_key()?,
        "auth": {"user": "jump", "port": 2200, "secret": "jump"},
    }}});
    cli.set_host(0, &json!({"address": "Named.Example.Test"}));
    cli.set_host(1, &json!({"address": hosts[1].address_v6().to_string()}));
    cli.set_host(2, &behind);
    merge(
        &mut behind,
        &json!({"address": "far.inside.test", "internalAddress": hosts[3].address().to_string()}),
    );
    cli.set_host(3, &behind);

    let plan = cli.run("plan", &[])?;
    for (host, ip) in [
        ("named", hosts[0].address().to_string()),
        ("six", hosts[1].address_v6().to_string()),
    ] {
        let changes = json!(plan.events(host, "change")).to_string();
        assert!(changes.contains(&format!("--node-ip={ip}")), "{changes}");
    }
    assert_eq!(bastion.logins()?, 1);

    configure_sshd(bastion, &format!("{strict}\nDisableForwarding yes"))?;
    let failure = cli
        .attempt("check", &["inner"])?
        .failed("inner", "connect", &[])?;
    assert!(
        failure.to_string().contains("DisableForwarding"),
        "{failure}"
    );
    cli.set_host(
        2,
        &json!({"auth": {"bastion": {"hostKey": hosts[0].host_key()?}}}),
    );
    cli.attempt("check", &["inner"])?.failed(
        "inner",
        "connect",
        &["jump.example.test", "host key"],
    )?;
    assert_eq!(bastion.logins()?, 2);
    Ok(())
}
