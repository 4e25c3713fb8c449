use std::fs;

use keyway_userdata::{Error, File};

use crate::common::{base64, compile, gzip};
use crate::{Folder, refused, stderr};

#[test]
fn files_arrive_in_every_encoding() {
    let folder = Folder::new();
    let (plain, packed) = (base64("hello\n"), base64(gzip("hello\n")));
    folder.succeed(&format!(
        "#cloud-config
write_files:
- {{path: '@/0', owner: '', content: \"hello\\n\"}}
- {{path: '@/1', owner: '', encoding: ' B64 ', content: {plain}}}
- {{path: '@/2', owner: '', encoding: gzip+base64, content: {packed}}}
- {{path: '@/3', owner: '', encoding: gzip, content: !!binary {packed}}}
- {{path: '@/4', owner: '', encoding: base64, content: \"aGVs\\n bG8K\\n\"}}
"
    ));
    for name in ["0", "1", "2", "3", "4"] {
        assert_eq!(folder.text(name), "hello\n", "file {name}");
    }
}

#[test]
fn modes_are_read_as_yaml_1_1_reads_them() {
    let cases = [
        ("0640", 0o640),
        ("'640'", 0o640),
        ("0o640", 0o640),
        ("416", 0o640),
        ("644", 0o1204),
        ("'4750'", 0o4750),
        ("''", 0o644),
    ];
    for (given, mode) in cases {
        let document = format!("#cloud-config\nwrite_files: [{{path: /a, permissions: {given}}}]");
        let file = File {
            path: "/a".into(),
            mode,
            size: 0,
        };
        assert_eq!(compile(document).unwrap().files, [file], "{given}");
    }
}

#[test]
fn a_file_is_appended_to_and_written_through_a_link_and_undo_restores_the_links_target() {
    let folder = Folder::new();
    fs::write(folder.path("log"), "one\n").unwrap();
    fs::write(folder.path("target"), "old").unwrap();
    std::os::unix::fs::symlink("target", folder.path("link")).unwrap();
    let document = "#cloud-config
write_files:
- {path: '@/log', owner: '', content: two, append: true, permissions: '0600'}
- {path: '@/x/../link', owner: '', content: new}
- {path: '@/deep/er/file', owner: 'UID:GID', permissions: '0400', content: x}
";
    let program = compile(folder.fill(document)).unwrap();
    assert!(folder.execute(&program).status.success());
    assert_eq!(
        (folder.text("log").as_str(), folder.mode("log")),
        ("one\ntwo", 0o600)
    );
    assert_eq!(folder.text("target"), "new");
    assert_eq!(
        (folder.mode("deep/er"), folder.mode("deep/er/file")),
        (0o755, 0o400)
    );

    assert!(
        folder
            .sh("/bin/sh", program.undo.as_bytes())
            .status
            .success()
    );
    assert_eq!(folder.text("target"), "old");
}

#[test]
fn modules_run_in_cloud_inits_order_whatever_the_documents() {
    let folder = Folder::new();
    folder.succeed(
        "#cloud-config
runcmd: [echo runcmd >>@/order]
write_files:
- {path: '@/order', owner: '', append: true, defer: yes, content: \"deferred\\n\"}
- {path: '@/order', owner: '', append: true, content: \"files\\n\"}
bootcmd: [echo bootcmd $INSTANCE_ID >>@/order, 'false']
",
    );
    assert_eq!(
        folder.text("order"),
        "bootcmd machine-7\nfiles\ndeferred\nruncmd\n"
    );
}

#[test]
fn runcmd_is_one_script_that_goes_on_after_a_failure_and_ends_with_the_last_status() {
    let folder = Folder::new();
    let output = folder.run(
        r#"#cloud-config
runcmd:
- export A=1
- "false"
- ~
- if true; then
- printf '%s\n' "$A $GREETING $(umask) $PWD"
- fi
- [echo, "$A 'x'", yes, 0x10, 1:30]
- exit 7
"#,
    );
    let expected = "1 it's \"$here\" \\n 0022 /\n$A 'x' True 16 90\n";
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
    assert_eq!(output.status.code(), Some(7));
    assert_eq!(stderr(&output), "keyway: the runcmd failed with status 7\n");
    assert_eq!(folder.names_in("state"), ["journal", "program"]);
}

#[test]
fn anchors_merge_and_the_last_of_two_keys_wins() {
    let output = Folder::new().succeed(
        "#cloud-config
runcmd: [echo first]
write_files:
- &base {path: '@/a', owner: '', content: a}
- {path: '@/b', <<: *base}
runcmd: ['cat @/a @/b']
",
    );
    assert_eq!(output, "aa");
}

#[test]
fn all_that_the_machine_lacks_is_told_before_anything_is_written() {
    let folder = Folder::new();
    fs::create_dir(folder.path("folder")).unwrap();
    let output = folder.run(
        "#cloud-config
write_files:
- {path: '@/first', owner: ''}
- {path: '@/second', owner: no-such-user}
- {path: '@/folder', owner: ''}
",
    );
    assert!(!output.status.success());
    let said = stderr(&output);
    assert!(
        said.contains("the owner no-such-user") && said.contains("is a folder"),
        "{said}"
    );
    assert!(!folder.path("first").exists());
}

#[test]
fn a_step_that_fails_is_named_and_ends_the_run() {
    let folder = Folder::new();
    let output = folder.run(
        "#cloud-config
write_files: [{path: '@/a', owner: ''}, {path: '@/a/b', owner: ''}]
runcmd: ['touch @/ran']",
    );
    assert!(!output.status.success());
    assert!(stderr(&output).ends_with(&folder.fill("keyway: cannot write @/a/b\n")));
    assert!(!folder.path("ran").exists());
}

#[test]
fn a_gzipped_script_runs_under_its_interpreter_with_its_argument() {
    let program = compile(gzip("#! /bin/sh -e\necho one\nfalse\necho two\n")).unwrap();
    let output = Folder::new().execute(&program);
    assert_eq!(
        (output.stdout.as_slice(), output.status.code()),
        (&b"one\n"[..], Some(1))
    );
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let output = Folder::new().succeed("\u{feff}#cloud-config\r\nruncmd:\r\n- |\r\n  echo hi\r\n");
    assert_eq!(output, "hi\n");
}

#[test]
fn data_that_an_editor_has_spoilt_gets_the_remedy_for_its_own_form() {
    let cases: [(&[u8], _); 5] = [
        (b"\xff\xfe#\0!\0", "UTF-8"),
        (
            b"#cloud-config\nhostname: caf\xe9",
            "save the data as UTF-8",
        ),
        (b"#cloud-config\nruncmd:\n\t- ls", "plain spaces"),
        (b"{\"ignition\": {},}", "correct that line, and"),
        (b"#!/bin/sh\r\n", "save it with LF"),
    ];
    for (data, remedy) in cases {
        let error = compile(data).unwrap_err();
        let said = format!("{error}: {}", error.remedy());
        assert!(said.contains(remedy), "{said}");
    }
}

#[test]
fn templates_see_the_machine() {
    let output = Folder::new().succeed(
        r#"## template: jinja
#cloud-config
runcmd:
{% for name in [ds.meta_data.hostname, ds.meta_data["local-hostname"], local_hostname.upper()] %}
- echo {{ name }}
{% endfor %}
- echo {{ ds.meta_data.provider_id }} {{ ds.meta_data.local_ipv4 }} {{ v1.availability_zone }}
- echo {{ v1.distro }} {{ missing | default('x') }} {% raw %}'{{.State}}'{% endraw %}
"#,
    );
    let expected =
        "node-one\nnode-one\nNODE-ONE\nkk:///demo/node-one 10.0.0.7 rack-2\ndebian x {{.State}}\n";
    assert_eq!(output, expected);
}

#[test]
fn an_unknown_variable_is_an_error_with_its_line_and_name() {
    let document =
        "## template: jinja\n#cloud-config\nruncmd:\n- echo {{ ds.meta_data.hostnam }}\n";
    assert_eq!(
        compile(document).unwrap_err().to_string(),
        "the bootstrap data's Jinja template fails at line 4: the variable ds.meta_data.hostnam is unknown"
    );
}

#[test]
fn all_that_cannot_be_done_is_refused_at_once_by_name() {
    let document = "#cloud-config
disk_setup: {/dev/sdb: {layout: true}}
fs_setup: [{device: /dev/sdb}]
packages: [vim]
ssh_pwauth: false
mounts: [[ephemeral0, /mnt]]
ntp: {ntp_client: other}
groups: {'a:b': }
users: [{name: a, doas: [permit]}, {name: '-x'}, {shell: /bin/sh}]
write_files: [{path: /a, encoding: rot13, permissions: rw}, {content: lost}, {path: \"/a\\tb\"}]
runcmd: [{echo a: b}]
";
    let expected = [
        "disk_setup",
        "fs_setup",
        "groups",
        "mounts[0][0]",
        "ntp.ntp_client",
        "packages",
        "runcmd[0]",
        "ssh_pwauth",
        "users[0].doas",
        "users[1].name",
        "users[2].name",
        "write_files[0].encoding",
        "write_files[0].permissions",
        "write_files[1].path",
        "write_files[2].path",
    ];
    assert_eq!(refused(document), expected);
}

#[test]
fn empty_modules_ask_for_nothing() {
    let document = "#cloud-config
disk_setup:
fs_setup: []
packages: []
package_update: false
ntp: {enabled: false, servers: }
write_files: [{path: , content: \"\\n\"}]
";
    assert_eq!(compile(document).unwrap().summary, [""; 0]);
}

#[test]
fn other_formats_are_refused() {
    for data in [
        "",
        "runcmd: []",
        "#include\nhttp://x",
        "#cloud-config-archive\n[]",
        "{}",
    ] {
        assert!(matches!(compile(data), Err(Error::UnknownFormat)), "{data}");
    }
}

#[test]
fn the_summary_has_a_line_for_each_action_and_no_content() {
    let program = compile(
        "#cloud-config
write_files: [{path: /etc/a, content: hush, permissions: '0600'}]
mounts: [[LABEL=data, /data], [sdc, /gone], [sdc, ~]]
users: [{name: ann, passwd: hush}]
ntp: {servers: [time.example]}
runcmd: [echo hush]",
    )
    .unwrap();
    let expected = [
        "write /etc/a (4 bytes, mode 0600, root:root)",
        "mount /data",
        "set up the user ann (SSH keys: 0)",
        "set up NTP (time.example)",
        "run the runcmd (20 bytes)",
    ];
    assert_eq!(program.summary, expected);
    assert_eq!(program.folders, ["/data"]);
    assert!(!format!("{program:?}{}", program.undo).contains("hush"));
}
