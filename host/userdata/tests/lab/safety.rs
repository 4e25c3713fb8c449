use anyhow::Result;
use keyway_lab::Lab;
use serde_json::json;

use crate::{Run, SENTINEL, STATE, common, run_as_unit};

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn only_a_fresh_sentinel_means_success_and_nothing_stays_under_run() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host("node")?;
    let document = |join: &str| {
        format!(
            "#cloud-config
write_files:
- {{path: /run/join/config, content: PLANTED-MARKER}}
- {{path: /run/cluster-api/placeholder}}
runcmd: ['{join} /run/join/config && echo success > {SENTINEL}', '{}']",
            if join == "false" { "true" } else { "false" }
        )
    };
    for (join, succeeds) in [("test -s", true), ("false", false)] {
        host.write(SENTINEL, "stale")?;
        let run = Run::new(&host, &document(join))?;
        assert_eq!(run.succeeded, succeeds, "{}", run.log);
        assert_eq!(
            run.log.contains("ended without creating"),
            !succeeds,
            "{}",
            run.log
        );
        assert_eq!(
            host.sh(&format!("grep -rl PLANTED-MARKER /run /tmp {STATE} || :"))?,
            ""
        );
        run.reset(&[])?;
        host.sh(&format!("test ! -e {SENTINEL}"))?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_signal_while_tidying_up_leaves_no_token() -> Result<()> {
    // Signals the script and itself, as systemd does when it stops the unit.
    const RM: &str =
        "#!/bin/sh\n[ ! -e /run/ending ] || kill -s TERM $PPID $$\nexec /bin/rm \"$@\"";
    let lab = Lab::new()?;
    let host = lab.host("node")?;
    host.write("/usr/local/bin/rm", RM)?;
    host.sh("chmod +x /usr/local/bin/rm")?;
    for (last, succeeds) in [("true", true), ("kill -s TERM $PPID", false)] {
        let document = format!(
            "#cloud-config
write_files: [{{path: /run/join/config, content: PLANTED-MARKER}}]
runcmd: ['touch /run/ending', '{last}']"
        );
        host.write(
            &format!("{STATE}/script"),
            common::compile(document)?.script,
        )?;
        let ran = host.sh(&format!("KEYWAY_STATE={STATE} sh {STATE}/script"));
        host.sh("/bin/rm /run/ending; test ! -e /run/join/config")?;
        assert_eq!(ran.is_ok(), succeeds, "{ran:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn no_program_is_given_content_or_a_password_as_an_argument() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host_with("node", &["strace"])?;
    let program = common::compile(
        "#cloud-config
write_files: [{path: /etc/secret, content: PLANTED}]
users: [{name: ann, passwd: PLANTED, ssh_authorized_keys: [PLANTED]}, {name: bob, plain_text_passwd: PLANTED}]
runcmd: [': PLANTED']",
    )?;
    host.write(&format!("{STATE}/script"), &program.script)?;
    host.sh(&format!(
        "KEYWAY_STATE={STATE} strace -fv -s 9999 -e execve -o /run/trace sh {STATE}/script"
    ))?;
    let trace = host.sh("cat /run/trace")?;
    assert!(
        trace.contains("chpasswd") && !trace.contains("PLANTED"),
        "{trace}"
    );
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn roots_files_do_not_take_the_group_of_a_set_id_folder() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host("node")?;
    host.sh("install -d -m 2775 -g adm /srv/shared")?;
    let document = "#cloud-config\nwrite_files: [{path: /srv/shared/a}, {path: /srv/shared/d/b}]";
    let run = Run::succeed(&host, document)?;
    assert_eq!(
        host.sh("cd /srv/shared; stat -c %U:%G a d d/b | uniq")?,
        "root:root"
    );
    run.reset(&[])
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn keyways_login_keeps_its_password_keys_and_sudo() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host("node")?;
    host.sh(
        "useradd -m -p hash keyway; echo 'keyway ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/10-keyway
             runuser -u keyway -- sh -c 'mkdir ~/.ssh; echo old >~/.ssh/authorized_keys'",
    )?;
    let still_in = "grep -q ^keyway:hash: /etc/shadow; grep -qx old ~keyway/.ssh/authorized_keys
                    runuser -u keyway -- sudo -n true; sshd -t";

    let user =
        "#cloud-config\nusers: [{name: keyway, hashed_passwd: x, ssh_authorized_keys: [new]}]";
    let run = Run::succeed(&host, user)?;
    host.sh(still_in)?;
    host.sh("grep -qx new ~keyway/.ssh/authorized_keys")?;
    run.reset(&[])?;

    for harmful in [
        "users: [{name: keyway, sudo: ALL=(ALL) ALL}]",
        "write_files: [{path: /etc/sudoers.d/10-keyway}]",
        "write_files: [{path: /etc/sudoers.d/other, content: not a rule}]",
        "write_files: [{path: /etc/ssh/sshd_config.d/a.conf, content: UseDNS perhaps}]",
    ] {
        let run = Run::new(&host, &format!("#cloud-config\n{harmful}"))?;
        assert!(
            !run.succeeded && run.log.contains("was put back"),
            "{harmful}: {}",
            run.log
        );
        host.sh(still_in)?;
        run.reset(&[])?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn undo_is_safe_after_a_run_that_never_began_or_stopped_half_way() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host("node")?;
    host.sh("mkdir /home/ann; echo precious >/home/ann/file")?;
    let document =
        "#cloud-config\nusers: [{name: ann, groups: crew}, {name: twin, uid: 0}, {name: never}]";
    let (undone, log) = run_as_unit(&host, common::compile(document)?.undo.as_bytes())?;
    assert!(undone && log.is_empty(), "{log}");

    let run = Run::new(&host, document)?;
    assert!(
        !run.succeeded && run.log.ends_with("cannot set up the user twin"),
        "{}",
        run.log
    );
    host.sh("id ann")?;
    run.reset(&[])
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_thousand_keys_start_as_many_programs_as_one_and_only_the_added_ones_are_taken_out()
-> Result<()> {
    const FILE: &str = "/home/ann/.ssh/authorized_keys";
    let lab = Lab::new()?;
    let host = lab.host_with("node", &["strace"])?;
    host.sh("useradd -m ann; runuser -u ann -- sh -c 'mkdir ~/.ssh; : >~/.ssh/authorized_keys'")?;
    let document = |keys: &[String]| {
        let ann = json!({ "name": "ann", "lock_passwd": false, "ssh_authorized_keys": keys });
        format!("#cloud-config\n{}", json!({ "users": [ann] }))
    };
    let present = "key 7\n\n\t# twice\n\t# twice\n\nkey 8 and more";
    let mut added: Vec<_> = (8..1008).rev().map(|n| format!("key {n}")).collect();
    added.push(" it's\t100% \\n $(é) *".into());
    let keys = [&added[..], &["key 7".into(), "key 9".into()]].concat();

    let mut programs = Vec::new();
    for keys in [&keys[..1], &keys] {
        let program = common::compile(document(keys))?;
        host.write(&format!("{STATE}/script"), &program.script)?;
        host.write(&format!("{STATE}/undo"), &program.undo)?;
        programs.push(host.sh(&format!(
            "printf %s '{present}' >{FILE}; cd {STATE}
             KEYWAY_STATE={STATE} strace -fz -e execve -o trace sh -c 'sh script && cp {FILE} during && sh undo'
             grep -c execve trace"
        ))?);
    }
    assert_eq!(programs[0], programs[1]);
    assert_eq!(
        host.sh(&format!("cat {STATE}/during"))?,
        format!("{present}\n{}", added.join("\n"))
    );
    assert_eq!(host.sh(&format!("cat {FILE}"))?, present);
    Ok(())
}
