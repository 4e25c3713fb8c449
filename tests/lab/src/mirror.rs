//! An HTTP server that stands in for the release sites and for Debian's archive.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Cursor, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};

use crate::parts::{self, SUITE};
use crate::server::{Server, lock, read_head};
use crate::site::{GATEWAY, Site};

const PORT: u16 = 8080;

/// The line in every host's `sources.list`.
pub(crate) fn apt_source() -> String {
    format!(
        "deb [signed-by=/usr/share/keyrings/lab.gpg] http://{GATEWAY}:{PORT}/debian {SUITE} main"
    )
}

/// A request that the mirror has answered, or is answering.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// The path, as it was sent, without a query.
    pub path: String,
    /// 200, or 404.
    pub status: u16,
    /// The length of the answer's body.
    pub bytes: u64,
}

#[derive(Clone, Debug)]
enum Body {
    File(PathBuf),
    Bytes(Arc<[u8]>),
}

impl Body {
    fn open(self) -> io::Result<(u64, Box<dyn Read>)> {
        Ok(match self {
            Self::File(path) => (fs::metadata(&path)?.len(), Box::new(File::open(path)?)),
            Self::Bytes(bytes) => (bytes.len() as u64, Box::new(Cursor::new(bytes))),
        })
    }
}

#[derive(Debug, Default)]
struct State {
    files: BTreeMap<String, Body>,
    requests: Vec<Request>,
}

/// A lab's download mirror. Paths start with `/`. Changes are this lab's alone.
#[derive(Debug)]
pub struct Mirror {
    server: Server,
    state: Arc<Mutex<State>>,
}

impl Mirror {
    pub(crate) fn start(site: &Site) -> Result<Self> {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = Server::start(site.network, (GATEWAY, PORT).into(), move |stream| {
            serve(&shared, stream)
        })?;
        let mirror = Self { server, state };
        for tree in parts::default_releases()? {
            mirror.add_tree("", &tree)?;
        }
        Ok(mirror)
    }

    /// Its address, for `component.host`: `http://10.77.0.1:8080`.
    pub fn url(&self) -> String {
        format!("http://{}", self.server.address())
    }

    /// Also serves this Kubernetes version, such as [`parts::KUBERNETES_PREVIOUS`].
    pub fn add_kubernetes(&self, version: &str) -> Result<()> {
        self.add_tree("", &parts::kubernetes_release(version)?)
    }

    /// Also serves this containerd version, such as [`parts::CONTAINERD_1_7`].
    pub fn add_containerd(&self, version: &str) -> Result<()> {
        self.add_tree("", &parts::containerd_release(version)?)
    }

    /// Also serves all files under `dir`, at their paths after `prefix`.
    pub fn add_tree(&self, prefix: &str, dir: &Path) -> Result<()> {
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let path = format!("{prefix}/{}", entry.file_name().display());
            if entry.file_type()?.is_dir() {
                self.add_tree(&path, &entry.path())?;
            } else {
                lock(&self.state)
                    .files
                    .insert(path, Body::File(entry.path()));
            }
        }
        Ok(())
    }

    /// Adds or replaces a file. Its checksum file stays as it is.
    pub fn put(&self, path: &str, contents: impl AsRef<[u8]>) {
        lock(&self.state)
            .files
            .insert(path.to_owned(), Body::Bytes(contents.as_ref().into()));
    }

    /// Answers 404 for this path from now on.
    pub fn remove(&self, path: &str) -> Result<()> {
        lock(&self.state)
            .files
            .remove(path)
            .map(drop)
            .with_context(|| format!("the mirror has no {path}"))
    }

    /// The contents of a file. This counts as no request.
    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        let body = lock(&self.state).files.get(path).cloned();
        let mut contents = Vec::new();
        body.with_context(|| format!("the mirror has no {path}"))?
            .open()?
            .1
            .read_to_end(&mut contents)?;
        Ok(contents)
    }

    /// The paths of all files.
    pub fn paths(&self) -> Vec<String> {
        lock(&self.state).files.keys().cloned().collect()
    }

    /// The path of the first file with this name, such as `kubeadm` or `runc.amd64`.
    pub fn path_of(&self, name: &str) -> Result<String> {
        let found = self
            .paths()
            .into_iter()
            .find(|path| path.rsplit('/').next() == Some(name));
        found.with_context(|| format!("the mirror has no file named {name}"))
    }

    /// All requests so far, in order.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.state).requests.clone()
    }

    /// The length of all bodies so far.
    pub fn bytes_sent(&self) -> u64 {
        lock(&self.state)
            .requests
            .iter()
            .map(|request| request.bytes)
            .sum()
    }
}

/// Answers GET and HEAD on one connection, for as long as the client keeps it.
fn serve(state: &Mutex<State>, mut stream: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let head = read_head(&mut reader);
        let words: Vec<_> = head
            .first()
            .map_or(Vec::new(), |line| line.split(' ').collect());
        let [method @ ("GET" | "HEAD"), target, version] = words[..] else {
            return Ok(());
        };
        let path = target
            .split_once('?')
            .map_or(target, |(path, _)| path)
            .to_owned();
        // apt asks for the files of a flat repository below `/./`.
        let found = lock(state).files.get(&path.replace("/./", "/")).cloned();
        let (status, reason) = if found.is_some() {
            (200, "OK")
        } else {
            (404, "Not Found")
        };
        let (length, body) = found.unwrap_or(Body::Bytes(Arc::default())).open()?;
        let bytes = if method == "GET" { length } else { 0 };
        lock(state).requests.push(Request {
            path,
            status,
            bytes,
        });

        stream.write_all(
            format!("HTTP/1.1 {status} {reason}\r\nContent-Length: {length}\r\n\r\n").as_bytes(),
        )?;
        io::copy(
            &mut BufReader::with_capacity(1 << 18, body.take(bytes)),
            &mut stream,
        )?;
        if version == "HTTP/1.0"
            || head
                .iter()
                .any(|line| line.eq_ignore_ascii_case("connection: close"))
        {
            return Ok(());
        }
    }
}
