//! The cloud-config of one machine.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::settings::{Node, Role, check_extra_config};
use crate::api::{Datastore, File, K3sConfigSpec};
use crate::condition::Why;
use crate::pki::Identity;
use crate::secrets::Tokens;

/// A template, as with Cluster API's own provider: that is how a node learns its provider ID.
const HEADER: &str = "## template: jinja\n#cloud-config\n";
const CONFIG: &str = "/etc/rancher/k3s/config.yaml";
const SECRET_CONFIG: &str = "/etc/rancher/k3s/config.yaml.d/10-secrets.yaml";
const STAY_REMOVED: &str = "/etc/systemd/system/k3s.service.d/10-stay-removed.conf";
const START: &str = "/run/cluster-api/start-k3s.sh";
const AUTHORITIES: [&str; 2] = ["server-ca", "client-ca"];
const DATA_DIR: &str = "/var/lib/rancher/k3s";

/// What was read from Secrets for one machine.
pub(super) struct Material {
    pub server_ca: Identity,
    pub client_ca: Identity,
    pub tokens: Tokens,
    pub datastore: String,
    pub files: Vec<WrittenFile>,
}

#[derive(Serialize)]
struct CloudConfig {
    write_files: Vec<WrittenFile>,
    runcmd: Vec<String>,
}

#[derive(Default, Serialize)]
pub(super) struct WrittenFile {
    path: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    owner: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    permissions: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    encoding: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    append: bool,
    content: String,
}

impl WrittenFile {
    /// A user's file. What is not text travels in base64.
    pub fn new(file: &File, content: Vec<u8>) -> Self {
        let (encoding, content) = match (file.encoding.as_str(), String::from_utf8(content)) {
            (encoding, Ok(text)) => (encoding, text),
            ("gzip", Err(bytes)) => ("gzip+base64", BASE64_STANDARD.encode(bytes.as_bytes())),
            (_, Err(bytes)) => ("base64", BASE64_STANDARD.encode(bytes.as_bytes())),
        };
        Self {
            path: file.path.clone(),
            owner: file.owner.clone(),
            permissions: file.permissions.clone(),
            encoding: encoding.into(),
            append: file.append,
            content,
        }
    }

    fn text(path: &str, permissions: &str, content: String) -> Self {
        Self {
            path: path.into(),
            permissions: permissions.into(),
            content,
            ..Self::default()
        }
    }

    /// Base64 keeps every byte, and keeps the template engine out.
    fn secret(path: &str, content: &[u8]) -> Self {
        Self {
            encoding: "base64".into(),
            ..Self::text(path, "0600", BASE64_STANDARD.encode(content))
        }
    }
}

/// Refuses what the CRD's schema cannot.
pub(crate) fn check(spec: &K3sConfigSpec) -> Result<(), Why> {
    let is_ours = |path: &str| {
        [CONFIG, SECRET_CONFIG, STAY_REMOVED, START].contains(&path)
            || AUTHORITIES
                .iter()
                .any(|name| path.contains(&format!("/server/tls/{name}.")))
    };
    if let Some(file) = spec.files.iter().find(|file| is_ours(&file.path)) {
        let message = format!(
            "files: the provider writes {} itself. Put settings in extraConfig, and authorities in \
             the Secrets <cluster>-ca and <cluster>-cca",
            file.path
        );
        return Err(Why::new("InvalidConfig", message));
    }
    check_extra_config(spec)
}

/// `release` is what [`crate::api::release`] gave, and so needs no quoting.
pub(super) fn render(node: &Node, release: &str, material: Material) -> Result<String, Why> {
    let Material {
        server_ca,
        client_ca,
        tokens,
        datastore,
        files: theirs,
    } = material;
    let data_dir = match node.agent().node.data_dir.as_str() {
        "" => DATA_DIR,
        chosen => chosen,
    };
    let secret_settings = node.secret_settings(&tokens, &server_ca.certificate, &datastore);
    let mut files = vec![
        WrittenFile::text(CONFIG, "0600", yaml(&node.settings())?),
        WrittenFile::secret(SECRET_CONFIG, yaml(&secret_settings)?.as_bytes()),
        WrittenFile::text(START, "0644", include_str!("start-k3s.sh").into()),
    ];
    // Later servers fetch them from the cluster.
    if node.role == Role::FirstServer {
        for (name, authority) in AUTHORITIES.into_iter().zip([server_ca, client_ca]) {
            let path = format!("{data_dir}/server/tls/{name}");
            files.push(WrittenFile::secret(
                &format!("{path}.crt"),
                &authority.certificate,
            ));
            files.push(WrittenFile::secret(&format!("{path}.key"), &authority.key));
        }
    }
    // A server that restarts after its removal from etcd would join again, just before its machine
    // goes. The first one would start a second cluster.
    if node.role != Role::Agent && node.spec.datastore() == Datastore::Etcd {
        let unit = format!(
            "[Service]\nExecStartPre=/usr/bin/env test ! -e {data_dir}/server/db/etcd/tombstone\n"
        );
        files.push(WrittenFile::text(STAY_REMOVED, "0644", unit));
    }
    files.extend(theirs);

    let command = if node.role == Role::Agent {
        "agent"
    } else {
        "server"
    };
    let mut commands = node.spec.pre_k3s_commands.clone();
    commands.push(format!("sh {START} {command} {release} || exit"));
    commands.extend(node.spec.post_k3s_commands.iter().cloned());
    Ok(HEADER.to_owned()
        + &yaml(&CloudConfig {
            write_files: files,
            runcmd: commands,
        })?)
}

/// Lines are never folded, since that could cut a template's expression in two.
fn yaml(value: &impl Serialize) -> Result<String, Why> {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, options).map_err(|error| {
        Why::new(
            "InvalidConfig",
            format!("it cannot be written as YAML: {error}"),
        )
    })
}
