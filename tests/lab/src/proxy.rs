//! An HTTP proxy that records what it is asked for.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::Result;

use crate::server::{Server, lock, read_head};
use crate::site::{GATEWAY, Site};

/// A running proxy. It knows no names: a target is an IP address in the lab, with a port.
#[derive(Debug)]
pub struct Proxy {
    server: Server,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub(crate) fn start(site: &Site) -> Result<Self> {
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = requests.clone();
        let server = Server::start(site.network, (GATEWAY, 0).into(), move |client| {
            serve(&log, client)
        })?;
        Ok(Self { server, requests })
    }

    /// Its address, with `http://`.
    pub fn url(&self) -> String {
        format!("http://{}", self.server.address())
    }

    /// The method and target of each request so far, such as `CONNECT 10.77.0.1:5001`.
    pub fn requests(&self) -> Vec<String> {
        lock(&self.requests).clone()
    }
}

/// Passes on one tunnel, or one request.
fn serve(log: &Mutex<Vec<String>>, mut client: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(client);
    let mut lines = read_head(&mut reader).into_iter();
    let first = lines.next().unwrap_or_default();
    let is_for_us = |line: &str| {
        ["connection:", "proxy-"]
            .iter()
            .any(|name| line.to_lowercase().starts_with(name))
    };
    let headers: String = lines
        .filter(|line| !is_for_us(line))
        .map(|line| line + "\r\n")
        .collect();
    let [method, target, version] = first.split(' ').collect::<Vec<_>>()[..] else {
        return Ok(());
    };
    lock(log).push(format!("{method} {target}"));

    let target = target.trim_start_matches("http://");
    let (authority, path) = target.split_once('/').unwrap_or((target, ""));
    let server = authority
        .parse::<SocketAddr>()
        .map_err(io::Error::other)
        .and_then(TcpStream::connect);
    let Ok(server) = server else {
        return client.write_all(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n");
    };
    if method == "CONNECT" {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    } else {
        (&server).write_all(
            format!("{method} /{path} {version}\r\n{headers}Connection: close\r\n\r\n").as_bytes(),
        )?;
    }
    thread::scope(|scope| {
        scope.spawn(|| {
            io::copy(&mut reader, &mut &server).ok();
            server.shutdown(Shutdown::Write)
        });
        io::copy(&mut &server, &mut client).ok();
        client.shutdown(Shutdown::Both)
    })
}
