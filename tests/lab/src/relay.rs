//! A slow or failing link in front of a host's sshd.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::host::Host;
use crate::namespace::Network;
use crate::server::{Server, lock};

const CHUNK: usize = 64 * 1024;
/// A sender that wakes this much late still gets its full rate.
const SLACK: Duration = Duration::from_millis(5);

/// A rate for each direction, which all relays that are given it share.
#[derive(Clone, Debug)]
pub struct Bandwidth {
    bits_per_second: f64,
    /// For each direction, when all that was sent so far will have passed.
    busy_until: Arc<[Mutex<Instant>; 2]>,
}

#[derive(Clone, Copy)]
enum Direction {
    ToHost,
    FromHost,
}

impl Bandwidth {
    /// A link of this many Mbit/s; at least one.
    pub fn megabits(megabits: u64) -> Self {
        Self {
            bits_per_second: megabits.max(1) as f64 * 1e6,
            busy_until: Arc::new([Instant::now(); 2].map(Mutex::new)),
        }
    }

    /// Books the link for `bytes`, and returns when they will have passed.
    fn book(&self, direction: Direction, bytes: usize, now: Instant) -> Instant {
        let mut busy_until = lock(&self.busy_until[direction as usize]);
        let start = (*busy_until).max(now - SLACK);
        *busy_until = start + Duration::from_secs_f64(bytes as f64 * 8.0 / self.bits_per_second);
        *busy_until
    }
}

#[derive(Debug)]
struct Link {
    round_trip: Duration,
    bandwidth: Option<Bandwidth>,
    silent: Mutex<bool>,
    resumed: Condvar,
}

/// Another port at a host's own address, which leads to its sshd. It ends when it is dropped, or
/// when the host reboots.
#[derive(Debug)]
#[must_use = "dropping a relay closes it"]
pub struct Relay {
    server: Server,
    link: Arc<Link>,
}

impl Relay {
    pub(crate) fn start(
        host: &Host,
        round_trip: Duration,
        bandwidth: Option<&Bandwidth>,
    ) -> Result<Self> {
        let link = Arc::new(Link {
            round_trip,
            bandwidth: bandwidth.cloned(),
            silent: Mutex::new(false),
            resumed: Condvar::new(),
        });
        let (address, shared) = (host.address(), link.clone());
        let server = Server::start(Network(host.pid()), (address, 0).into(), move |client| {
            // TCP's own handshake.
            thread::sleep(shared.round_trip);
            let sshd = TcpStream::connect((address, 22))?;
            sshd.set_nodelay(true)?;
            thread::scope(|scope| {
                for (direction, from, to) in [
                    (Direction::ToHost, client, &sshd),
                    (Direction::FromHost, &sshd, client),
                ] {
                    let (sender, receiver) = mpsc::channel();
                    let link = &shared;
                    scope.spawn(move || link.take(direction, from, &sender));
                    scope.spawn(move || {
                        if link.deliver(&receiver, to).is_err() {
                            from.shutdown(Shutdown::Both).ok();
                        }
                    });
                }
            });
            Ok(())
        })?;
        Ok(Self { server, link })
    }

    /// The host's address, with the relay's port.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// The port to use in place of 22.
    pub fn port(&self) -> u16 {
        self.address().port()
    }

    /// Closes all open connections. New ones work.
    pub fn cut(&self) {
        self.server.cut();
    }

    /// Holds back all data, on open and new connections, without closing any.
    pub fn go_silent(&self) {
        *lock(&self.link.silent) = true;
    }

    /// Ends the silence, and delivers what was held back.
    pub fn resume(&self) {
        *lock(&self.link.silent) = false;
        self.link.resumed.notify_all();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.resume();
    }
}

impl Link {
    /// Reads ahead of delivery, so that delay costs no throughput. SSH's window bounds the queue.
    fn take(&self, direction: Direction, mut from: &TcpStream, queue: &Sender<(Instant, Vec<u8>)>) {
        let mut buffer = vec![0; CHUNK];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if let Some(bandwidth) = &self.bandwidth {
                sleep_until(bandwidth.book(direction, length, Instant::now()));
            }
            let due = Instant::now() + self.round_trip / 2;
            if queue.send((due, buffer[..length].to_vec())).is_err() {
                return;
            }
        }
    }

    fn deliver(&self, queue: &Receiver<(Instant, Vec<u8>)>, mut to: &TcpStream) -> io::Result<()> {
        for (due, data) in queue {
            sleep_until(due);
            self.wait_while_silent();
            to.write_all(&data)?;
        }
        self.wait_while_silent();
        to.shutdown(Shutdown::Write)
    }

    fn wait_while_silent(&self) {
        drop(
            self.resumed
                .wait_while(lock(&self.silent), |silent| *silent),
        );
    }
}

fn sleep_until(time: Instant) {
    thread::sleep(time.saturating_duration_since(Instant::now()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn senders_in_one_direction_queue_behind_each_other() {
        let link = Bandwidth::megabits(8);
        let now = Instant::now() + Duration::from_secs(60);
        let passed =
            |link: &Bandwidth, direction| link.book(direction, 1_000_000, now) + SLACK - now;
        assert_eq!(passed(&link, Direction::ToHost), Duration::from_secs(1));
        assert_eq!(
            passed(&link.clone(), Direction::ToHost),
            Duration::from_secs(2)
        );
        assert_eq!(passed(&link, Direction::FromHost), Duration::from_secs(1));
    }
}
