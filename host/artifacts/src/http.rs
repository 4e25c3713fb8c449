//! One GET, with its redirects.

use std::error::Error as _;
use std::time::Duration;

use reqwest::header::{HeaderMap, LOCATION, RANGE};
use reqwest::{Certificate, Client, Identity, Response, redirect};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;
use url::Url;

use crate::Error;
use crate::address::shown;
use crate::guard::{self, Guarded, LINK_LOCAL, LinkLocal, System};

pub(crate) const USER_AGENT: &str = concat!("keyway/", env!("CARGO_PKG_VERSION"));
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// An idle connection keeps the 408 KiB that it last read into.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REDIRECTS: usize = 10;

/// Two clients, made at first use, so that plain HTTP needs no CA certificates and loads none.
#[derive(Default)]
pub(crate) struct Http {
    plain: OnceCell<Client>,
    secure: OnceCell<Client>,
    tls: Tls,
}

/// What a server needs beyond the system's authorities, in PEM form.
#[derive(Clone, Default)]
pub(crate) struct Tls {
    pub ca: Option<String>,
    /// A client certificate and its key.
    pub identity: Option<SecretString>,
    pub unverified: bool,
}

impl Http {
    pub fn with(tls: Tls) -> Self {
        Self {
            tls,
            ..Self::default()
        }
    }

    /// Asks for `url` from byte `offset` on. `headers` go to its own server only.
    pub async fn get(
        &self,
        url: &Url,
        headers: &HeaderMap,
        offset: u64,
    ) -> Result<Response, Error> {
        guard::admit(url, None)?;
        let mut hop = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.client(&hop).await?.get(hop.clone());
            if hop.origin() == url.origin() {
                request = request.headers(headers.clone());
            }
            if offset > 0 {
                request = request.header(RANGE, format!("bytes={offset}-"));
            }
            let response = request.send().await.map_err(|cause| explain(&hop, cause))?;
            if !response.status().is_redirection() {
                return Ok(response);
            }
            let location = response
                .headers()
                .get(LOCATION)
                .and_then(|value| value.to_str().ok());
            let next = location.and_then(|location| hop.join(location).ok());
            let next =
                next.ok_or_else(|| Error::failed(&hop, "it redirects to no valid address", false))?;
            guard::admit(&next, Some(&hop))?;
            hop = next;
        }
        Err(Error::failed(
            url,
            format!("it redirects more than {MAX_REDIRECTS} times"),
            false,
        ))
    }

    async fn client(&self, url: &Url) -> Result<&Client, Error> {
        let secure = url.scheme() == "https" || proxy_speaks_tls();
        let cell = if secure { &self.secure } else { &self.plain };
        cell.get_or_try_init(async || {
            let tls = secure.then(|| self.tls.clone());
            let built = tokio::task::spawn_blocking(move || build(tls)).await;
            built
                .map_err(|cause| Error::failed(url, cause, true))?
                .map_err(|cause| explain(url, cause))
        })
        .await
    }
}

/// Chooses ring for TLS, unless the program has chosen already.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is the one crypto library linked"
)]
pub(crate) fn choose_crypto() {
    drop(rustls::crypto::ring::default_provider().install_default());
}

fn build(tls: Option<Tls>) -> reqwest::Result<Client> {
    choose_crypto();
    let mut builder = Client::builder()
        .user_agent(USER_AGENT)
        .redirect(redirect::Policy::none())
        .dns_resolver(Guarded(System))
        .pool_idle_timeout(IDLE_TIMEOUT)
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT);
    let Some(tls) = tls else {
        return builder.tls_certs_only([]).build();
    };
    if let Some(pem) = tls.ca {
        builder = builder.tls_certs_merge(Certificate::from_pem_bundle(pem.as_bytes())?);
    }
    if let Some(pem) = tls.identity {
        builder = builder.identity(Identity::from_pem(pem.expose_secret().as_bytes())?);
    }
    builder
        .tls_danger_accept_invalid_certs(tls.unverified)
        .build()
}

fn proxy_speaks_tls() -> bool {
    let names = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
    names
        .iter()
        .any(|name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:")))
}

/// The root cause of a failed request, with nothing of its address.
pub(crate) fn explain(url: &Url, error: reqwest::Error) -> Error {
    let error = error.without_url();
    let root = std::iter::successors(error.source(), |cause| (*cause).source())
        .last()
        .unwrap_or(&error);
    if root.is::<LinkLocal>() {
        return Error::Forbidden {
            url: shown(url),
            cause: LINK_LOCAL,
        };
    }
    let cause = root.to_string();
    // rustls's error is wrapped beyond the reach of a downcast.
    let lasting = error.is_builder() || cause.contains("invalid peer certificate");
    Error::failed(url, cause, !lasting)
}

/// Turns any status but success into an error about `url`.
pub(crate) fn successful(url: &Url, response: Response) -> Result<Response, Error> {
    match response.status().as_u16() {
        200..=299 => Ok(response),
        404 | 410 => Err(Error::Missing { url: shown(url) }),
        status @ (401 | 403) => Err(Error::Denied {
            url: shown(url),
            status,
        }),
        status => {
            let cause = format!("the server answered {}", response.status());
            Err(Error::failed(
                url,
                cause,
                matches!(status, 408 | 429 | 500..),
            ))
        }
    }
}
