//! The ports on which a provider says how it is doing.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::runtime::lock;
use crate::{Error, Options};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Where to listen: `ADDRESS:PORT`, or `:PORT` for all addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListenAddress(Vec<SocketAddr>);

impl FromStr for ListenAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.strip_prefix(':') {
            Some(port) => port.parse().ok().map(Self::all),
            None => text.parse().ok().map(|address| Self(vec![address])),
        };
        parsed.ok_or("give an IP address and a port, such as 127.0.0.1:8080, or :8080 for all")
    }
}

impl ListenAddress {
    pub(crate) fn all(port: u16) -> Self {
        // The first takes IPv4 too. The second is for a kernel with no IPv6.
        Self(vec![
            (Ipv6Addr::UNSPECIFIED, port).into(),
            (Ipv4Addr::UNSPECIFIED, port).into(),
        ])
    }

    pub(crate) async fn bind(&self) -> std::io::Result<TcpListener> {
        TcpListener::bind(self.0.as_slice()).await
    }
}

/// How far the process has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Connecting,
    WaitingForLease,
    FillingCaches,
    Working,
    Stopping,
}

/// What the probes and the metrics tell.
pub(crate) struct Monitor {
    phase: Mutex<Phase>,
    leader: Gauge,
    pub registry: Mutex<Registry>,
}

impl Monitor {
    /// Opens the ports that the options ask for, and answers on them until the process ends.
    pub async fn start(options: &Options) -> Result<Arc<Self>, Error> {
        let (mut registry, leader) = (Registry::with_prefix("keyway"), Gauge::default());
        let build = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The version that runs", build);
        let help = "Whether this replica does the work";
        registry.register("leader", help, leader.clone());
        let monitor = Arc::new(Self {
            phase: Mutex::new(Phase::Connecting),
            leader,
            registry: Mutex::new(registry),
        });

        let probes = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness));
        let metrics = Router::new().route("/metrics", get(scrape));
        for (flag, address, routes) in [
            ("--health-addr", &options.health_addr, probes),
            ("--metrics-addr", &options.metrics_addr, metrics),
        ] {
            let Some(address) = address else { continue };
            let listener = address.bind().await;
            let listener = listener.map_err(|cause| Error::Listen { flag, cause })?;
            tokio::spawn(axum::serve(listener, routes.with_state(monitor.clone())).into_future());
        }
        Ok(monitor)
    }

    pub fn enter(&self, phase: Phase) {
        *lock(&self.phase) = phase;
        let leads = matches!(phase, Phase::FillingCaches | Phase::Working);
        self.leader.set(leads.into());
    }
}

/// A replica that waits for the lease is ready, or a rolling update would never replace the leader.
async fn readiness(State(monitor): State<Arc<Monitor>>) -> (StatusCode, &'static str) {
    let not_ready = StatusCode::SERVICE_UNAVAILABLE;
    match *lock(&monitor.phase) {
        Phase::Connecting => (not_ready, "connecting to the API server\n"),
        Phase::WaitingForLease => (StatusCode::OK, "waiting for the lease\n"),
        Phase::FillingCaches => (not_ready, "listing objects\n"),
        Phase::Working => (StatusCode::OK, "working\n"),
        Phase::Stopping => (not_ready, "stopping\n"),
    }
}

async fn scrape(State(monitor): State<Arc<Monitor>>) -> Result<impl IntoResponse, StatusCode> {
    // The size of the download cache is read from the disk.
    let encoded = tokio::task::spawn_blocking(move || {
        let mut text = String::new();
        encode(&mut text, &lock(&monitor.registry)).map(|()| text)
    });
    match encoded.await {
        Ok(Ok(text)) => Ok(([(CONTENT_TYPE, OPEN_METRICS)], text)),
        _ => Err(StatusCode::INTERNAL_SERVER_ERROR),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_needs_a_port_and_a_bare_port_means_all_addresses() {
        let parsed = |text: &str| text.parse().map(|ListenAddress(all)| format!("{all:?}"));
        assert_eq!(parsed(":80").unwrap(), "[[::]:80, 0.0.0.0:80]");
        assert_eq!(parsed("[::1]:80").unwrap(), "[[::1]:80]");
        for text in ["", ":", "80", ":65536", "::1", "127.0.0.1", "localhost:80"] {
            assert!(parsed(text).is_err(), "{text}");
        }
    }
}
