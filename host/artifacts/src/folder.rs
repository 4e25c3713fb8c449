//! Writes a folder that serves as a mirror: each file at its mirror path, with its checksum file.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use keyway_model::Artifact;
use url::Url;

use crate::checksum::{self, Expected, Published};
use crate::oci::Registries;
use crate::oci::layout::{self, Layout};
use crate::sources::given;
use crate::staging::{self, Staged};
use crate::{Error, Sources, Store};

/// Holds each file until it is whole.
const STAGING: &str = ".partial";

/// A folder that no other process writes while this lives.
pub struct Folder {
    store: Store,
    /// The cluster's sources, once this folder is their mirror.
    as_mirror: Sources,
    disk: Arc<Disk>,
}

/// A sound file in a [`Folder`].
#[derive(Debug)]
pub struct Kept {
    /// Within the folder.
    pub path: PathBuf,
    pub size: u64,
    /// Whether it was there already.
    pub unchanged: bool,
}

impl Folder {
    /// Opens the folder for a cluster with these `sources`, making it if need be.
    pub fn open(path: &Path, store: &Store, sources: &Sources) -> Result<Self, Error> {
        let disk = Disk::open(path).map_err(|cause| unwritable(path, cause))?;
        let url = Url::from_file_path(&disk.root);
        let url = url.map_err(|()| unwritable(path, "its path makes no URL"))?;
        Ok(Self {
            store: store.clone(),
            as_mirror: sources.on_mirror(url.as_str()),
            disk: Arc::new(disk),
        })
    }

    /// Whether `sources` have this very folder as their mirror.
    pub fn is_mirror_of(&self, sources: &Sources) -> bool {
        let url = given(&sources.host).and_then(|host| Url::parse(host).ok());
        let path = url
            .filter(|url| url.scheme() == "file")
            .and_then(|url| url.to_file_path().ok());
        path.is_some_and(|path| path.canonicalize().is_ok_and(|path| path == self.disk.root))
    }

    /// Where an artifact belongs.
    pub fn path_of(&self, artifact: &Artifact, arch: &str) -> Result<PathBuf, Error> {
        let path = self.disk.path(&self.as_mirror.locate(artifact, arch)?);
        path.ok_or_else(|| {
            unwritable(
                &self.disk.root,
                format!("{} has no path in it", artifact.id),
            )
        })
    }

    /// Puts an artifact in, as it was published. It is fetched only if the folder lacks a sound copy.
    pub async fn add(
        &self,
        artifact: &Artifact,
        arch: &str,
        from: &Sources,
    ) -> Result<Kept, Error> {
        let place = self.place(artifact, arch)?;
        let mut order = self.store.order(artifact, arch, from).await?;
        let checksum = self.store.checksum(&order).await?;
        let (held, sha256) = (place.clone(), checksum.sha256.clone());
        if let Some(kept) = self.on_disk(move |disk| disk.keep(&held, &sha256)).await? {
            return Ok(kept);
        }
        (order.expected, order.archive) = (Expected::Stated(checksum), None);
        let blob = self.store.sound_file(order).await?;
        self.on_disk(move |disk| {
            disk.put(&place, |out| staging::copy(File::open(&blob.path)?, out))
        })
        .await
    }

    /// Makes `archive` hold these images and no others, as their registries have them now.
    pub async fn add_images(
        &self,
        archive: &Artifact,
        arch: &str,
        images: &BTreeSet<String>,
        from: &Registries,
    ) -> Result<Kept, Error> {
        let place = self.place(archive, arch)?;
        let layout = Layout::of(&self.store, from, images, arch).await?;
        let (held, index) = (place.clone(), layout.index());
        let current = move |disk: &Disk| match held.listed_hash() {
            Some(sha256) if layout::has_index(&held.file, &index).unwrap_or(false) => {
                disk.keep(&held, &sha256)
            }
            _ => Ok(None),
        };
        if let Some(kept) = self.on_disk(current).await? {
            return Ok(kept);
        }
        let contents = layout.fetch().await?;
        self.on_disk(move |disk| disk.put(&place, |out| contents.write(out)))
            .await
    }

