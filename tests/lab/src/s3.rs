//! A real S3 server: SeaweedFS.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Result, ensure};
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use serde_json::json;

use crate::namespace::Network;
use crate::parts;
use crate::process::Process;
use crate::site::{GATEWAY, Site};

const PORT: u16 = 8333;
const SIGNATURE_LIFE: Duration = Duration::from_secs(600);

/// A running S3 server with one bucket. It refuses requests that are not signed with its keys.
#[derive(Debug)]
pub struct S3 {
    address: SocketAddr,
    network: Network,
    bucket: Bucket,
    _process: Process,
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
        let mut command = site.network.command(parts::seaweedfs()?);
        command.current_dir(&dir).args([
            "server",
            "-dir=.",
            &format!("-ip={GATEWAY}"),
            // The default is the mirror's port.
            "-volume.port=9340",
            "-volume.max=20",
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
        process.wait_until_ready(|| put(site.network, address, create.as_str(), &[]))?;
        Ok(Self {
            address,
            network: site.network,
            bucket,
            _process: process,
        })
    }

    /// Its address with `http://`, for `component.s3.endpoint`.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Stores an object, and gives its `s3://` address.
    pub fn put(&self, key: &str, content: impl AsRef<[u8]>) -> Result<String> {
        let url = self
            .bucket
            .put_object(Some(&credentials()), key)
            .sign(SIGNATURE_LIFE);
        put(self.network, self.address, url.as_str(), content.as_ref())?;
        Ok(format!("s3://{}/{key}", Self::BUCKET))
    }
}

fn credentials() -> Credentials {
    Credentials::new(S3::ACCESS_KEY, S3::SECRET_KEY)
}

fn put(network: Network, address: SocketAddr, url: &str, body: &[u8]) -> Result<()> {
    let mut stream = network.within(|| Ok(TcpStream::connect(address)?))?;
    let length = body.len();
    write!(
        stream,
        "PUT {url} HTTP/1.0\r\nHost: {address}\r\nContent-Length: {length}\r\n\r\n"
    )?;
    stream.write_all(body)?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    ensure!(
        answer.split(' ').nth(1) == Some("200"),
        "the S3 server answers: {answer}"
    );
    Ok(())
}
