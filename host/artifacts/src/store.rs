//! Fetches each file once, however many ask for it.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, WeakShared};
use keyway_model::{Archive, Artifact};
use tokio_util::task::AbortOnDropHandle;

use crate::address::{self, ANY, shown};
use crate::cache::{Cache, Incoming, Origin};
use crate::checksum::{self, Checksum, Expected};
use crate::error::one_line;
use crate::staging::{Spool, blocking};
use crate::transfer::{self, Fetcher, Request};
use crate::{Blob, Error, LocalFiles, S3, Sources, archive};

/// Room for a package ISO.
const MAX_DOWNLOAD_BYTES: u64 = 8 << 30;
const DOWNLOAD_DEADLINE: Duration = Duration::from_secs(2 * 3600);

/// How a [`Store`] behaves.
#[derive(Clone, Debug)]
pub struct Options {
    /// Past this, the least recently used files go, but never one that a [`Blob`] holds.
    pub max_bytes: u64,
    pub local_root: LocalFiles,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_bytes: 4 << 30,
            local_root: LocalFiles::Nowhere,
        }
    }
}

/// A checked artifact.
#[derive(Clone, Debug)]
pub struct Fetched {
    /// The file itself, or an archive's wanted members.
    pub files: Vec<Blob>,
}

/// What a [`Store`] has done since it was opened, and what it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Files found in the cache. Callers that ask at once count as one.
    pub hits: u64,
    /// Files that had to be fetched.
    pub misses: u64,
    /// Bytes of the downloads that passed their check.
    pub downloaded_bytes: u64,
    /// Bytes in the cache.
    pub stored_bytes: u64,
}

/// All that decides what a download comes to.
#[derive(Clone)]
pub(crate) struct Order {
    pub request: Request,
    pub expected: Expected,
    pub archive: Option<Archive>,
    pub limit: u64,
    /// For a checksum file, which may be in a bucket when the artifact is not.
    pub s3: Option<S3>,
}

impl Order {
    /// Two orders with one key get the same files. The address, with its login, is part of it:
    /// one tenant's mirror must not answer for another's, nor a known hash open a private file.
    fn key(&self) -> String {
        let s3 = self.s3.as_ref().map(S3::identity);
        let parts =
            serde_json::json!([self.request.url, self.expected.identity(), self.archive, s3]);
        checksum::sha256(parts.to_string().as_bytes())
    }
}

type Flight = WeakShared<BoxFuture<'static, Result<Fetched, Error>>>;

/// A cache of downloads. Clones share it, and so may other processes.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    cache: Cache,
    fetcher: Fetcher,
    flights: Mutex<HashMap<String, Flight>>,
    usage: Mutex<Usage>,
}

impl Store {
    /// Opens the cache in `folder`, making it if need be.
    pub fn open(folder: &Path, options: Options) -> Result<Self, Error> {
        Ok(Self(Arc::new(Shared {
            cache: Cache::open(folder, options.max_bytes)
                .map_err(|cause| Error::cache(folder, cause))?,
            fetcher: Fetcher {
                http: Default::default(),
                local: options.local_root,
            },
            flights: Mutex::default(),
            usage: Mutex::default(),
        })))
    }

    /// An artifact, checked. Callers that ask at once share one download, which ends when the
    /// last of them gives up. A failure is not remembered.
    pub async fn get(
        &self,
        artifact: &Artifact,
        arch: &str,
        sources: &Sources,
    ) -> Result<Fetched, Error> {
        let mut order = self.order(artifact, arch, sources).await?;
        // Edits count at once in a local folder, where looking costs nothing, and in a file that
        // has no version, such as an archive of images.
        if order.request.url.scheme() == "file" || artifact.version.is_empty() {
            order.expected = Expected::Stated(self.checksum(&order).await?);
        }
        self.obtain(order).await
    }

    pub(crate) async fn order(
        &self,
        artifact: &Artifact,
        arch: &str,
        sources: &Sources,
    ) -> Result<Order, Error> {
        let request = Request::new(sources.locate(artifact, arch)?, sources.s3.as_ref());
        let expected = sources.expected(artifact, arch)?;
        // The rule on local files counts for a cached one too.
        if request.url.scheme() == "file" {
            self.fetcher().local.open(&request.url).await?;
        }
        let in_bucket =
            request.s3.is_some() || expected.identity().iter().any(|url| url.starts_with("s3:"));
        Ok(Order {
            request,
            expected,
            archive: artifact.archive.clone(),
            limit: MAX_DOWNLOAD_BYTES,
            s3: sources.s3.clone().filter(|_| in_bucket),
        })
    }

    pub(crate) async fn checksum(&self, order: &Order) -> Result<Checksum, Error> {
        match order
            .expected
            .resolve(self.fetcher(), order.s3.as_ref())
            .await
        {
            Err(unknown @ Error::NoChecksum { .. }) => {
                Err(self.missing_or(&order.request, unknown).await)
            }
            resolved => resolved,
        }
    }

