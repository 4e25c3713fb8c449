//! Fresh hosts, and the link to them.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use keyway_e2e::{install_api, instance, merge};
use keyway_lab::{Bandwidth, Host, Lab, Relay, Run};
use serde_json::{Value, json};

/// More than this at once would only wait for the processor, and time out.
const BOOTS_AT_ONCE: usize = 10;
/// What Keyway uses of a usual server, beyond the lab's minimal one. It comes with `ca-certificates`.
const USUAL: &[&str] = &["openssl"];

#[derive(Clone, Copy)]
pub enum Link {
    Direct,
    /// A round trip of 20 ms.
    Far,
    /// 100 Mbit/s for all hosts together.
    Narrow,
}

pub struct Stage {
    pub hosts: Vec<Host>,
    /// Entries of `nodes.instances`, with the port that leads over the link.
    pub instances: Vec<Value>,
    _relays: Vec<Relay>,
    pub lab: Lab,
}

impl Stage {
    pub fn new(count: usize, link: Link) -> Result<Self> {
        Self::build(count, link, USUAL, |_| Ok(()))
    }

    /// One host with nothing but what Keyway requires.
    pub fn minimal() -> Result<Self> {
        Self::build(1, Link::Direct, &[], |_| Ok(()))
    }

    /// With a management cluster that has Keyway's API.
    pub fn managed(count: usize, link: Link) -> Result<Self> {
        Self::build(count, link, USUAL, install_api)
    }

    fn build(
        count: usize,
        link: Link,
        packages: &[&str],
        meanwhile: fn(&Lab) -> Result<()>,
    ) -> Result<Self> {
        let lab = Lab::new()?;
        let hosts = thread::scope(|scope| {
            let rest = scope.spawn(|| meanwhile(&lab));
            let hosts = boot(&lab, count, packages);
            rest.join().ok().context("the lab did not start")??;
            hosts
        })?;
        let narrow = Bandwidth::megabits(100);
        let (mut instances, mut relays) = (Vec::new(), Vec::new());
        for host in &hosts {
            let relay = match link {
                Link::Direct => None,
                Link::Far => Some(lab.relay(host, Duration::from_millis(20), None)?),
                Link::Narrow => Some(lab.relay(host, Duration::ZERO, Some(&narrow))?),
            };
            let mut entry = instance(host);
            merge(
                &mut entry,
                &json!({"auth": {"port": relay.as_ref().map_or(22, Relay::port)}}),
            );
            instances.push(entry);
            relays.extend(relay);
        }
        Ok(Self {
            hosts,
            instances,
            _relays: relays,
            lab,
        })
    }

    /// What the set-up has written would otherwise be written out during the run.
    pub fn wait_for_the_disk(&self) -> Result<()> {
        self.lab
            .command("sync")
            .arg("--file-system")
            .arg(self.lab.dir())
            .run()
            .map(drop)
    }
}

fn boot(lab: &Lab, count: usize, packages: &[&str]) -> Result<Vec<Host>> {
    let names: Vec<_> = (0..count).map(|number| format!("host-{number}")).collect();
    let mut hosts = Vec::new();
    for names in names.chunks(BOOTS_AT_ONCE) {
        let names = Vec::from_iter(names.iter().map(String::as_str));
        hosts.extend(lab.hosts_with(&names, packages)?);
    }
    Ok(hosts)
}
