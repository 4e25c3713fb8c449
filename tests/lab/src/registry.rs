//! An image registry that holds what kubeadm pulls.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::digest::sha256;
use crate::parts::{self, KUBERNETES};
use crate::pki::{Authority, Identity};
use crate::process::Process;
use crate::run::Run;
use crate::site::{GATEWAY, Site};

/// The port of a lab's plain registry. Those with TLS take the next ones.
pub(crate) const PORT: u16 = 5000;
const OCI: &str = "application/vnd.oci.image";

/// Whom a registry with TLS lets in.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    /// Everybody.
    Open,
    /// Those with this login.
    Login {
        /// The user's name.
        user: &'a str,
        /// The user's password.
        password: &'a str,
    },
    /// Those with [`Registry::client_identity`].
    ClientCertificate,
}

/// A running registry. What tests push to it is this lab's alone.
#[derive(Debug)]
pub struct Registry {
    address: SocketAddr,
    storage: PathBuf,
    ca_certificate: Option<PathBuf>,
    client_identity: Option<Identity>,
    process: Process,
}

impl Registry {
    /// Starts one with TLS if `access` is given, and with plain HTTP otherwise.
    pub(crate) fn start(site: &Site, port: u16, access: Option<Access<'_>>) -> Result<Self> {
        let name = format!("registry-{port}");
        let dir = site.dir.join(&name);
        let storage = dir.join("docker/registry/v2");
        fs::create_dir_all(&storage)?;
        add_images(&storage, KUBERNETES)?;

        let address = SocketAddr::from((GATEWAY, port));
        let mut config = json!({
            "version": "0.1",
            "log": {"level": "warn"},
            "storage": {"filesystem": {"rootdirectory": dir}},
            "http": {"addr": address.to_string()},
        });
        let (mut ca_certificate, mut client_identity) = (None, None);
        if let Some(access) = access {
            let authority = Authority::new(&dir)?;
            let server = authority.server()?;
            config["http"]["tls"] = json!({"certificate": server.certificate, "key": server.key});
            ca_certificate = Some(authority.certificate());
            match access {
                Access::Open => {}
                Access::Login { user, password } => {
                    let path = dir.join("htpasswd");
                    fs::write(&path, format!("{user}:{}\n", bcrypt(password)?))?;
                    config["auth"] = json!({"htpasswd": {"realm": "lab", "path": path}});
                }
                Access::ClientCertificate => {
                    config["http"]["tls"]["clientcas"] = json!([authority.certificate()]);
                    client_identity = Some(authority.client("client", "lab")?);
                }
            }
        }
        fs::write(dir.join("config.json"), config.to_string())?;

        let mut command = site
            .network
            .command(parts::debian_tools()?.join("usr/bin/docker-registry"));
        let mut process = Process::spawn(
            site,
            &name,
            command.arg("serve").arg(dir.join("config.json")),
        )?;
        site.network
            .within(|| process.wait_until_ready(|| Ok(TcpStream::connect(address).map(drop)?)))?;
        Ok(Self {
            address,
            storage,
            ca_certificate,
            client_identity,
            process,
        })
    }

    /// Its `host:port`, which is also kubeadm's `imageRepository`.
    pub fn address(&self) -> String {
        self.address.to_string()
    }

    /// Its address with `http://` or `https://`.
    pub fn url(&self) -> String {
        let scheme = if self.ca_certificate.is_some() {
            "https"
        } else {
            "http"
        };
        format!("{scheme}://{}", self.address)
    }

    /// The PEM file of the authority to trust, if it has TLS.
    pub fn ca_certificate(&self) -> Option<&Path> {
        self.ca_certificate.as_deref()
    }

    /// The certificate that it lets in, with [`Access::ClientCertificate`].
    pub fn client_identity(&self) -> Option<&Identity> {
        self.client_identity.as_ref()
    }

    /// Its log, with a line for each request.
    pub fn log(&self) -> Result<String> {
        self.process.log()
    }

