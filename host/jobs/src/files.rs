//! Files that a manifest names.

use std::io;
use std::path::{Path, PathBuf};

use keyway_artifacts::LocalFiles;
use keyway_engine::Fault;
use tokio::fs;

use crate::without_byte_order_mark;

/// They hold keys and certificates.
const MAX_BYTES: u64 = 1 << 20;

/// The text of the file at `path`, which the manifest's `field` names.
pub(crate) async fn read_text(
    files: &LocalFiles,
    path: impl AsRef<Path>,
    field: &str,
) -> Result<String, Fault> {
    let path = path.as_ref();
    let real = allowed(files, path, field).await?;
    let read = async {
        let metadata = fs::metadata(&real).await?;
        if !metadata.is_file() || metadata.len() > MAX_BYTES {
            return Err(io::Error::other(
                "it is not a regular file of at most 1 MiB",
            ));
        }
        Ok(without_byte_order_mark(&fs::read_to_string(&real).await?).to_owned())
    };
    read.await.map_err(|error| unreadable(path, field, &error))
}

/// The paths of what the folder at `path` holds, in order.
pub(crate) async fn list(
    files: &LocalFiles,
    path: &str,
    field: &str,
) -> Result<Vec<PathBuf>, Fault> {
    let path = Path::new(path);
    let real = allowed(files, path, field).await?;
    let mut paths = Vec::new();
    let read = async {
        let mut entries = fs::read_dir(real).await?;
        while let Some(entry) = entries.next_entry().await? {
            paths.push(entry.path());
        }
        Ok(())
    };
    read.await
        .map_err(|error| unreadable(path, field, &error))?;
    paths.sort();
    Ok(paths)
}

async fn allowed(files: &LocalFiles, path: &Path, field: &str) -> Result<PathBuf, Fault> {
    let whole = match (files, path.strip_prefix("~").ok().zip(std::env::home_dir())) {
        (LocalFiles::Anywhere, Some((rest, home))) => home.join(rest),
        (LocalFiles::Below(root), _) => root.join(path),
        _ => path.to_owned(),
    };
    let real = files.resolve(&whole).await.ok_or_else(|| {
        Fault::new(
            "FileForbidden",
            format!(
                "`{field}` names {}, which is not in a folder that the operator has set aside",
                shown(path)
            ),
            "put the content in a Secret, or mount the file below that folder",
        )
    })?;
    real.map_err(|error| unreadable(path, field, &error))
}

fn unreadable(path: &Path, field: &str, error: &io::Error) -> Fault {
    let cause = format!(
        "cannot read {}, which `{field}` names: {error}",
        shown(path)
    );
    Fault::new(
        "FileUnreadable",
        cause,
        "correct the path, or the file's permissions",
    )
}

/// People paste a key where its path belongs.
fn shown(path: &Path) -> String {
    match path.to_string_lossy() {
        text if text.contains('\n') || text.contains("-----") => {
            "a key or certificate in place of a path".to_owned()
        }
        text => text.into_owned(),
    }
}