    fn place(&self, artifact: &Artifact, arch: &str) -> Result<Place, Error> {
        let checksums = match self.as_mirror.expected(artifact, arch)? {
            Expected::Published(Published { files, .. }) => {
                files.first().and_then(|url| self.disk.path(url))
            }
            Expected::Stated(_) => None,
        };
        Ok(Place {
            file: self.path_of(artifact, arch)?,
            checksums,
        })
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Disk) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let disk = self.disk.clone();
        let done = staging::blocking(move || work(&disk)).await;
        done.map_err(|cause| unwritable(&self.disk.root, cause))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // What cannot be removed now goes at the next opening.
        drop(fs::remove_dir_all(self.disk.root.join(STAGING)));
    }
}

#[derive(Clone)]
struct Place {
    file: PathBuf,
    /// The checksum file that a later run asks for, which may list other files too.
    checksums: Option<PathBuf>,
}

impl Place {
    fn name(&self) -> String {
        self.file
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string()
    }

    fn listed(&self) -> String {
        let text = self.checksums.as_ref().map(fs::read_to_string);
        text.and_then(Result::ok).unwrap_or_default()
    }

    fn listed_hash(&self) -> Option<String> {
        checksum::find(&self.listed(), &[self.name()])
    }
}

/// Every method blocks.
struct Disk {
    root: PathBuf,
    /// The folder's lock. Its mutex is held while a checksum file is rewritten.
    lock: Mutex<File>,
}

impl Disk {
    fn open(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        let (root, lock) = (path.canonicalize()?, File::open(path)?);
        // Some network file systems have no locks on folders.
        if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            return Err(io::Error::other("another Keyway is writing it"));
        }
        let staging = root.join(STAGING);
        if staging.exists() {
            fs::remove_dir_all(&staging)?;
        }
        fs::create_dir(staging)?;
        Ok(Self {
            root,
            lock: Mutex::new(lock),
        })
    }

    /// The file that an address means, if it is in this folder.
    fn path(&self, url: &Url) -> Option<PathBuf> {
        let path = url.to_file_path().ok();
        path.filter(|path| url.scheme() == "file" && path.starts_with(&self.root))
    }

    /// Keeps the file that is there, if it has this hash.
    fn keep(&self, place: &Place, sha256: &str) -> io::Result<Option<Kept>> {
        let found = File::open(&place.file).and_then(staging::hash);
        if !found.is_ok_and(|found| found == sha256) {
            return Ok(None);
        }
        self.list(place, sha256, true).map(Some)
    }

    fn put(
        &self,
        place: &Place,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Kept> {
        let sha256 = self.replace(&place.file, fill)?;
        self.list(place, &sha256, false)
    }

    /// Makes the checksum file give this hash for the file, and what it gave before for others.
    fn list(&self, place: &Place, sha256: &str, unchanged: bool) -> io::Result<Kept> {
        let _turn = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(path) = &place.checksums
            && place.listed_hash().as_deref() != Some(sha256)
        {
            let (listed, name) = (place.listed(), place.name());
            let others = listed.lines().filter_map(checksum::entry);
            let mut entries: Vec<_> = others.filter(|(_, other)| *other != name).collect();
            entries.push((sha256, &name));
            entries.sort_by_key(|(_, name)| *name);
            let line = |(hash, name)| format!("{hash}  {name}\n");
            let text: String = entries.into_iter().map(line).collect();
            self.replace(path, |out| out.write_all(text.as_bytes()))?;
        }
        Ok(Kept {
            path: place
                .file
                .strip_prefix(&self.root)
                .unwrap_or(&place.file)
                .into(),
            size: fs::metadata(&place.file)?.len(),
            unchanged,
        })
    }

    /// Replaces a file in one step, and gives its hash.
    fn replace(
        &self,
        path: &Path,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<String> {
        let Staged { file, sha256, .. } = staging::stage(&self.root.join(STAGING), fill)?;
        // A web server must be able to read it. Some removable disks have no modes.
        drop(
            file.as_file()
                .set_permissions(Permissions::from_mode(0o644)),
        );
        file.as_file().sync_all()?;
        fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
        file.persist(path)?;
        Ok(sha256)
    }
}

fn unwritable(folder: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Folder {
        folder: folder.to_owned(),
        cause: cause.to_string(),
    }
}
