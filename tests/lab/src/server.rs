//! A TCP server with a thread for each connection, under the mirror, the proxy and the relays.

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::Result;

use crate::namespace::Network;

const LONGEST_HEAD: u64 = 64 * 1024;

/// Locks a mutex whose value stays sound even if a holder has panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The lines of an HTTP request up to the empty one.
pub(crate) fn read_head(reader: impl BufRead) -> Vec<String> {
    let lines = reader.take(LONGEST_HEAD).lines().map_while(io::Result::ok);
    lines.take_while(|line| !line.is_empty()).collect()
}

/// Serves until it is dropped.
#[derive(Debug)]
pub(crate) struct Server {
    address: SocketAddr,
    /// The listening socket, as the one type of std that can shut it down and so end `accept`.
    listener: TcpStream,
    connections: Arc<Mutex<HashMap<usize, TcpStream>>>,
}

impl Server {
    /// Listens in `network`, where `serve` runs as well.
    pub(crate) fn start(
        network: Network,
        address: SocketAddr,
        serve: impl Fn(&TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        network.within(|| {
            let listener = TcpListener::bind(address)?;
            let server = Self {
                address: listener.local_addr()?,
                listener: OwnedFd::from(listener.try_clone()?).into(),
                connections: Arc::default(),
            };
            let connections = server.connections.clone();
            thread::spawn(move || {
                thread::scope(|scope| {
                    for (number, stream) in
                        listener.incoming().map_while(io::Result::ok).enumerate()
                    {
                        let Ok(handle) = stream.try_clone() else {
                            continue;
                        };
                        lock(&connections).insert(number, handle);
                        let (serve, connections) = (&serve, &connections);
                        scope.spawn(move || {
                            // An error here is a client that went away.
                            stream.set_nodelay(true).and_then(|()| serve(&stream)).ok();
                            lock(connections).remove(&number);
                        });
                    }
                });
            });
            Ok(server)
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes all open connections.
    pub(crate) fn cut(&self) {
        for stream in lock(&self.connections).values() {
            stream.shutdown(Shutdown::Both).ok();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.listener.shutdown(Shutdown::Both).ok();
        self.cut();
    }
}
