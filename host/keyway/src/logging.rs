//! Logs go to standard error, as `RUST_LOG` asks.

use std::io::{self, IsTerminal};

use tracing::{Level, Metadata};
use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::prelude::*;

/// Starts logging. `default` stands in for an unset `RUST_LOG`.
pub fn init(default: &str) {
    let wanted = std::env::var("RUST_LOG")
        .ok()
        .filter(|wanted| !wanted.is_empty());
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        // It would report a closed standard error by panicking.
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(EnvFilter::new(wanted.as_deref().unwrap_or(default)))
        .with(filter_fn(is_safe))
        .with(lines)
        .init();
}

/// Below `info`, libraries print packets and bodies, which hold secrets.
fn is_safe(metadata: &Metadata<'_>) -> bool {
    *metadata.level() <= Level::INFO || metadata.target().starts_with("keyway")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keyways_own_targets_log_below_info() {
        let everything = tracing_subscriber::registry().with(filter_fn(is_safe));
        tracing::subscriber::with_default(everything, || {
            assert!(tracing::enabled!(target: "keyway_ssh::login", Level::TRACE));
            assert!(tracing::enabled!(target: "russh::client", Level::INFO));
            assert!(!tracing::enabled!(target: "russh::client", Level::DEBUG));
        });
    }
}
