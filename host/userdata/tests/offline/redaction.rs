use keyway_userdata::Program;

use crate::common::{base64, compile};

const KEY_LINE: &str = "/IIEpAIBAAKCAQEAw7Zq0v9mXk3T+u8rJbN2cYdHf5LsGe1oPiAaRtVxWzQnMyKl";

fn program() -> Program {
    compile(format!(
        "#cloud-config
write_files:
- path: /etc/kubernetes/pki/ca.key
  content: |
    -----BEGIN RSA PRIVATE KEY-----
    {KEY_LINE}
    -----END RSA PRIVATE KEY-----
- {{path: /etc/word, content: opensesame}}
- {{path: /etc/phrase, content: \"correct horse battery\\nstaple\"}}
- path: /run/kubeadm/kubeadm-join-config.yaml
  content: |
    apiVersion: kubeadm.k8s.io/v1beta4
    kind: JoinConfiguration
    apiServerEndpoint: 10.0.0.1:6443
    token: abcdef.0123456789abcdef
    password: swordfish
    name: node-one
    criSocket: unix:///var/run/containerd/containerd.sock
    note: marker-in-a-file
users: [{{name: ann, plain_text_passwd: letmein}}]
runcmd:
- kubeadm join --config /run/kubeadm/kubeadm-join-config.yaml --ignore-preflight-errors none
- no-such-program MARKER_IN_COMMAND TopSecretMarker
- curl https://bob:tangerine@registry.example.com/v2 --token apricot
- API_KEY=blueberry ./register hunter2
"
    ))
    .unwrap()
}

#[test]
fn secrets_are_hidden_plain_and_encoded() {
    let program = program();
    for secret in [
        KEY_LINE,
        &KEY_LINE[9..23],
        "opensesame",
        "correct horse battery",
        "abcdef.0123456789abcdef",
        "swordfish",
        "marker-in-a-file",
        "letmein",
        "MARKER_IN_COMMAND",
        "TopSecretMarker",
        "tangerine",
        "apricot",
        "blueberry",
        "hunter2",
    ] {
        let shown = program.redact(&format!("error: cannot use \"{secret}\" here"));
        assert_eq!(shown, "error: cannot use \"[hidden]\" here", "{secret}");
    }
    for secret in [
        "opensesame",
        "swordfish",
        "letmein\n",
        "marker-in-a-file",
        KEY_LINE,
    ] {
        assert_eq!(
            program.redact(&format!("got {}.", base64(secret))),
            "got [hidden].",
            "{secret}"
        );
    }
}

#[test]
fn a_printed_file_is_hidden_line_by_line() {
    let shown = program().redact("correct horse battery\nstaple\nerror: no staple\n");
    assert_eq!(shown, "[hidden]\n[hidden]\nerror: no staple\n");
}

#[test]
fn tokens_that_the_commands_made_are_hidden_too() {
    let output = format!(
        "join --token zyxwvu.qrstuvwxyzabcdef --certificate-key {}",
        "0f".repeat(32)
    );
    assert_eq!(
        program().redact(&output),
        "join --token [hidden] --certificate-key [hidden]"
    );
}

#[test]
fn ordinary_errors_stay_readable() {
    let output = "\
[preflight] Running pre-flight checks
\t[ERROR FileAvailable--etc-kubernetes-pki-ca.crt]: /etc/kubernetes/pki/ca.key already exists
error execution phase preflight: couldn't validate the identity of the API Server: Get \"https://10.0.0.1:6443/api\": connection refused
If you know what you are doing, you can make a check non-fatal with `--ignore-preflight-errors=...`
dial unix:///var/run/containerd/containerd.sock: no such file on node-one
unknown field in kubeadm.k8s.io/v1beta4, Kind=JoinConfiguration, /run/kubeadm/kubeadm-join-config.yaml
runcmd: 3: no-such-program: not found; could not resolve registry.example.com; the token is invalid
keyway: the commands ended without creating /run/cluster-api/bootstrap-success.complete
";
    assert_eq!(program().redact(output), output);
}

#[test]
fn no_error_quotes_the_document() {
    for document in [
        "#cloud-config\nruncmd: [hush1 \"",
        "#cloud-config\nruncmd: *hush1",
        "#cloud-config\nruncmd: !hush1 x",
        "#cloud-config\nruncmd: [{echo hush1: x}]",
        "#cloud-config\necho hush1: x",
        "#cloud-config\nwrite_files: [{path: /a, encoding: hush1, permissions: hush1}]",
        "## template: jinja\n#cloud-config\n{{ 'hush1' | hush1 }}",
        "## template: jinja\n#cloud-config\n{{ ds['hush1'] }}",
        "## template: jinja\n#cloud-config\n{% hush1 %}",
        "{\"ignition\": {\"version\": \"hush1\"}}",
        "{\"ignition\": hush1}",
        "#!hush1",
    ] {
        let error = compile(document).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hush1"), "{error}");
    }
}
