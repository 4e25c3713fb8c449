//! TLS connections for the hook server, limited in number and in time.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{DuplexStream, copy_bidirectional, duplex};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use super::authority::Identity;

const MAX_CONNECTIONS: usize = 32;
const HANDSHAKE: Duration = Duration::from_secs(5);
/// For the one request that a connection carries.
pub(super) const LIFETIME: Duration = Duration::from_secs(20);
const BUFFER_BYTES: usize = 16 << 10;

pub(super) struct Listener {
    socket: TcpListener,
    identity: watch::Receiver<Option<Arc<Identity>>>,
    places: Arc<Semaphore>,
}

impl Listener {
    pub fn new(socket: TcpListener, identity: watch::Receiver<Option<Arc<Identity>>>) -> Self {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        Self {
            socket,
            identity,
            places,
        }
    }
}

impl axum::serve::Listener for Listener {
    type Io = DuplexStream;
    type Addr = SocketAddr;

    /// The server gets one end of a pipe, so that a slow caller holds up only its own task.
    async fn accept(&mut self) -> (DuplexStream, SocketAddr) {
        let place = self.places.clone().acquire_owned().await;
        let (stream, peer) = axum::serve::Listener::accept(&mut self.socket).await;
        let (served, mut pipe) = duplex(BUFFER_BYTES);
        let identity = self.identity.borrow().clone();
        tokio::spawn(async move {
            let _place = place;
            let mut tls = timeout(HANDSHAKE, identity?.acceptor.accept(stream))
                .await
                .ok()?
                .ok()?;
            timeout(LIFETIME, copy_bidirectional(&mut tls, &mut pipe))
                .await
                .ok()
        });
        (served, peer)
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}
