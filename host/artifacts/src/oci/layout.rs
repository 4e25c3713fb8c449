//! Images as one tar archive in the OCI layout. The same images always give the same bytes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::Registries;
use super::image::{Descriptor, Image};
use crate::checksum::sha256;
use crate::{Blob, Error, Store};

const INDEX: &str = "index.json";
const PULLS_AT_ONCE: usize = 4;

/// What an archive is to hold.
pub(crate) struct Layout(Vec<Image>);

/// A [`Layout`] with all its parts at hand.
pub(crate) struct Contents {
    documents: Vec<(String, Vec<u8>)>,
    blobs: Vec<Blob>,
}

impl Layout {
    /// Reads the manifests of the images, and no layer yet.
    pub async fn of(
        store: &Store,
        registries: &Registries,
        names: impl IntoIterator<Item = &String>,
        arch: &str,
    ) -> Result<Self, Error> {
        let images = stream::iter(names).map(|name| Image::find(store, registries, name, arch));
        images.buffered(PULLS_AT_ONCE).try_collect().await.map(Self)
    }

    /// It comes first in the archive, and its digests decide all the rest.
    pub fn index(&self) -> Vec<u8> {
        let entries: Vec<_> = self.0.iter().flat_map(|image| &image.entries).collect();
        json!({"schemaVersion": 2, "manifests": entries})
            .to_string()
            .into()
    }

    /// Fetches each layer once, however many images have it.
    pub async fn fetch(&self) -> Result<Contents, Error> {
        let (mut parts, mut manifests) = (BTreeMap::new(), BTreeMap::new());
        for image in &self.0 {
            for part in image.layers.iter().chain([&image.config]) {
                parts.insert(&part.digest, (&image.repository, part.size));
            }
            for manifest in &image.manifests {
                manifests.insert(blob_name(&sha256(manifest)), manifest.clone());
            }
        }
        let blobs = stream::iter(parts).map(|(digest, (place, size))| place.blob(digest, size));
        let mut documents = vec![
            (INDEX.to_owned(), self.index()),
            (
                "oci-layout".into(),
                br#"{"imageLayoutVersion":"1.0.0"}"#.into(),
            ),
            ("manifest.json".into(), self.older_index()),
        ];
        documents.extend(manifests);
        Ok(Contents {
            documents,
            blobs: blobs.buffered(PULLS_AT_ONCE).try_collect().await?,
        })
    }

    /// For runtimes that read only the format from before the OCI layout.
    fn older_index(&self) -> Vec<u8> {
        let name = |part: &Descriptor| blob_name(&part.digest);
        let entry = |image: &Image| {
            let layers: Vec<_> = image.layers.iter().map(name).collect();
            json!({"Config": name(&image.config), "RepoTags": image.tagged.as_slice(), "Layers": layers})
        };
        json!(self.0.iter().map(entry).collect::<Vec<_>>())
            .to_string()
            .into()
    }
}

impl Contents {
    /// It blocks.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut tar = tar::Builder::new(io::BufWriter::with_capacity(256 << 10, out));
        let mut append = |name: &str, size: u64, content: &mut dyn Read| {
            let mut header = tar::Header::new_gnu();
            header.set_size(size);
            header.set_mode(0o644);
            header.set_uid(0);
            header.set_gid(0);
            tar.append_data(&mut header, name, content)
        };
        for (name, content) in &self.documents {
            append(name, content.len() as u64, &mut content.as_slice())?;
        }
        for blob in &self.blobs {
            append(
                &blob_name(&blob.sha256),
                blob.size,
                &mut File::open(&blob.path)?,
            )?;
        }
        tar.into_inner()?.flush()
    }
}

/// Whether the archive at `path` starts with this index. It blocks.
pub(crate) fn has_index(path: &Path, index: &[u8]) -> io::Result<bool> {
    let mut found = Vec::new();
    if let Some(first) = tar::Archive::new(File::open(path)?).entries()?.next() {
        first?
            .take(index.len() as u64 + 1)
            .read_to_end(&mut found)?;
    }
    Ok(found == index)
}

fn blob_name(digest: &str) -> String {
    format!("blobs/sha256/{}", digest.trim_start_matches("sha256:"))
}
