use keyway_artifacts::{Blob, Error, Options, Sources, Store};
use keyway_model::Artifact;
use tempfile::TempDir;

use crate::server::Server;

pub fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(ring::digest::digest(
        &ring::digest::SHA256,
        content.as_ref(),
    ))
}

pub fn content(blob: &Blob) -> Vec<u8> {
    std::fs::read(&blob.path).unwrap()
}

pub struct Fixture {
    pub server: Server,
    pub store: Store,
    pub folder: TempDir,
}

impl Fixture {
    pub async fn new() -> Self {
        Self::with(Options::default()).await
    }

    pub async fn with(options: Options) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            server: Server::start().await,
            store: Store::open(folder.path(), options).unwrap(),
            folder,
        }
    }

    /// Serves `content`, and describes it as a plugin that knows its hash would.
    pub fn publish(&self, path: &str, content: impl AsRef<[u8]>) -> Artifact {
        self.server.put(path, content.as_ref());
        Artifact {
            id: "tool".into(),
            version: "v1".into(),
            url: self.server.url(path),
            sha256: Some(sha256(content)),
            ..Artifact::default()
        }
    }

    pub async fn get(&self, artifact: &Artifact) -> Result<Blob, Error> {
        self.get_from(artifact, &Sources::default()).await
    }

    pub async fn get_from(&self, artifact: &Artifact, sources: &Sources) -> Result<Blob, Error> {
        Ok(self
            .store
            .get(artifact, "amd64", sources)
            .await?
            .files
            .remove(0))
    }

    pub fn count(&self, folder: &str) -> usize {
        self.folder.path().join(folder).read_dir().unwrap().count()
    }
}
