//! Downloads, checked and cached by content.
//!
//! [`Sources`] says where an artifact is and what vouches for it. A [`Store`] fetches it once,
//! checks it, and lends it out as [`Blob`]s.

mod address;
mod archive;
mod cache;
mod checksum;
mod error;
mod folder;
mod guard;
mod http;
mod local;
pub mod oci;
mod s3;
mod sources;
mod staging;
mod store;
mod transfer;

pub use cache::{Blob, Origin};
pub use error::Error;
pub use folder::{Folder, Kept};
pub use local::LocalFiles;
pub use s3::S3;
pub use sources::{Override, Sources};
pub use store::{Fetched, Options, Store, Usage};
