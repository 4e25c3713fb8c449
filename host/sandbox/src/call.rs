//! One call of a plugin: a fresh instance, its limits, and how it ended.

use std::sync::Arc;

use wasmtime::component::ResourceTable;
use wasmtime::{Store, Trap, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::bindings::{Plugin as Guest, PluginPre};
use crate::error::one_line;
use crate::limits::{Budget, Memory};
use crate::time::{Deadline, TICK, Ticker};
use crate::{Breach, Changes, Error, Host, Limits, Stop};

const MAX_HANDLES: usize = 1000;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// How much of the host a call may use.
pub(crate) enum Access {
    Nothing,
    Log(Arc<dyn Host>),
    Machine(Arc<dyn Host>),
}

/// What Keyway keeps for the length of a call.
pub(crate) struct State {
    pub access: Access,
    pub changes: Changes,
    /// The last line logged, if it told of a panic.
    pub panic: Option<String>,
    pub deadline: Deadline,
    /// The next tick fell due during a wait for the machine, so it is not the plugin's.
    pub has_waited: bool,
    pub log_lines: Budget,
    pub log_bytes: Budget,
    pub requests: Budget,
    pub request_bytes: Budget,
    pub change_count: Budget,
    pub change_bytes: Budget,
    ticks: Budget,
    memory: Memory,
    wasi: WasiCtx,
    handles: ResourceTable,
}

impl State {
    fn new(access: Access, limits: &Limits) -> Self {
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_HANDLES);
        let ticks = limits.cpu.div_duration_f64(TICK) as usize;
        Self {
            access,
            changes: Changes::default(),
            panic: None,
            deadline: Deadline::after(limits.wall),
            has_waited: false,
            log_lines: Budget::new(limits.log_lines, Breach::LogLines),
            log_bytes: Budget::new(limits.log_bytes, Breach::LogBytes),
            requests: Budget::new(limits.requests, Breach::Requests),
            request_bytes: Budget::new(limits.request_bytes, Breach::RequestBytes),
            change_count: Budget::new(limits.changes, Breach::Changes),
            change_bytes: Budget::new(limits.change_bytes, Breach::ChangeBytes),
            ticks: Budget::new(ticks, |_| Breach::Cpu(limits.cpu)),
            memory: Memory::new(limits.memory_bytes),
            wasi: WasiCtx::builder()
                .allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .max_random_size(MAX_RANDOM_BYTES)
                .build(),
            handles,
        }
    }

    fn tick(&mut self) -> wasmtime::Result<UpdateDeadline> {
        if !std::mem::take(&mut self.has_waited) {
            self.ticks.spend(1)?;
        }
        // Tokio's own yield lets timers and sockets be served too.
        Ok(UpdateDeadline::YieldCustom(
            1,
            Box::pin(tokio::task::yield_now()),
        ))
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.handles,
        }
    }
}

/// A compiled and linked component.
pub(crate) struct Program {
    /// What errors call it.
    pub name: String,
    pub linked: PluginPre<State>,
    pub limits: Limits,
    pub ticker: Arc<Ticker>,
}

impl Program {
    /// Runs one export in a fresh instance. Gives its answer and the changes that it listed.
    pub async fn call<T>(
        &self,
        access: Access,
        export: impl AsyncFnOnce(Guest, &mut Store<State>) -> wasmtime::Result<T>,
    ) -> Result<(T, Changes), Error> {
        let mut store = Store::new(self.linked.engine(), State::new(access, &self.limits));
        store.limiter(|state| &mut state.memory);
        store.set_hostcall_fuel(self.limits.transfer_bytes());
        store.epoch_deadline_callback(|mut store| store.data_mut().tick());
        store.set_epoch_deadline(1);

        let deadline = store.data().deadline.clone();
        let run = async {
            let guest = self.linked.instantiate_async(&mut store).await?;
            export(guest, &mut store).await
        };
        let ended = tokio::select! {
            biased;
            ended = self.ticker.during(run) => ended,
            () = deadline.passed() => Err(Breach::Wall(self.limits.wall).into()),
        };
        let state = store.into_data();
        match ended {
            Ok(answer) => Ok((answer, state.changes)),
            Err(cause) => Err(self.explain(&cause, state.panic)),
        }
    }

    /// Judges the size of an answer.
    pub fn admit(&self, reply_bytes: usize) -> Result<(), Error> {
        let mut budget = Budget::new(self.limits.reply_bytes, Breach::Reply);
        budget
            .spend(reply_bytes)
            .map_err(|breach| self.breached(breach))
    }

    /// Reads an answer in JSON.
    pub fn parse<T: serde::de::DeserializeOwned>(&self, json: &str) -> Result<T, Error> {
        self.admit(json.len())?;
        serde_json::from_str(json).map_err(|cause| Error::BadReply {
            plugin: self.name.clone(),
            cause: one_line(cause),
        })
    }

    fn breached(&self, breach: Breach) -> Error {
        Error::Limit {
            plugin: self.name.clone(),
            breach,
        }
    }

    fn explain(&self, cause: &wasmtime::Error, panic: Option<String>) -> Error {
        if cause.is::<Stop>() {
            return Error::Stopped;
        }
        if let Some(breach) = cause.downcast_ref::<Breach>() {
            return self.breached(*breach);
        }
        let plugin = self.name.clone();
        let text = one_line(cause.root_cause());
        match (cause.downcast_ref::<Trap>(), panic) {
            (Some(Trap::StackOverflow), _) => self.breached(Breach::Stack),
            (Some(_), Some(message)) => Error::Panicked { plugin, message },
            // Compilers keep a second stack at the bottom of memory, which overflows this way.
            (Some(Trap::MemoryOutOfBounds), None) => Error::Trapped {
                plugin,
                cause:
                    "it reached outside its memory, by a stray pointer or past its own stack limit"
                        .into(),
            },
            // wasmtime keeps this error's type private.
            _ if text.contains("fuel allocated for hostcalls") => {
                self.breached(Breach::Transfer(self.limits.transfer_bytes()))
            }
            _ => Error::Trapped {
                plugin,
                cause: text,
            },
        }
    }
}
