//! Loads plugins, each once for as long as it is in use.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;
use tokio::sync::OnceCell;

use crate::built_in::{BUILT_IN, BuiltIn};
use crate::call::Program;
use crate::compiler::{self, Compiler};
use crate::time::Ticker;
use crate::{Error, Limits, Plugin, Precompiled, linking, unpack};

/// Locked while its plugin loads.
type Slot = Arc<tokio::sync::Mutex<Weak<Plugin>>>;

/// The WebAssembly engine and the plugins loaded into it. Clones share both.
#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

struct Shared {
    limits: Limits,
    compiler: Compiler,
    ticker: Arc<Ticker>,
    loaded: Mutex<HashMap<String, Slot>>,
    built_in: Vec<OnceCell<Arc<Plugin>>>,
}

impl Sandbox {
    /// A sandbox with the default limits. `cache` is a private folder for compiled code.
    pub fn new(cache: Option<PathBuf>) -> Result<Self, Error> {
        Self::with_limits(cache, Limits::default())
    }

    /// Like [`Self::new`], with other limits.
    pub fn with_limits(cache: Option<PathBuf>, limits: Limits) -> Result<Self, Error> {
        Self::start(cache, &[], limits)
    }

    /// Like [`Self::new`], with code that goes into the cache in place of compiling.
    pub fn with_precompiled(cache: PathBuf, precompiled: Precompiled) -> Result<Self, Error> {
        Self::start(Some(cache), precompiled, Limits::default())
    }

    fn start(
        cache: Option<PathBuf>,
        precompiled: Precompiled,
        limits: Limits,
    ) -> Result<Self, Error> {
        let engine = compiler::engine()?;
        Ok(Self(Arc::new(Shared {
            limits,
            compiler: Compiler::start(engine.clone(), cache, precompiled)?,
            ticker: Arc::new(Ticker::start(engine).map_err(Error::engine)?),
            loaded: Mutex::default(),
            built_in: BUILT_IN.iter().map(|_| OnceCell::new()).collect(),
        })))
    }

    /// Compiles a component, plain or gzipped, checks it against the contract, and has it
    /// describe itself. It stays loaded for as long as somebody holds it.
    pub async fn load(&self, bytes: Bytes) -> Result<Arc<Plugin>, Error> {
        let (digest, bytes) = unpack(bytes).await?;
        let mut slot = self.slot(&digest).lock_owned().await;
        if let Some(plugin) = slot.upgrade() {
            return Ok(plugin);
        }
        let component = self
            .0
            .compiler
            .compile(digest.clone(), bytes.clone())
            .await?;
        let program = Program {
            // Until it has told its name.
            name: digest.chars().take("sha256:".len() + 12).collect(),
            linked: linking::link(&component)?,
            limits: self.0.limits,
            ticker: self.0.ticker.clone(),
        };
        let plugin = Arc::new(Plugin::new(digest, bytes, program).await?);
        *slot = Arc::downgrade(&plugin);
        Ok(plugin)
    }

    /// The built-in plugin of this name, loaded at first use and kept.
    pub async fn built_in(&self, name: &str) -> Option<Result<Arc<Plugin>, Error>> {
        self.built_in_where(|plugin| plugin.name == name).await
    }

    /// The plugin with this digest, if it is loaded or built in.
    pub async fn by_digest(&self, digest: &str) -> Option<Arc<Plugin>> {
        if let Some(plugin) = self.slot(digest).lock().await.upgrade() {
            return Some(plugin);
        }
        let built_in = self.built_in_where(|plugin| plugin.digest == digest);
        built_in.await?.ok()
    }

    async fn built_in_where(
        &self,
        is_wanted: impl Fn(&BuiltIn) -> bool,
    ) -> Option<Result<Arc<Plugin>, Error>> {
        let mut all = BUILT_IN.iter().zip(&self.0.built_in);
        let (plugin, kept) = all.find(|(plugin, _)| is_wanted(plugin))?;
        let loaded = kept.get_or_try_init(|| self.load(Bytes::from_static(plugin.bytes)));
        Some(loaded.await.cloned())
    }

    fn slot(&self, digest: &str) -> Slot {
        let mut loaded = self.0.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        loaded.retain(|_, slot| {
            Arc::get_mut(slot).is_none_or(|idle| idle.get_mut().strong_count() > 0)
        });
        loaded.entry(digest.to_owned()).or_default().clone()
    }
}
