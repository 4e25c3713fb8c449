//! Turns components into native code, one at a time.

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use bytes::Bytes;
use flate2::Compression;
use flate2::bufread::{GzDecoder, GzEncoder};
use tokio::sync::oneshot;
use wasmtime::component::Component;
use wasmtime::{Config, Engine, OptLevel};

use crate::Error;
use crate::code_cache::CodeCache;
use crate::error::one_line;
use crate::limits::STACK_BYTES;

/// Keyway's own code runs on the plugin's stack while it answers a request.
const HOST_STACK_BYTES: usize = 3 << 20;

/// Gzipped native code by its component's digest, as [`crate::precompile_built_in`] makes it.
/// It runs unchecked, so it must be part of the program.
pub type Precompiled = &'static [(&'static str, &'static [u8])];

pub(crate) fn engine() -> Result<Engine, Error> {
    Engine::new(&config()).map_err(Error::engine)
}

/// Gzipped code that any processor of this architecture can run.
pub(crate) fn precompile(component: &[u8]) -> Result<Vec<u8>, Error> {
    // Given a target, wasmtime assumes none of this processor's extensions.
    let engine = config()
        .target(env!("TARGET"))
        .and_then(|config| Engine::new(config));
    let code = engine
        .map_err(Error::engine)?
        .precompile_component(component)
        .map_err(damaged)?;
    let mut packed = Vec::new();
    GzEncoder::new(code.as_slice(), Compression::best())
        .read_to_end(&mut packed)
        .map_err(Error::engine)?;
    Ok(packed)
}

fn config() -> Config {
    let mut config = Config::new();
    // Plugins compute little, so compile time counts and code quality does not. The single-pass
    // register allocator is quicker still, but wasmtime does not vouch for its safety.
    config
        .cranelift_opt_level(OptLevel::None)
        .generate_address_map(false)
        .native_unwind_info(false)
        .wasm_backtrace_max_frames(None)
        .epoch_interruption(true)
        .max_wasm_stack(STACK_BYTES)
        .async_stack_size(STACK_BYTES + HOST_STACK_BYTES);
    config
}

struct Job {
    digest: String,
    bytes: Bytes,
    done: oneshot::Sender<Result<Component, Error>>,
}

/// A thread of its own, so that each compilation reuses the heap of the last.
pub(crate) struct Compiler(mpsc::Sender<Job>);

impl Compiler {
    pub fn start(
        engine: Engine,
        cache: Option<PathBuf>,
        precompiled: Precompiled,
    ) -> Result<Self, Error> {
        let cache = cache
            .map(|folder| CodeCache::open(folder, &engine))
            .transpose()?;
        let (jobs, queue) = mpsc::channel::<Job>();
        let work = move || {
            for job in queue.iter().filter(|job| !job.done.is_closed()) {
                // A fault in the compiler must cost one plugin, not all later ones.
                let compiled = catch_unwind(AssertUnwindSafe(|| {
                    compile(&engine, cache.as_ref(), precompiled, &job)
                }));
                let crashed = |_| Err(Error::Damaged("the compiler crashed on it".into()));
                drop(job.done.send(compiled.unwrap_or_else(crashed)));
            }
        };
        thread::Builder::new()
            .name("plugin-compiler".into())
            .spawn(work)
            .map_err(Error::engine)?;
        Ok(Self(jobs))
    }

    pub async fn compile(&self, digest: String, bytes: Bytes) -> Result<Component, Error> {
        let (done, compiled) = oneshot::channel();
        self.0
            .send(Job {
                digest,
                bytes,
                done,
            })
            .map_err(Error::engine)?;
        compiled.await.map_err(Error::engine)?
    }
}

fn compile(
    engine: &Engine,
    cache: Option<&CodeCache>,
    precompiled: Precompiled,
    job: &Job,
) -> Result<Component, Error> {
    if let Some(cache) = cache {
        // Mapped from the file, code takes memory only where it runs.
        let keep = |code: &mut dyn Read| {
            if let Err(cause) = cache.save(&job.digest, code) {
                tracing::warn!("cannot keep the compiled plugin {}: {cause}", job.digest);
            }
            cache.load(&job.digest)
        };
        let unpack = || {
            let (_, packed) = precompiled
                .iter()
                .find(|(digest, _)| *digest == job.digest)?;
            keep(&mut GzDecoder::new(*packed))
        };
        if let Some(component) = cache.load(&job.digest).or_else(unpack) {
            return Ok(component);
        }
        tracing::debug!("compiling the plugin {}", job.digest);
        // An engine keeps its compiler's working memory, so a passing one does the work.
        let code = self::engine()?
            .precompile_component(&job.bytes)
            .map_err(damaged)?;
        if let Some(component) = keep(&mut code.as_slice()) {
            return Ok(component);
        }
    }
    Component::from_binary(engine, &job.bytes).map_err(damaged)
}

fn damaged(cause: wasmtime::Error) -> Error {
    Error::Damaged(one_line(cause))
}
