//! A real S3 server: SeaweedFS.

use std::fs;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use serde_json::json;

use crate::cache::tail;
use crate::namespace::Network;
use crate::parts;
use crate::process::Process;
use crate::run::Run;
use crate::site::{GATEWAY, Site};

const PORT: u16 = 8333;
const SIGNATURE_LIFE: Duration = Duration::from_secs(600);
/// It calls itself through sockets of fixed names in `/tmp`, where it would meet another lab's.
const WITH_OWN_TMP: &str =
    r#"case $(pwd -P) in /tmp/*) ;; *) mount -t tmpfs tmpfs /tmp ;; esac; exec "$0" "$@""#;

/// A running S3 server with one bucket. It refuses requests that are not signed with its keys.
#[derive(Debug)]
pub struct S3 {
    address: SocketAddr,
    network: Network,
    bucket: Bucket,
    process: Process,
}

impl S3 {
    /// The name of its bucket.
    pub const BUCKET: &str = "lab";
    /// The ID of the key that may read and write.
    pub const ACCESS_KEY: &str = "lab-access-key";
    /// The secret of that key.
    pub const SECRET_KEY: &str = "lab/secret+key-MARKER";

    pub(crate) fn start(site: &Site) -> Result<Self> {
        let dir = site.dir.join("s3");
        fs::create_dir_all(&dir)?;
        let identity = json!({
            "name": "lab",
            "credentials": [{"accessKey": Self::ACCESS_KEY, "secretKey": Self::SECRET_KEY}],
            "actions": ["Admin", "Read", "Write", "List"],
        });
        fs::write(
            dir.join("s3.json"),
            json!({"identities": [identity]}).to_string(),
        )?;
        let mut command = site.network.command("unshare");
        command
            .args(["--mount", "sh", "-ec", WITH_OWN_TMP])
            .arg(parts::seaweedfs()?);
        command.current_dir(&dir).args([
            "server",
            "-dir=.",
            &format!("-ip={GATEWAY}"),
            // The default is the mirror's port.
            "-volume.port=9340",
            "-volume.max=20",
            // The disk is the real machine's, and the default is a share of its size.
            "-volume.minFreeSpace=0",
            "-master.peers=none",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=1024",
            "-filer.localSocket=filer.sock",
            "-s3",
            "-s3.localSocket=s3.sock",
            &format!("-s3.port={PORT}"),
            "-s3.config=s3.json",
        ]);
        let mut process = Process::spawn(site, "s3", &mut command)?;

        let address = SocketAddr::from((GATEWAY, PORT));
        let endpoint = format!("http://{address}").parse()?;
        let bucket = Bucket::new(endpoint, UrlStyle::Path, Self::BUCKET, "us-east-1")?;
        let create = bucket.create_bucket(&credentials()).sign(SIGNATURE_LIFE);
        process.wait_until_ready(|| put(site.network, create.as_str(), &[]))?;
        // It makes buckets before it can store anything: the first object has to wait for volumes.
        let probe = object_url(&bucket, "ready");
        process.wait_until_ready(|| put(site.network, &probe, b"ready"))?;
        Ok(Self {
            address,
            network: site.network,
            bucket,
            process,
        })
    }

    /// Its address with `http://`, for `component.s3.endpoint`.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Stores an object, and gives its `s3://` address.
    pub fn put(&self, key: &str, content: impl AsRef<[u8]>) -> Result<String> {
        let url = object_url(&self.bucket, key);
        put(self.network, &url, content.as_ref()).with_context(|| {
            let log = tail(self.process.log_path());
            format!("the S3 server did not store {key}. Its log ends:\n{log}")
        })?;
        Ok(format!("s3://{}/{key}", Self::BUCKET))
    }
}

fn credentials() -> Credentials {
    Credentials::new(S3::ACCESS_KEY, S3::SECRET_KEY)
}

fn object_url(bucket: &Bucket, key: &str) -> String {
    let credentials = credentials();
    let action = bucket.put_object(Some(&credentials), key);
    action.sign(SIGNATURE_LIFE).into()
}

/// The server gives up on a busy disk after 20 seconds, so an error of its own is tried again.
/// A failure holds the server's answer, even one that came before the body's end.
fn put(network: Network, url: &str, body: &[u8]) -> Result<()> {
    network
        .command("curl")
        .args(["--silent", "--show-error", "--fail-with-body", "--globoff"])
        .args(["--request", "PUT", "--header", "Content-Type:"])
        .args(["--data-binary", "@-", "--retry", "3", url])
        .run_with(body)
        .map(drop)
}
