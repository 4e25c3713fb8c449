//! What both test programs share.

use std::collections::HashMap;
use std::io::Write;

use base64::Engine;
use keyway_userdata::{Error, Fetch, Machine, Program};

/// Stands in for the controller's downloads.
#[derive(Default)]
pub struct Site(pub HashMap<&'static str, Vec<u8>>);

#[async_trait::async_trait]
impl Fetch for Site {
    async fn fetch(
        &self,
        url: &str,
        headers: &[(String, String)],
        _limit: usize,
    ) -> Result<Vec<u8>, String> {
        self.0
            .get(url)
            .cloned()
            .ok_or_else(|| format!("404 for {url} with {headers:?}"))
    }
}

pub fn machine() -> Machine {
    Machine {
        hostname: "node-one".into(),
        instance_id: "machine-7".into(),
        provider_id: "kk:///demo/node-one".into(),
        address: "10.0.0.7".into(),
        failure_domain: Some("rack-2".into()),
        os_release: [("ID".into(), "debian".into())].into(),
        kernel: "6.1.0".into(),
        machine: "x86_64".into(),
        login_user: "keyway".into(),
        environment: [("GREETING".into(), "it's \"$here\" \\n".into())].into(),
        defaults: Vec::new(),
    }
}

pub fn compile_with(data: impl AsRef<[u8]>, site: &Site) -> Result<Program, Error> {
    futures::executor::block_on(keyway_userdata::compile(data.as_ref(), &machine(), site))
}

pub fn compile(data: impl AsRef<[u8]>) -> Result<Program, Error> {
    compile_with(data, &Site::default())
}

pub fn gzip(data: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder
        .write_all(data.as_ref())
        .expect("memory takes any write");
    encoder.finish().expect("memory takes any write")
}

pub fn base64(data: impl AsRef<[u8]>) -> String {
    base64::engine::general_purpose::STANDARD.encode(data)
}

pub fn data_url(data: impl AsRef<[u8]>) -> String {
    format!("data:;base64,{}", base64(data))
}
