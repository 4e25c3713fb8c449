//! Why a file could not be had, and what to do about it.

use std::path::{Path, PathBuf};

/// Why a file could not be had. An `url` here has neither its login nor its query.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{what} is not a usable address: {cause}")]
    BadAddress { what: String, cause: String },
    #[error("{url} may not be fetched: {cause}")]
    Forbidden { url: String, cause: &'static str },
    #[error("{url} is outside the local files that Keyway may read")]
    LocalFileForbidden { url: String },
    #[error("{url} does not exist")]
    Missing { url: String },
    #[error("access to {url} was denied (HTTP {status})")]
    Denied { url: String, status: u16 },
    #[error("cannot fetch {url}: {cause}")]
    Failed {
        url: String,
        cause: String,
        transient: bool,
    },
    #[error("{url} is larger than the limit of {limit} bytes")]
    TooLarge { url: String, limit: u64 },
    #[error("no checksum is known for {id}: {cause}")]
    NoChecksum { id: String, cause: String },
    #[error("the checksum given for {id} is not a SHA-256 of 64 hexadecimal digits")]
    BadChecksum { id: String },
    #[error("{url} has the checksum {actual}, but {witness} says {expected}")]
    ChecksumMismatch {
        url: String,
        expected: String,
        actual: String,
        witness: String,
    },
    #[error("cannot unpack {url}: {cause}")]
    BadArchive { url: String, cause: String },
    #[error("{reference} is not a Wasm plugin: {cause}")]
    NotAPlugin { reference: String, cause: String },
    #[error("the image {reference} cannot be used: {cause}")]
    BadImage { reference: String, cause: String },
    #[error("cannot write the folder {}: {cause}", .folder.display())]
    Folder { folder: PathBuf, cause: String },
    #[error("the registry login is not a Docker configuration: {0}")]
    BadLogin(String),
    #[error("cannot use the download cache in {}: {cause}", .folder.display())]
    Cache { folder: PathBuf, cause: String },
}

impl Error {
    /// What to do about it.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::BadAddress { .. } => {
                "give a full address, such as https://mirror.example.com/path"
            }
            Self::Forbidden { .. } => "serve the file from an ordinary address, and name that one",
            Self::LocalFileForbidden { .. } => {
                "put the file below the folder that the operator has set aside, or serve it over HTTP"
            }
            Self::Missing { .. } => {
                "check the version and the address, or put the file on the mirror"
            }
            Self::Denied { .. } => "check the login, and that the file exists",
            Self::Failed { .. } => {
                "check that Keyway can reach the server, and its HTTPS_PROXY and SSL_CERT_FILE"
            }
            Self::TooLarge { .. } => "check that the address names the right file",
            Self::NoChecksum { .. } => {
                "put the publisher's checksum file beside it, or set checksum.value in component.overrides"
            }
            Self::BadChecksum { .. } => "use the value that sha256sum prints",
            Self::ChecksumMismatch { .. } => {
                "replace the file on the server, or correct the checksum"
            }
            Self::BadArchive { .. } => {
                "use the publisher's tar archive, in a version that the plugin supports"
            }
            Self::NotAPlugin { .. } => "publish the plugin with `keyway plugin push`",
            Self::BadImage { .. } => "name a container image that is built for each architecture",
            Self::Folder { .. } => "check the folder's free space and owner, then run this again",
            Self::BadLogin(_) => "make the Secret with `kubectl create secret docker-registry`",
            Self::Cache { .. } => "check the folder's free space and owner; it is safe to delete",
        }
    }

    /// A word for a Kubernetes condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::BadAddress { .. } => "DownloadAddressInvalid",
            Self::Forbidden { .. } | Self::LocalFileForbidden { .. } => "DownloadForbidden",
            Self::Missing { .. } => "DownloadMissing",
            Self::Denied { .. } | Self::BadLogin(_) => "DownloadDenied",
            Self::Failed { .. } => "DownloadFailed",
            Self::TooLarge { .. } => "DownloadTooLarge",
            Self::NoChecksum { .. } => "ChecksumMissing",
            Self::BadChecksum { .. } => "ChecksumInvalid",
            Self::ChecksumMismatch { .. } => "ChecksumMismatch",
            Self::BadArchive { .. } | Self::BadImage { .. } => "ArchiveInvalid",
            Self::NotAPlugin { .. } => "PluginInvalid",
            Self::Cache { .. } | Self::Folder { .. } => "CacheFailed",
        }
    }

    /// Whether it may pass with nobody's help.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Failed {
                transient: true,
                ..
            }
        )
    }

    pub(crate) fn cache(folder: &Path, cause: impl std::fmt::Display) -> Self {
        Self::Cache {
            folder: folder.to_owned(),
            cause: cause.to_string(),
        }
    }

    pub(crate) fn failed(url: &url::Url, cause: impl std::fmt::Display, transient: bool) -> Self {
        Self::Failed {
            url: crate::address::shown(url),
            cause: one_line(cause),
            transient,
        }
    }
}

/// Makes text that a server may have chosen fit for a message.
pub(crate) fn one_line(text: impl std::fmt::Display) -> String {
    let text = text.to_string();
    text.chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .take(1000)
        .collect()
}
