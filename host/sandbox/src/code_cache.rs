//! Compiled plugins on disk. They are native code, so nobody else may write there.

use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::Error;

const MAX_FILES: usize = 32;
const ENDING: &str = ".cwasm";

pub(crate) struct CodeCache {
    folder: PathBuf,
    engine: Engine,
    compatibility: u64,
}

impl CodeCache {
    pub fn open(folder: PathBuf, engine: &Engine) -> Result<Self, Error> {
        let folder = make_private(&folder).map_err(|cause| Error::Cache {
            folder,
            cause: cause.to_string(),
        })?;
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Ok(Self {
            folder,
            engine: engine.clone(),
            compatibility: hasher.finish(),
        })
    }

    /// None if it is absent or unusable.
    #[allow(
        unsafe_code,
        reason = "wasmtime cannot check native code, so loading it is unsafe"
    )]
    pub fn load(&self, digest: &str) -> Option<Component> {
        let path = self.path(digest);
        let file = File::open(&path).ok()?;
        if !is_ours(&file.metadata().ok()?) {
            return None;
        }
        // Marks it as used; that may fail on a read-only disk, where nothing is evicted either.
        drop(file.set_modified(SystemTime::now()));
        // SAFETY: only our user can write to the folder and the file. `save` puts wasmtime's own
        // output there, whole and synced, by a rename, and never changes a file in place.
        unsafe { Component::deserialize_file(&self.engine, &path) }.ok()
    }

    /// `code` must come from `Engine::precompile_component`.
    pub fn save(&self, digest: &str, code: impl Read) -> io::Result<()> {
        let mut file = tempfile::Builder::new()
            .suffix(ENDING)
            .tempfile_in(&self.folder)?;
        io::copy(&mut BufReader::with_capacity(64 << 10, code), &mut file)?;
        file.as_file().sync_data()?;
        file.persist(self.path(digest))?;
        self.evict()
    }

    fn path(&self, digest: &str) -> PathBuf {
        let digest = digest.replace(':', "-");
        self.folder
            .join(format!("{digest}-{:016x}{ENDING}", self.compatibility))
    }

    fn evict(&self) -> io::Result<()> {
        let mut files: Vec<_> = fs::read_dir(&self.folder)?
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().ends_with(ENDING))
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
            .collect();
        files.sort();
        files
            .iter()
            .rev()
            .skip(MAX_FILES)
            .try_for_each(|(_, path)| fs::remove_file(path))
    }
}

fn is_ours(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

fn make_private(folder: &Path) -> io::Result<PathBuf> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let folder = folder.canonicalize()?;
    let metadata = folder.metadata()?;
    if !is_ours(&metadata) {
        return Err(io::Error::other("another user can write to it"));
    }
    if metadata.mode() & 0o077 != 0 {
        fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
    }
    Ok(folder)
}
