//! Logs go to standard error, as `RUST_LOG` asks.

use std::io::{self, IsTerminal};

use tracing::{Level, Metadata};
use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::prelude::*;

/// What a line of the log looks like.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// Starts logging. `default` stands in for an unset `RUST_LOG`.
pub fn init(default: &str, format: Format) {
    let wanted = std::env::var("RUST_LOG")
        .ok()
        .filter(|wanted| !wanted.is_empty());
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        // It would report a closed standard error by panicking.
        .log_internal_errors(false);
    let lines = match format {
        Format::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
        Format::Json => lines
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed(),
    };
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