    /// Also serves the images of this Kubernetes version.
    pub fn add_kubernetes(&self, version: &str) -> Result<()> {
        add_images(&self.storage, version)
    }

    /// Adds an image that holds just this static program, and gives the image's full name.
    pub fn add_program(&self, repository: &str, program: &Path) -> Result<String> {
        let (folder, name) = program
            .parent()
            .zip(program.file_name())
            .with_context(|| format!("{} is no file", program.display()))?;
        let layer = Command::new("tar")
            .args(["--create", "--dereference", "--owner=0", "--group=0", "-C"])
            .args([Path::new(".").join(folder).as_os_str(), name])
            .run_with(&[])?;
        let describe = |kind: &str, content: &[u8]| -> Result<Value> {
            let digest = self.add_blob(repository, content)?;
            Ok(
                json!({"mediaType": format!("{OCI}.{kind}"), "digest": digest, "size": content.len()}),
            )
        };
        let layer = describe("layer.v1.tar", &layer)?;
        let config = json!({
            "architecture": "amd64",
            "os": "linux",
            "config": {"Entrypoint": [Path::new("/").join(name)]},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        });
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": format!("{OCI}.manifest.v1+json"),
            "config": describe("config.v1+json", config.to_string().as_bytes())?,
            "layers": [layer],
        });
        self.add_manifest(repository, "lab", manifest.to_string().as_bytes())?;
        Ok(format!("{}/{repository}:lab", self.address))
    }

    /// Adds a blob to a repository, and gives its digest.
    pub fn add_blob(&self, repository: &str, content: &[u8]) -> Result<String> {
        let hash = sha256(content)?;
        let blob = self.blob_path(&hash);
        // One that exists may be a link into the cache.
        if !blob.exists() {
            write(&blob, content)?;
        }
        self.point(repository, &format!("_layers/sha256/{hash}"), &hash)
    }

    /// Adds a manifest or an index under a tag, and gives its digest.
    pub fn add_manifest(&self, repository: &str, tag: &str, content: &[u8]) -> Result<String> {
        let hash = self.add_blob(repository, content)?.replace("sha256:", "");
        self.point(
            repository,
            &format!("_manifests/revisions/sha256/{hash}"),
            &hash,
        )?;
        self.point(repository, &format!("_manifests/tags/{tag}/current"), &hash)
    }

    /// The manifest under a tag. This counts as no request.
    pub fn manifest(&self, repository: &str, tag: &str) -> Result<Vec<u8>> {
        let link = format!("repositories/{repository}/_manifests/tags/{tag}/current/link");
        let hash = fs::read_to_string(self.storage.join(link))?.replace("sha256:", "");
        Ok(fs::read(self.blob_path(&hash))?)
    }

    fn blob_path(&self, hash: &str) -> PathBuf {
        self.storage
            .join(format!("blobs/sha256/{hash:.2}/{hash}/data"))
    }

    fn point(&self, repository: &str, from: &str, hash: &str) -> Result<String> {
        let digest = format!("sha256:{hash}");
        let link = self
            .storage
            .join(format!("repositories/{repository}/{from}/link"));
        write(&link, digest.as_bytes())?;
        Ok(digest)
    }
}

fn write(path: &Path, content: &[u8]) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    Ok(fs::write(path, content)?)
}

fn add_images(storage: &Path, version: &str) -> Result<()> {
    let images = parts::images(version)?;
    // The registry never writes to a blob that exists, so blobs can be links into the cache.
    Command::new("cp")
        .arg("-Rlf")
        .args([&images.join("blobs"), storage])
        .run()?;
    Command::new("cp")
        .arg("-R")
        .args([&images.join("repositories"), storage])
        .run()?;
    Ok(())
}

/// The only kind of hash that the registry takes. Every Debian has perl, whose `crypt` knows it.
fn bcrypt(password: &str) -> Result<String> {
    let program = r"local $/; print crypt(<STDIN>, '$2b$04$' . '.' x 22)";
    Ok(String::from_utf8(
        Command::new("perl")
            .args(["-e", program])
            .run_with(password.as_bytes())?,
    )?)
}
