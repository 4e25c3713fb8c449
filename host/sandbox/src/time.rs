//! The two clocks of a call: ticks that interrupt a computing plugin, and a wall deadline.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use wasmtime::Engine;

/// How long a plugin may compute before other tasks get their turn.
pub(crate) const TICK: Duration = Duration::from_millis(5);

/// Advances the engine's epoch while a plugin is on a CPU, and sleeps otherwise.
pub(crate) struct Ticker {
    running: Option<Arc<AtomicUsize>>,
    thread: Thread,
}

impl Ticker {
    pub fn start(engine: Engine) -> io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let watched = Arc::downgrade(&running);
        let tick = move || {
            while let Some(running) = watched.upgrade().map(|count| count.load(SeqCst)) {
                if running == 0 {
                    thread::park();
                } else {
                    thread::sleep(TICK);
                    engine.increment_epoch();
                }
            }
        };
        let thread = thread::Builder::new()
            .name("plugin-ticker".into())
            .spawn(tick)?;
        Ok(Self {
            running: Some(running),
            thread: thread.thread().clone(),
        })
    }

    /// Ticks during each poll of `guest`, so not while it waits.
    pub async fn during<T>(&self, guest: impl Future<Output = T>) -> T {
        let mut guest = pin!(guest);
        poll_fn(|context| {
            let _running = self
                .running
                .as_deref()
                .map(|count| Running::new(count, &self.thread));
            guest.as_mut().poll(context)
        })
        .await
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.running = None;
        self.thread.unpark();
    }
}

struct Running<'a>(&'a AtomicUsize);

impl<'a> Running<'a> {
    fn new(count: &'a AtomicUsize, ticker: &Thread) -> Self {
        count.fetch_add(1, SeqCst);
        ticker.unpark();
        Self(count)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// A deadline that stands still while the plugin waits for the machine.
#[derive(Clone)]
pub(crate) struct Deadline(watch::Sender<Option<Instant>>);

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        Self(watch::Sender::new(Instant::now().checked_add(limit)))
    }

    pub async fn paused<T>(&self, wait: impl Future<Output = T>) -> T {
        let (deadline, start) = (self.0.send_replace(None), Instant::now());
        let answer = wait.await;
        self.0
            .send_replace(deadline.map(|deadline| deadline + start.elapsed()));
        answer
    }

    pub async fn passed(&self) {
        let mut changes = self.0.subscribe();
        loop {
            let deadline = *changes.borrow_and_update();
            match deadline {
                None => drop(changes.changed().await),
                Some(deadline) => {
                    if deadline <= Instant::now()
                        || timeout_at(deadline, changes.changed()).await.is_err()
                    {
                        return;
                    }
                }
            }
        }
    }
}
