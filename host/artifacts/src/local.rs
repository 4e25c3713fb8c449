//! `file://` addresses.

use std::io;
use std::path::{Component, Path, PathBuf};

use tokio::fs::{self, File};
use url::Url;

use crate::Error;
use crate::address::shown;

/// What `file://` may reach, judged after symbolic links.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum LocalFiles {
    /// For the command line, whose user owns the files anyway.
    Anywhere,
    Below(PathBuf),
    #[default]
    Nowhere,
}

impl LocalFiles {
    /// Where `path` leads once its links are followed, or `None` if that is not allowed.
    pub async fn resolve(&self, path: &Path) -> Option<io::Result<PathBuf>> {
        let real = fs::canonicalize(path).await;
        let inside = match self {
            Self::Anywhere => true,
            Self::Nowhere => false,
            Self::Below(root) => {
                let real_root = fs::canonicalize(root).await.ok()?;
                // Whether a file outside exists is not told either.
                match &real {
                    Ok(real) => real.starts_with(&real_root),
                    Err(_) => {
                        (path.starts_with(root) || path.starts_with(&real_root))
                            && !path.components().any(|part| part == Component::ParentDir)
                    }
                }
            }
        };
        inside.then_some(real)
    }

    pub(crate) async fn open(&self, url: &Url) -> Result<File, Error> {
        let path = url.to_file_path().map_err(|()| Error::BadAddress {
            what: shown(url),
            cause: "a local file's address starts with file:///".into(),
        })?;
        let real = self.resolve(&path).await;
        let real = real.ok_or_else(|| Error::LocalFileForbidden { url: shown(url) })?;
        let unreadable = |cause: io::Error| match cause.kind() {
            io::ErrorKind::NotFound => Error::Missing { url: shown(url) },
            _ => Error::failed(url, cause, false),
        };
        let real = real.map_err(unreadable)?;
        // Opening a pipe would wait for ever.
        if !fs::metadata(&real).await.map_err(unreadable)?.is_file() {
            return Err(Error::failed(url, "it is not a regular file", false));
        }
        File::open(real).await.map_err(unreadable)
    }
}