    /// One file, hashed again, for uses in which no machine would notice damage in the cache.
    pub(crate) async fn sound_file(&self, order: Order) -> Result<Blob, Error> {
        let url = &order.request.url;
        for _ in 0..2 {
            for blob in self.obtain(order.clone()).await?.files {
                transfer::within(url, blob.size, order.limit)?;
                let sha256 = blob.sha256.clone();
                if self
                    .in_cache(move |cache| Ok(cache.is_sound(&sha256)))
                    .await?
                {
                    return Ok(blob);
                }
                self.forget(&blob).await;
            }
        }
        Err(Error::cache(
            &self.0.cache.folder,
            "it keeps damaging a file",
        ))
    }

    /// A file of at most `limit` bytes, neither cached nor checked. `headers` go to its own
    /// server only, not to one that it redirects to.
    pub async fn fetch_small(
        &self,
        url: &str,
        headers: &[(String, String)],
        limit: usize,
        sources: &Sources,
    ) -> Result<Vec<u8>, Error> {
        let mut request = Request::new(
            address::parse(url, ANY, "the URL of remote content")?,
            sources.s3.as_ref(),
        );
        for (name, value) in headers {
            request = request.with_header(name, value)?;
        }
        self.fetcher().small(&request, limit).await
    }

    /// Hashes a blob again and drops it if it is damaged, so that the next `get` fetches it anew.
    pub async fn forget(&self, blob: &Blob) {
        let sha256 = blob.sha256.clone();
        if let Err(cause) = self
            .in_cache(move |cache| cache.drop_if_damaged(&sha256))
            .await
        {
            tracing::warn!("{cause}");
        }
    }

    /// The counts so far. It lists the cache's folder, and so blocks.
    pub fn usage(&self) -> Usage {
        Usage {
            stored_bytes: self.0.cache.size().unwrap_or_default(),
            ..*self.counts()
        }
    }

    fn counts(&self) -> MutexGuard<'_, Usage> {
        self.0.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn fetcher(&self) -> &Fetcher {
        &self.0.fetcher
    }

    pub(crate) async fn obtain(&self, order: Order) -> Result<Fetched, Error> {
        let key = order.key();
        let flight = {
            let mut flights = self.flights();
            flights.retain(|_, flight| flight.upgrade().is_some());
            flights
                .get(&key)
                .and_then(WeakShared::upgrade)
                .unwrap_or_else(|| {
                    let flight = self.clone().fly(key.clone(), order).shared();
                    flights.extend(flight.downgrade().map(|weak| (key, weak)));
                    flight
                })
        };
        flight.await
    }

    fn flights(&self) -> MutexGuard<'_, HashMap<String, Flight>> {
        self.0
            .flights
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// A task of its own, so that it goes on while those who wait for it are busy.
    fn fly(self, key: String, order: Order) -> BoxFuture<'static, Result<Fetched, Error>> {
        let url = order.request.url.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let files = self.find_or_fetch(&key, order).await;
            self.flights().remove(&key);
            files.map(|files| Fetched { files })
        }));
        task.map(move |ended| ended.map_err(|cause| Error::failed(&url, cause, true))?)
            .boxed()
    }

    async fn find_or_fetch(&self, key: &str, order: Order) -> Result<Vec<Blob>, Error> {
        let (wanted, key) = (key.to_owned(), key.to_owned());
        if let Some(blobs) = self.in_cache(move |cache| cache.find(&wanted)).await? {
            self.counts().hits += 1;
            return Ok(blobs);
        }
        self.counts().misses += 1;
        let url = shown(&order.request.url);
        tracing::debug!("fetching {url}");
        let checksum = self.checksum(&order).await?;
        let Order {
            request,
            archive,
            limit,
            ..
        } = order;
        let mut spool = Spool::new(self.0.cache.staging());
        self.fetcher()
            .transfer(&request, &mut spool, limit, DOWNLOAD_DEADLINE)
            .await?;
        let staged = spool.finish().await?;
        checksum.verify(&request.url, &staged.sha256)?;
        self.counts().downloaded_bytes += staged.size;

        let origin = Origin {
            sha256: staged.sha256.clone(),
            size: staged.size,
        };
        let files = match archive {
            None => vec![Incoming {
                member: None,
                mode: 0o644,
                staged,
            }],
            Some(Archive { members }) => {
                let extract = move |cache: &Cache| match archive::extract(
                    &staged,
                    &members,
                    &cache.staging(),
                ) {
                    // Only our own disk fails with a system error.
                    Err(cause)
                        if cause.raw_os_error().is_some()
                            || cause.kind() == io::ErrorKind::StorageFull =>
                    {
                        Err(cause)
                    }
                    extracted => Ok(extracted),
                };
                self.in_cache(extract)
                    .await?
                    .map_err(|cause| Error::BadArchive {
                        url,
                        cause: one_line(cause),
                    })?
            }
        };
        self.in_cache(move |cache| cache.insert(&key, &origin, files))
            .await
    }

    /// A mistyped version lacks both its files, and then the artifact is the one to name.
    async fn missing_or(&self, request: &Request, otherwise: Error) -> Error {
        match self.fetcher().small(request, 0).await {
            Err(missing @ Error::Missing { .. }) => missing,
            _ => otherwise,
        }
    }

    pub(crate) async fn in_cache<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Cache) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let store = self.clone();
        let done = blocking(move || work(&store.0.cache)).await;
        done.map_err(|cause| Error::cache(&self.0.cache.folder, cause))
    }
}
