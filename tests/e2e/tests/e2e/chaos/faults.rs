//! The faults, dealt from a shuffled deck.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use keyway_e2e::Controller;
use keyway_lab::{Host, Lab};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::json;

/// Short enough that some deletions give up, and leave dirty hosts.
const ARGUMENTS: [&str; 1] = ["--reset-timeout=15s"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillController,
    SecondController,
    RestartApiServer,
    CutConnections,
    DropPackets,
    RestartSshd,
    Reboot,
    Reinstall,
    FillDisk,
}

const DECK: [Fault; 9] = [
    Fault::KillController,
    Fault::SecondController,
    Fault::RestartApiServer,
    Fault::CutConnections,
    Fault::DropPackets,
    Fault::RestartSshd,
    Fault::Reboot,
    Fault::Reinstall,
    Fault::FillDisk,
];

pub struct Chaos<'a> {
    lab: &'a Lab,
    hosts: &'a [Host],
    random: StdRng,
    deck: Vec<Fault>,
    /// They hold no election, so two of them really work at once.
    controllers: Vec<Controller>,
    /// Faults that go on, with the number of strikes that each has left.
    lasting: Vec<(Fault, &'a Host, u32)>,
    /// The hosts on which bootstrap data may rightly have failed since the last calm.
    damaged: Vec<&'a Host>,
    tally: BTreeMap<Fault, usize>,
}

impl<'a> Chaos<'a> {
    pub fn new(lab: &'a Lab, hosts: &'a [Host], seed: u64) -> Result<Self> {
        Ok(Self {
            lab,
            hosts,
            random: StdRng::seed_from_u64(seed),
            deck: Vec::new(),
            controllers: vec![Controller::start(lab, &ARGUMENTS, "info")?],
            lasting: Vec::new(),
            damaged: Vec::new(),
            tally: BTreeMap::new(),
        })
    }

    /// Deals one fault after a pause. Returns the host if that was a reinstallation.
    pub fn strike(&mut self) -> Result<Option<&'a Host>> {
        sleep(Duration::from_millis(self.random.random_range(0..4000)));
        self.heal(1)?;
        if self.deck.is_empty() {
            self.deck = DECK.into();
            self.deck.shuffle(&mut self.random);
        }
        let fault = self.deck.pop().context("no faults")?;
        let host = self.hosts.choose(&mut self.random).context("no hosts")?;
        let strikes = self.random.random_range(1..=4);
        println!("chaos: {fault:?} ({})", host.name());
        self.inflict(fault, host)?;
        self.lasting.push((fault, host, strikes));
        *self.tally.entry(fault).or_default() += 1;
        Ok((fault == Fault::Reinstall).then_some(host))
    }

    /// Ends all faults, and names the hosts that were damaged since the last calm.
    pub fn calm_down(&mut self) -> Result<Vec<&'a Host>> {
        self.heal(u32::MAX)?;
        Ok(std::mem::take(&mut self.damaged))
    }

    pub fn tally(&self) -> &BTreeMap<Fault, usize> {
        &self.tally
    }

    fn inflict(&mut self, fault: Fault, host: &'a Host) -> Result<()> {
        match fault {
            Fault::KillController => {
                self.kill_oldest_controller()?;
                self.start_controller()
            }
            Fault::SecondController => self.start_controller(),
            Fault::RestartApiServer => self.lab.management()?.restart_api_server(),
            Fault::CutConnections => block_ssh(host, "REJECT --reject-with tcp-reset"),
            Fault::DropPackets => block_ssh(host, "DROP"),
            // Unlike a plain restart, this ends the sessions too.
            Fault::RestartSshd => host
                .sh("systemctl kill --signal=KILL ssh || true; systemctl reset-failed; systemctl restart ssh")
                .map(drop),
            Fault::Reboot => self.damage(host, Host::reboot),
            Fault::Reinstall => {
                host.free_disk()?;
                self.damage(host, Host::reinstall)
            }
            Fault::FillDisk => {
                let free = 1 << self.random.random_range(12..27);
                self.damage(host, |host| host.fill_disk(free))
            }
        }
    }

    fn damage(&mut self, host: &'a Host, how: impl FnOnce(&Host) -> Result<()>) -> Result<()> {
        self.damaged.push(host);
        how(host)
    }

    /// Ends the faults that have at most `strikes` left.
    fn heal(&mut self, strikes: u32) -> Result<()> {
        for (fault, host, left) in std::mem::take(&mut self.lasting) {
            if left > strikes {
                self.lasting.push((fault, host, left - strikes));
                continue;
            }
            match fault {
                Fault::SecondController => self.kill_oldest_controller()?,
                Fault::CutConnections | Fault::DropPackets => {
                    host.sh("iptables -N CHAOS || iptables -F CHAOS")?;
                }
                Fault::FillDisk => host.free_disk()?,
                Fault::Reinstall => self.accept_key(host)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn start_controller(&mut self) -> Result<()> {
        self.controllers
            .push(Controller::start(self.lab, &ARGUMENTS, "info")?);
        Ok(())
    }

    fn kill_oldest_controller(&mut self) -> Result<()> {
        let ended = self.controllers.remove(0).process.status()?;
        ensure!(ended.is_none(), "a controller ended by itself: {ended:?}");
        Ok(())
    }

    /// What an operator does for a machine that was reinstalled.
    fn accept_key(&self, host: &Host) -> Result<()> {
        let pin = json!({"spec": {"hostKey": host.host_key()?}});
        self.lab
            .management()?
            .patch(&format!("kkhost/{}", host.name()), &pin)
    }
}

fn block_ssh(host: &Host, how: &str) -> Result<()> {
    let rule = format!("-p tcp --dport 22 -j {how}");
    host.sh(&format!(
        "iptables -N CHAOS || true; iptables -I CHAOS {rule}; iptables -I INPUT -j CHAOS"
    ))
    .map(drop)
}
