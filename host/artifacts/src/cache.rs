//! The cache folder. Every function here blocks.
//!
//! `blobs/<sha256>` holds content, and `index/<key>` the blobs that one request came to.
//! Processes take turns by a lock on `lock`, and a blob in use has a shared lock of its own.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::checksum::is_sha256;
use crate::staging::{self, Staged};

const FORMAT: &str = "1";
/// A staged file untouched for this long was left by a crash.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// A checked file in the cache, which stays there while any clone of this lives.
#[derive(Clone, Debug)]
pub struct Blob {
    /// Its name in the archive that it came from.
    pub member: Option<String>,
    pub mode: u32,
    /// In lower-case hex.
    pub sha256: String,
    pub size: u64,
    pub path: PathBuf,
    /// The download that it is, or is a member of.
    pub origin: Origin,
    _in_use: Arc<File>,
}

/// A file as it was downloaded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub sha256: String,
    pub size: u64,
}

impl Blob {
    pub(crate) async fn read(&self) -> Result<Vec<u8>, crate::Error> {
        let content = tokio::fs::read(&self.path).await;
        content.map_err(|cause| crate::Error::cache(&self.path, cause))
    }
}

pub(crate) struct Incoming {
    pub member: Option<String>,
    pub mode: u32,
    pub staged: Staged,
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    member: Option<String>,
    mode: u32,
    sha256: String,
    size: u64,
    origin: Origin,
}

pub(crate) struct Cache {
    pub folder: PathBuf,
    max_bytes: u64,
    /// By inode, so that a hundred machines share one descriptor for each file.
    in_use: Mutex<HashMap<u64, Weak<File>>>,
}

impl Cache {
    pub fn open(folder: &Path, max_bytes: u64) -> io::Result<Self> {
        let cache = Self {
            folder: std::path::absolute(folder)?,
            max_bytes,
            in_use: Mutex::default(),
        };
        // A download from a private mirror is nobody else's to read.
        let create = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        create(folder)?;
        let _turn = cache.take_turn()?;
        let marker = folder.join("format");
        match fs::read_to_string(&marker).unwrap_or_default().trim() {
            "" => fs::write(marker, format!("{FORMAT}\n"))?,
            FORMAT => {}
            other => {
                return Err(io::Error::other(format!(
                    "it has format {other}, and this Keyway has {FORMAT}"
                )));
            }
        }
        ["blobs", "index", "staging"]
            .iter()
            .try_for_each(|name| create(&folder.join(name)))?;
        Ok(cache)
    }

    pub fn staging(&self) -> PathBuf {
        self.folder.join("staging")
    }

    /// The blobs for a key, unless one is gone or has the wrong size.
    pub fn find(&self, key: &str) -> io::Result<Option<Vec<Blob>>> {
        let _turn = self.take_turn()?;
        let records = read_index(&self.folder.join("index").join(key));
        Ok(records.and_then(|records| {
            records
                .into_iter()
                .map(|record| self.hold(record).ok())
                .collect()
        }))
    }

    pub fn insert(
        &self,
        key: &str,
        origin: &Origin,
        files: Vec<Incoming>,
    ) -> io::Result<Vec<Blob>> {
        let _turn = self.take_turn()?;
        let mut records = Vec::new();
        for Incoming {
            member,
            mode,
            staged: Staged { file, sha256, size },
        } in files
        {
            // Replacing a sound blob would take it from under the lock of those who use it.
            if !self.is_sound(&sha256) {
                file.persist(self.blob_path(&sha256))?;
            }
            records.push(Record {
                member,
                mode,
                sha256,
                size,
                origin: origin.clone(),
            });
        }
        let index = NamedTempFile::new_in(self.staging())?;
        fs::write(&index, serde_json::to_vec(&records)?)?;
        index.persist(self.folder.join("index").join(key))?;
        let blobs = records
            .into_iter()
            .map(|record| self.hold(record))
            .collect();
        if let Err(cause) = self.tidy() {
            tracing::warn!(
                "cannot tidy the download cache in {}: {cause}",
                self.folder.display()
            );
        }
        blobs
    }

    pub fn drop_if_damaged(&self, sha256: &str) -> io::Result<()> {
        let _turn = self.take_turn()?;
        let path = self.blob_path(sha256);
        if is_sha256(sha256) && path.exists() && !self.is_sound(sha256) {
            fs::remove_file(path)?;
        }
        Ok(())
    }

    /// The size of all blobs.
    pub fn size(&self) -> io::Result<u64> {
        let blobs = self.oldest_first("blobs")?;
        Ok(blobs.iter().map(|(_, size, _)| size).sum())
    }

    fn take_turn(&self) -> io::Result<File> {
        let lock = File::create(self.folder.join("lock"))?;
        lock.lock()?;
        Ok(lock)
    }

    fn blob_path(&self, sha256: &str) -> PathBuf {
        self.folder.join("blobs").join(sha256)
    }

    pub fn is_sound(&self, sha256: &str) -> bool {
        File::open(self.blob_path(sha256))
            .and_then(staging::hash)
            .is_ok_and(|actual| actual == sha256)
    }

    fn hold(
        &self,
        Record {
            member,
            mode,
            sha256,
            size,
            origin,
        }: Record,
    ) -> io::Result<Blob> {
        let path = self.blob_path(&sha256);
        let file = File::open(&path)?;
        let metadata = file.metadata()?;
        if metadata.len() != size {
            return Err(io::Error::other(format!(
                "{} has the wrong size",
                path.display()
            )));
        }
        file.set_modified(SystemTime::now())?;
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|_, file| file.strong_count() > 0);
        let shared = in_use
            .get(&metadata.ino())
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| Arc::new(file));
        shared.lock_shared()?;
        in_use.insert(metadata.ino(), Arc::downgrade(&shared));
        Ok(Blob {
            member,
            mode,
            sha256,
            size,
            path,
            origin,
            _in_use: shared,
        })
    }

    /// Evicts the least recently used blobs, and clears away what then leads nowhere.
    fn tidy(&self) -> io::Result<()> {
        let blobs = self.oldest_first("blobs")?;
        let mut total: u64 = blobs.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in blobs {
            if total > self.max_bytes && File::open(&path)?.try_lock().is_ok() {
                fs::remove_file(path)?;
                total -= size;
            }
        }
        for (_, _, path) in self.oldest_first("index")? {
            let whole = |records: Vec<Record>| {
                records
                    .iter()
                    .all(|record| self.blob_path(&record.sha256).exists())
            };
            if !read_index(&path).is_some_and(whole) {
                fs::remove_file(path)?;
            }
        }
        for (touched, _, path) in self.oldest_first("staging")? {
            if touched.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    fn oldest_first(&self, folder: &str) -> io::Result<Vec<(SystemTime, u64, PathBuf)>> {
        let facts = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut files: Vec<_> = fs::read_dir(self.folder.join(folder))?
            .flatten()
            .filter_map(facts)
            .collect();
        files.sort();
        Ok(files)
    }
}

fn read_index(path: &Path) -> Option<Vec<Record>> {
    let records: Vec<Record> = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    records
        .iter()
        .all(|record| is_sha256(&record.sha256))
        .then_some(records)
}
