//! The server for Cluster API's in-place update hooks. Every replica runs it, leader or not.

mod answer;
mod authority;
mod cover;
mod listener;
mod register;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Uri;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use tokio::sync::watch;

use crate::probes::ListenAddress;
use crate::runtime::{back_off, is_race};
use authority::{Authority, Identity};

/// How often the server's certificate is renewed, and the ExtensionConfig checked.
const UPKEEP: Duration = Duration::from_secs(600);
const FIRST_RETRY: Duration = Duration::from_secs(1);

/// The flags of the hook server.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Serve Cluster API's in-place update hooks, and register them with it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = false, default_missing_value = "true", action = clap::ArgAction::Set)]
    pub in_place_hooks: bool,
    /// The port that the hooks are served on
    #[arg(long, value_name = "PORT", default_value_t = 9443)]
    pub hook_port: u16,
    /// The Service in the controller's namespace whose port 443 leads there
    #[arg(long, value_name = "NAME", default_value = "keyway-hooks")]
    pub hook_service: String,
    /// Where Cluster API reaches the hooks, if not through a Service
    #[arg(long, value_name = "URL", value_parser = url)]
    pub hook_url: Option<Uri>,
}

fn url(text: &str) -> Result<Uri, &'static str> {
    let is_bare =
        |url: &Uri| url.scheme_str() == Some("https") && url.path() == "/" && url.query().is_none();
    let url = text.parse().ok().filter(is_bare);
    url.ok_or("give one with no path, such as https://192.0.2.1:9443")
}

/// Serves the hooks if they are turned on. It returns only if the port cannot be opened.
pub(crate) async fn serve(client: &Client, options: &crate::Options) -> std::io::Error {
    let port = options.updates.hook_port;
    if options.updates.in_place_hooks {
        let socket = ListenAddress::all(port).bind().await;
        let (renewed, identity) = watch::channel(None);
        let server = async {
            let listener = listener::Listener::new(socket?, identity.clone());
            axum::serve(listener, answer::router(client.clone(), identity)).await
        };
        tokio::select! {
            biased;
            Err(error) = server => return error,
            () = keep_up(client, options, renewed) => {}
        }
    }
    std::future::pending().await
}

/// Keeps the certificates and the ExtensionConfig current, for ever.
async fn keep_up(
    client: &Client,
    options: &crate::Options,
    renewed: watch::Sender<Option<Arc<Identity>>>,
) {
    let namespace = &options.controller_namespace;
    let host = match options.updates.hook_url.as_ref().and_then(Uri::host) {
        Some(host) => host.trim_matches(['[', ']']).to_owned(),
        None => format!("{}.{namespace}.svc", options.updates.hook_service),
    };
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let name = format!("{}-hooks", register::name(options));
    let mut changes = pin!(watcher::watch_object(secrets.clone(), &name).default_backoff());
    let upkeep = async || {
        let authority = Authority::load(&secrets, &name).await?;
        renewed.send_replace(Some(Arc::new(authority.identity(&host)?)));
        Ok::<_, authority::Error>(register::register(client, options, &authority).await)
    };
    let mut failures = 0u32;
    loop {
        failures = failures.saturating_add(1);
        match upkeep().await {
            Ok(Ok(())) => failures = 0,
            // Another replica was first, and the watch tells of its authority.
            Err(authority::Error::Api(error)) if is_race(&error) => {}
            Ok(Err(error)) => tracing::warn!(
                "cannot register the in-place update hooks, so upgrades replace Machines: {error}"
            ),
            Err(error) => tracing::warn!(
                secret = name,
                "cannot renew the hook server's certificate: {error}"
            ),
        }
        let wait = if failures == 0 {
            UPKEEP
        } else {
            back_off(FIRST_RETRY, failures)
        };
        let _ = tokio::time::timeout(wait, changes.next()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_url_has_tls_and_no_path() {
        assert!(url("https://192.0.2.1:9443").is_ok() && url("https://[fd00::1]/").is_ok());
        for text in ["http://a", "a:9443", "https://a/hooks", "https://a/?b", ""] {
            assert!(url(text).is_err(), "{text}");
        }
    }
}
