//! What one call of a plugin may use, and the meter for it.

use std::fmt;
use std::time::Duration;

use wasmtime::ResourceLimiter;

/// The room for a plugin's call frames.
pub(crate) const STACK_BYTES: usize = 1 << 20;

/// The limits on one call of a plugin.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// All memories and tables together.
    pub memory_bytes: usize,
    /// Time spent computing.
    pub cpu: Duration,
    /// All time but that spent waiting for the machine.
    pub wall: Duration,
    pub log_lines: usize,
    pub log_bytes: usize,
    /// A description, a resolution, or problems.
    pub reply_bytes: usize,
    /// Each command, path and secret asked for counts as one.
    pub requests: usize,
    pub request_bytes: usize,
    pub changes: usize,
    pub change_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory_bytes: 128 << 20,
            cpu: Duration::from_secs(5),
            wall: Duration::from_secs(30),
            log_lines: 1000,
            log_bytes: 256 << 10,
            reply_bytes: 1 << 20,
            requests: 1000,
            request_bytes: 4 << 20,
            changes: 2000,
            change_bytes: 8 << 20,
        }
    }
}

impl Limits {
    /// The most that is copied out of a plugin at once, before any other limit can be judged.
    pub(crate) fn transfer_bytes(&self) -> usize {
        self.reply_bytes
            .max(self.request_bytes)
            .max(self.change_bytes)
    }
}

/// The limit that a plugin went past.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Breach {
    #[error("asked for {} of memory, past the memory limit of {}", Size(*.wanted), Size(*.limit))]
    Memory { wanted: usize, limit: usize },
    #[error("computed past the CPU time limit of {0:?}")]
    Cpu(Duration),
    #[error("ran or slept past the wall time limit of {0:?}")]
    Wall(Duration),
    #[error("overflowed the stack limit of {}", Size(STACK_BYTES))]
    Stack,
    #[error("wrote past the log limit of {0} lines")]
    LogLines(usize),
    #[error("wrote past the log limit of {}", Size(*.0))]
    LogBytes(usize),
    #[error("answered past the reply size limit of {}", Size(*.0))]
    Reply(usize),
    #[error("handed over a reply or request past the size limit of {}", Size(*.0))]
    Transfer(usize),
    #[error("went past the limit of {0} requests")]
    Requests(usize),
    #[error("went past the limit of {} of requests", Size(*.0))]
    RequestBytes(usize),
    #[error("went past the limit of {0} changes")]
    Changes(usize),
    #[error("went past the limit of {} of changes", Size(*.0))]
    ChangeBytes(usize),
}

/// What is left of one limit.
pub(crate) struct Budget {
    left: usize,
    breach: Breach,
}

impl Budget {
    pub fn new(limit: usize, breach: impl FnOnce(usize) -> Breach) -> Self {
        Self {
            left: limit,
            breach: breach(limit),
        }
    }

    pub fn spend(&mut self, amount: usize) -> Result<(), Breach> {
        self.left = self.left.checked_sub(amount).ok_or(self.breach)?;
        Ok(())
    }
}

/// Sums all memories and tables, where wasmtime's own limits judge each alone.
pub(crate) struct Memory {
    used: usize,
    limit: usize,
}

impl Memory {
    pub fn new(limit: usize) -> Self {
        Self { used: 0, limit }
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.limit {
            return Err(Breach::Memory {
                wanted: self.used,
                limit: self.limit,
            }
            .into());
        }
        Ok(true)
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(
            desired
                .saturating_sub(current)
                .saturating_mul(size_of::<usize>()),
        )
    }

    // A Python plugin links some dozens of core modules.
    fn instances(&self) -> usize {
        256
    }

    fn tables(&self) -> usize {
        64
    }

    // Each reserves 4 GiB of address space, however small it is.
    fn memories(&self) -> usize {
        8
    }
}

/// A byte count as people read it.
pub(crate) struct Size(pub usize);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes @ 1_048_576.. => write!(f, "{} MiB", bytes.div_ceil(1 << 20)),
            bytes => write!(f, "{} KiB", bytes.div_ceil(1 << 10)),
        }
    }
}
