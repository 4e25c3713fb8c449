//! `apply` on bare hosts, by other ways than a plain login as root.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use keyway_e2e::{Cli, SSH_SECRET};
use keyway_lab::{Host, Relay};
use serde_json::{Value, json};

use super::cost::Cost;
use super::ground::{Ground, TIMEOUT, ensure_on, ensure_prepared};
use super::table::Table;

const ADD_USER: &str = "useradd -m -G sudo ops; echo ops:word | chpasswd";
const LOOK_AGAIN: Duration = Duration::from_millis(20);

pub fn run(ground: &Ground, table: &mut Table) -> Result<()> {
    let lab = ground.lab();
    for (size, hosts) in ground.sizes() {
        let mut time = |case, cli: &Cli<'_>| {
            table.add(case, size, Cost::of_action(cli, "apply", &[])?.0);
            check_and_reset(ground, hosts)
        };
        let with_login = |auth: Value| {
            let mut cli = Cli::new(lab, hosts)?;
            cli.set(&json!({"nodes": {"auth": auth}}));
            anyhow::Ok(cli)
        };

        ensure_on(hosts, ADD_USER)?;
        let sudo = json!({"secret": null, "user": "ops", "password": "word"});
        time("`apply` as a sudo user, by password", &with_login(sudo)?)?;

        let [bastion, _] = ground.spares();
        let logins = bastion.logins()?;
        let behind =
            json!({"bastion": {"address": bastion.address(), "auth": {"secret": SSH_SECRET}}});
        time("`apply` through a bastion", &with_login(behind)?)?;
        ensure!(bastion.logins()? > logins, "the bastion was not used");

        let mut cli = Cli::new(lab, hosts)?;
        let delay = |host| lab.relay(host, Duration::from_millis(80), None);
        let relays: Vec<_> = hosts.iter().map(delay).collect::<Result<_>>()?;
        lead_through(&mut cli, &relays);
        time("`apply` at 80 ms", &cli)?;

        let cost = beside_the_sick(ground, hosts)?;
        table.add("`apply` beside a dead and a slow host", size, cost);
        check_and_reset(ground, hosts)?;
    }
    Ok(())
}

fn check_and_reset(ground: &Ground, hosts: &[Host]) -> Result<()> {
    ensure_prepared(hosts)?;
    let cli = Cli::new(ground.lab(), hosts)?;
    cli.run("reset", &["--purge"]).map(drop)
}

/// The first hosts of the file are then reached through these.
fn lead_through(cli: &mut Cli<'_>, relays: &[Relay]) {
    for (index, relay) in relays.iter().enumerate() {
        cli.set_host(index, &json!({"auth": {"port": relay.port()}}));
    }
}

/// Until the healthy hosts are done. One other never answers, and one takes 5 s for each answer.
fn beside_the_sick(ground: &Ground, healthy: &[Host]) -> Result<Cost> {
    let (lab, [dead, slow]) = (ground.lab(), ground.spares());
    let mut cli = Cli::new(lab, &[&[dead.clone(), slow.clone()], healthy].concat())?;
    let relays = [
        lab.relay(dead, Duration::ZERO, None)?,
        lab.relay(slow, Duration::from_secs(5), None)?,
    ];
    relays[0].go_silent();
    lead_through(&mut cli, &relays);
    let name = format!("apply-{}", healthy.len());
    let apply = lab.spawn(&name, cli.command("apply", &["--output=json"])?)?;
    let start = Instant::now();
    Cost::during(&apply, || {
        loop {
            let log = apply.log()?;
            let done = log
                .lines()
                .filter(|line| line.contains(r#""event":"done""#));
            if done.count() >= healthy.len() {
                return Ok(());
            }
            ensure!(start.elapsed() < TIMEOUT, "the healthy hosts wait:\n{log}");
            thread::sleep(LOOK_AGAIN);
        }
    })
}
