//! Brings a file's bytes from any source, through cuts and passing failures.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use reqwest::StatusCode;
use reqwest::header::{CONTENT_RANGE, HeaderMap, HeaderName, HeaderValue};
use tokio::io::AsyncReadExt;
use url::Url;

use crate::address::shown;
use crate::http::{self, Http};
use crate::{Error, LocalFiles, S3};

/// The waits between tries that bring nothing new.
const BACK_OFF: [Duration; 3] = [
    Duration::from_millis(200),
    Duration::from_millis(600),
    Duration::from_millis(1800),
];
const SMALL_DEADLINE: Duration = Duration::from_secs(120);
const LOCAL_CHUNK_BYTES: usize = 256 << 10;

/// It has no `Debug`, as each field may hold a secret.
#[derive(Clone)]
pub(crate) struct Request {
    pub url: Url,
    pub headers: HeaderMap,
    /// Set for an `s3://` address, and for no other.
    pub s3: Option<S3>,
    /// For a server that needs TLS settings of its own.
    pub http: Option<Arc<Http>>,
}

impl Request {
    pub fn new(url: Url, s3: Option<&S3>) -> Self {
        let s3 = (url.scheme() == "s3").then(|| s3.cloned().unwrap_or_default());
        Self {
            url,
            headers: HeaderMap::new(),
            s3,
            http: None,
        }
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Result<Self, Error> {
        let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
        else {
            return Err(Error::BadAddress {
                what: shown(&self.url),
                cause: "a header for it is not valid HTTP".into(),
            });
        };
        value.set_sensitive(true);
        self.headers.append(name, value);
        Ok(self)
    }
}

/// Where a transfer's bytes go.
pub(crate) trait Sink: Send {
    /// Starts a try, and says how many bytes it keeps from earlier ones.
    fn restart(&mut self) -> u64;
    fn write(&mut self, chunk: Bytes) -> impl Future<Output = Result<(), Error>> + Send;
}

/// No hash would notice two versions of a small file spliced together, so it starts afresh.
impl Sink for Vec<u8> {
    fn restart(&mut self) -> u64 {
        self.clear();
        0
    }

    async fn write(&mut self, chunk: Bytes) -> Result<(), Error> {
        self.extend_from_slice(&chunk);
        Ok(())
    }
}

pub(crate) struct Fetcher {
    pub http: Http,
    pub local: LocalFiles,
}

impl Fetcher {
    pub async fn small(&self, request: &Request, limit: usize) -> Result<Vec<u8>, Error> {
        let mut content = Vec::new();
        self.transfer(request, &mut content, limit as u64, SMALL_DEADLINE)
            .await?;
        Ok(content)
    }

    pub async fn transfer(
        &self,
        request: &Request,
        sink: &mut impl Sink,
        limit: u64,
        deadline: Duration,
    ) -> Result<(), Error> {
        let late = |_| {
            Error::failed(
                &request.url,
                format!("it took longer than {deadline:?}"),
                true,
            )
        };
        tokio::time::timeout(deadline, self.persist(request, sink, limit))
            .await
            .map_err(late)?
    }

    async fn persist(
        &self,
        request: &Request,
        sink: &mut impl Sink,
        limit: u64,
    ) -> Result<(), Error> {
        let mut waits = BACK_OFF.iter();
        let mut offset = 0;
        loop {
            let tried = match request.url.scheme() {
                "file" => self.copy(&request.url, sink, limit).await,
                _ => self.download(request, sink, offset, limit).await,
            };
            let failure = match tried {
                Err(failure) if failure.is_transient() => failure,
                ended => return ended,
            };
            let kept = sink.restart();
            if kept > offset {
                (offset, waits) = (kept, BACK_OFF.iter());
            }
            let Some(wait) = waits.next() else {
                return Err(failure);
            };
            tracing::debug!("{failure}; trying again from byte {offset}");
            tokio::time::sleep(*wait).await;
        }
    }

    async fn download(
        &self,
        request: &Request,
        sink: &mut impl Sink,
        offset: u64,
        limit: u64,
    ) -> Result<(), Error> {
        let url = &request.url;
        let signed = request.s3.as_ref().map(|s3| s3.sign(url)).transpose()?;
        let response = (request.http.as_deref().unwrap_or(&self.http))
            .get(signed.as_ref().unwrap_or(url), &request.headers, offset)
            .await?;
        // The cut came after the last byte. The checksum will tell if not.
        if offset > 0 && response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
            return Ok(());
        }
        let mut response = http::successful(url, response)?;
        let mut position = first_byte(&response)
            .filter(|first| *first <= offset)
            .ok_or_else(|| Error::failed(url, "the server sent the wrong part of it", false))?;
        within(
            url,
            position.saturating_add(response.content_length().unwrap_or(0)),
            limit,
        )?;
        while let Some(mut chunk) = response
            .chunk()
            .await
            .map_err(|cause| http::explain(url, cause))?
        {
            // A server that knows no ranges sends again what we have.
            let repeated = offset.saturating_sub(position).min(chunk.len() as u64);
            position += chunk.len() as u64;
            within(url, position, limit)?;
            sink.write(chunk.split_off(repeated as usize)).await?;
        }
        Ok(())
    }

    async fn copy(&self, url: &Url, sink: &mut impl Sink, limit: u64) -> Result<(), Error> {
        let mut file = self.local.open(url).await?;
        let mut position = 0;
        loop {
            let mut chunk = BytesMut::with_capacity(LOCAL_CHUNK_BYTES);
            if file
                .read_buf(&mut chunk)
                .await
                .map_err(|cause| Error::failed(url, cause, false))?
                == 0
            {
                return Ok(());
            }
            position += chunk.len() as u64;
            within(url, position, limit)?;
            sink.write(chunk.freeze()).await?;
        }
    }
}

pub(crate) fn within(url: &Url, size: u64, limit: u64) -> Result<(), Error> {
    if size > limit {
        return Err(Error::TooLarge {
            url: shown(url),
            limit,
        });
    }
    Ok(())
}

/// Where in the file a response's body starts.
fn first_byte(response: &reqwest::Response) -> Option<u64> {
    if response.status() != StatusCode::PARTIAL_CONTENT {
        return Some(0);
    }
    let range = response.headers().get(CONTENT_RANGE)?.to_str().ok()?;
    range
        .strip_prefix("bytes ")?
        .split_once('-')?
        .0
        .parse()
        .ok()
}
