//! Brings artifacts to the machine's cache while the steps before them run.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use keyway_artifacts::{Blob, Sources, Store};
use keyway_model::Artifact;
use keyway_ssh::{Part, Shell};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use crate::machine::Machine;
use crate::resolve::Work;
use crate::run::Run;
use crate::script::{self, CACHE};
use crate::site_mirror::Parcel;
use crate::{Event, Fault, lock};

/// Enough that a long link stays busy with small files while the machine hashes large ones.
const UPLOADS_AT_ONCE: usize = 8;

/// Work that runs by itself, that many can await, and that ends when the last of them lets go.
type Task<T> = Shared<BoxFuture<'static, Result<T, Fault>>>;

fn task<T: Clone + Send + 'static>(
    work: impl Future<Output = Result<T, Fault>> + Send + 'static,
) -> Task<T> {
    let handle = AbortOnDropHandle::new(tokio::spawn(work));
    async { handle.await.unwrap_or_else(|_| Err(Fault::cancelled())) }
        .boxed()
        .shared()
}

pub struct Delivery {
    /// By the plugin's label and the artifact's id, in the order of the steps.
    downloads: Vec<(String, String, Task<Vec<Blob>>)>,
    link: Arc<Link>,
    /// By hash.
    uploads: Mutex<HashMap<String, Task<()>>>,
}

struct Link {
    run: Arc<Run>,
    shell: Shell,
    store: Store,
    cached: HashSet<String>,
    turns: Semaphore,
    /// Bytes that have arrived, and bytes in all.
    progress: Mutex<(u64, u64)>,
    /// What the machine fetches by itself, by the hash of each file in it.
    parcels: Mutex<HashMap<String, Arc<Parcel>>>,
}

impl Delivery {
    /// Starts the downloads. Nothing goes to the machine yet.
    pub fn start(
        run: &Arc<Run>,
        store: &Store,
        sources: &Sources,
        machine: &Machine,
        work: &Work,
    ) -> Self {
        let link = Arc::new(Link {
            run: run.clone(),
            shell: machine.shell.clone(),
            store: store.clone(),
            cached: machine.cached.clone(),
            turns: Semaphore::new(UPLOADS_AT_ONCE),
            progress: Mutex::default(),
            parcels: Mutex::default(),
        });
        let download = |(label, artifact): (&str, &Artifact)| {
            let arch = machine.facts.arch.clone();
            let files = link
                .clone()
                .download(artifact.clone(), arch, sources.clone());
            (label.to_owned(), artifact.id.clone(), task(files))
        };
        Self {
            downloads: work.artifacts().map(download).collect(),
            link,
            uploads: Mutex::default(),
        }
    }

    /// The files of an artifact, or `None` if the plugin resolved none with this id.
    pub async fn files(&self, label: &str, id: &str) -> Option<Result<Vec<Blob>, Fault>> {
        let (.., download) = self
            .downloads
            .iter()
            .find(|(owner, name, _)| owner == label && name == id)?;
        Some(download.clone().await)
    }

    /// Starts to send every file but those whose hashes are `installed`, each as soon as it is
    /// here. A failure is left for the step that needs the file.
    pub async fn send_ahead(&self, installed: HashSet<String>) {
        let sends = self.downloads.iter().map(|(.., download)| async {
            for blob in download.clone().await.unwrap_or_default() {
                if !installed.contains(&blob.sha256) {
                    drop(self.deliver(&blob));
                }
            }
        });
        join_all(sends.collect::<Vec<_>>()).await;
    }

    /// Resolves once the file is at [`cached_path`].
    pub fn deliver(&self, blob: &Blob) -> Task<()> {
        let mut uploads = lock(&self.uploads);
        let start = || task(self.link.clone().send(blob.clone()));
        uploads
            .entry(blob.sha256.clone())
            .or_insert_with(start)
            .clone()
    }
}

pub fn cached_path(blob: &Blob) -> String {
    format!("{CACHE}/{}", blob.sha256)
}

impl Link {
    async fn download(
        self: Arc<Self>,
        artifact: Artifact,
        arch: String,
        sources: Sources,
    ) -> Result<Vec<Blob>, Fault> {
        let files = self.store.get(&artifact, &arch, &sources).await?.files;
        if let Some(url) = sources.at_site(&artifact, &arch)? {
            let parcel = Arc::new(Parcel::new(url.into(), files.clone()));
            let entry = |blob: &Blob| (blob.sha256.clone(), parcel.clone());
            lock(&self.parcels).extend(files.iter().map(entry));
        }
        Ok(files)
    }

    async fn send(self: Arc<Self>, blob: Blob) -> Result<(), Fault> {
        self.report(0, blob.size);
        let _turn = self.turns.acquire().await;
        let path = cached_path(&blob);
        if !self.is_cached(&blob, &path).await? {
            let parcel = lock(&self.parcels).get(&blob.sha256).cloned();
            match parcel {
                Some(parcel) => parcel.fetch(&self.shell).await?,
                None => self.upload(&blob, &path).await?,
            }
        }
        self.report(blob.size, 0);
        Ok(())
    }

    async fn upload(&self, blob: &Blob, path: &str) -> Result<(), Fault> {
        let part = match self.cached.contains(&format!("{}.part", blob.sha256)) {
            true => Part::Resume,
            false => Part::Replace,
        };
        let sent = self
            .shell
            .upload(&blob.path, path, &blob.sha256, part)
            .await;
        if sent
            .as_ref()
            .is_err_and(|error| !error.is_connection_lost())
        {
            self.store.forget(blob).await;
        }
        sent.map(drop).map_err(Fault::from)
    }

    async fn is_cached(&self, blob: &Blob, path: &str) -> Result<bool, Fault> {
        if !self.cached.contains(&blob.sha256) {
            return Ok(false);
        }
        // Touching it tells the cache's pruning that it is in use.
        let hashed = self
            .shell
            .run(script::sh(
                r#"touch -c "$1" && sha256 "$1" "$2""#,
                [path, &blob.size.to_string()],
            ))
            .await?;
        Ok(hashed.stdout.starts_with(blob.sha256.as_bytes()))
    }

    fn report(&self, arrived: u64, announced: u64) {
        let mut progress = lock(&self.progress);
        *progress = (progress.0 + arrived, progress.1 + announced);
        self.run.front.event(Event::Uploaded {
            done: progress.0,
            total: progress.1,
        });
    }
}
