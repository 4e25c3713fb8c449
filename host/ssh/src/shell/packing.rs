//! The few threads that compress for all hosts.

use std::{
    io::{self, Write},
    os::unix::fs::FileExt,
    sync::{Arc, LazyLock},
    thread::available_parallelism,
};

use flate2::{Compression, write::GzEncoder};
use tokio::runtime::{Builder, Runtime};

use super::writer::Extent;

/// The lowest level with codes fitted to the data. It still outruns any link that is worth it.
const LEVEL: Compression = Compression::new(2);
/// Each holds a compressor's worth of memory.
const MOST_THREADS: usize = 4;

static POOL: LazyLock<Arc<Pool>> = LazyLock::new(|| {
    let threads = available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
    let runtime = Builder::new_current_thread()
        .max_blocking_threads(threads)
        .build();
    Arc::new(Pool { threads, runtime })
});

struct Pool {
    threads: usize,
    runtime: io::Result<Runtime>,
}

/// How many connections are sending a file just now.
pub(super) fn senders() -> usize {
    Arc::strong_count(&POOL) - 1
}

/// Held by each upload while it sends, whether it compresses or not.
pub(super) struct Packer(Arc<Pool>);

impl Packer {
    pub fn enter() -> Self {
        Self(POOL.clone())
    }

    /// How much of one thread it would get if all that are sending now compressed.
    pub fn share(&self) -> f64 {
        (self.0.threads as f64 / senders() as f64).min(1.0)
    }

    pub async fn pack(&self, extent: Extent) -> io::Result<Vec<u8>> {
        let pack = move || {
            let mut encoder = GzEncoder::new(Vec::new(), LEVEL);
            let mut plain = vec![0; extent.length];
            extent.file.read_exact_at(&mut plain, extent.offset)?;
            encoder.write_all(&plain)?;
            encoder.finish()
        };
        match &self.0.runtime {
            Ok(runtime) => runtime.spawn_blocking(pack).await?,
            Err(error) => Err(io::Error::other(error.to_string())),
        }
    }
}
