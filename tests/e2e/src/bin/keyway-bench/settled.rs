//! What a controller costs while it has nothing to do.
//!
//! One Machine is provisioned on a real host. The others are copies of its objects, with that
//! host's address, so a login for any of them is counted there. Cluster API's managers are
//! stopped first: they would be all that is measured.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use keyway_e2e::{
    Controller, Requests, bare_cluster, bare_machine, install_api, kk_cluster, list, object,
    secret, serve_light_files,
};
use keyway_lab::{Host, Kubectl, Lab, Run, wait_for};
use serde_json::{Value, json};

/// The name of the first Machine and of all that is its own. It is in no other text.
const ORIGINAL: &str = "the-original";
const TIMEOUT: Duration = Duration::from_secs(900);
const SETTLED: &str = "Provisioned UpToDate";
const REASONS: &str = r#"{.status.conditions[?(@.type=="Ready")].reason} {.status.conditions[?(@.type=="NodeUpToDate")].reason}"#;

/// How many Machines are left alone, and for how long.
#[derive(clap::Args)]
pub struct Size {
    /// How many Machines `settled` has.
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    machines: u32,
    /// How long `settled` lasts, from the controller's start.
    #[arg(long, default_value_t = 600)]
    seconds: u64,
}

/// What the controller has cost.
pub struct Report {
    logins: usize,
    writes: u64,
    peak_bytes: u64,
    cpu_time: Duration,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} logins, {} API writes, {} MiB at the peak, {:.2} s of CPU",
            self.logins,
            self.writes,
            self.peak_bytes.div_ceil(1 << 20),
            self.cpu_time.as_secs_f64()
        )
    }
}

/// Measures a new controller, from its start.
pub fn run(size: &Size) -> Result<Report> {
    let lab = Lab::new()?;
    let (host, management) = (lab.host(ORIGINAL)?, lab.management()?);
    provision(&lab, &host)?;
    management.stop_managers()?;
    let names = Vec::from_iter((1..size.machines).map(|number| format!("copy-{number:04}")));
    if !names.is_empty() {
        copy(management, &names)?;
    }
    // The copies have no status of a KKMachine, so it is a controller that calls them settled.
    let first = Controller::start(&lab, &[], "warn")?;
    wait_until_settled(management, size.machines)?;
    drop(first);

    let (logins, requests) = (host.logins()?, Requests::count(management)?);
    let controller = Controller::start(&lab, &[], "info")?;
    std::thread::sleep(Duration::from_secs(size.seconds));
    let requests = Requests::count(management)?.since(&requests);
    eprint!("{requests}");
    let report = Report {
        logins: host.logins()? - logins,
        writes: requests.writes(""),
        peak_bytes: controller.process.peak_rss()?,
        cpu_time: controller.process.cpu_time()?,
    };

    // A controller that has hung would cost nothing either.
    let wipe = r#"--patch={"status":{"conditions":null}}"#;
    let status = ["--subresource=status", "--type=merge", wipe];
    management.kubectl(&[&["patch", "kkmachine", ORIGINAL], &status[..]].concat())?;
    wait_until_settled(management, size.machines)?;
    Ok(report)
}

fn provision(lab: &Lab, host: &Host) -> Result<()> {
    let (management, address) = (lab.management()?, host.address().to_string());
    serve_light_files(lab)?;
    install_api(lab)?;
    let _controller = Controller::start(lab, &[], "info")?;
    let mut infrastructure = kk_cluster(lab, "settled", &[])?;
    infrastructure["spec"]["controlPlaneLoadBalancer"]["host"] = json!(address);
    let mut objects = bare_cluster(infrastructure);
    objects.extend(bare_machine("settled", ORIGINAL, json!({}), ORIGINAL));
    objects.extend([
        object("KKHost", ORIGINAL, json!({"address": address})),
        secret(ORIGINAL, json!({"value": "#cloud-config\nruncmd: [id]\n"})),
    ]);
    management.apply(&list(&objects))?;
    wait_until_settled(management, 1)?;
    for kind in ["kkhost", "machine"] {
        management.wait_for(&format!("{kind}/{ORIGINAL}"), TIMEOUT, |object| {
            object["status"]["phase"] == "Provisioned"
        })?;
    }
    Ok(())
}

/// Gives each name a Secret, a KKHost, a Machine and a KKMachine like the original's.
fn copy(management: &Kubectl, names: &[String]) -> Result<()> {
    let copies = |kind: &str| -> Result<Vec<Value>> {
        let mut original = management.get(&format!("{kind}/{ORIGINAL}"))?;
        let given = json!({"uid": null, "resourceVersion": null});
        json_patch::merge(&mut original["metadata"], &given);
        let text = original.to_string();
        let copy = |name: &String| Ok(serde_json::from_str(&text.replace(ORIGINAL, name))?);
        names.iter().map(copy).collect()
    };
    let send = |arguments: &[&str], objects: &[Value]| {
        let mut command = management.command();
        command.args(arguments);
        command.args(["--validate=false", "--filename=-"]);
        command.run_with(list(objects).as_bytes())
    };
    let mut hosts = copies("kkhost")?;
    send(&["create"], &copies("secret")?)?;
    send(&["create"], &hosts)?;
    // No controller could bring a host's facts back without a login.
    for (number, host) in hosts.iter_mut().enumerate() {
        host["status"]["machineID"] = json!(format!("{number:032x}"));
    }
    send(&["apply", "--server-side", "--subresource=status"], &hosts)?;

    let show = r#"--output=jsonpath={.metadata.name} {.metadata.uid}{"\n"}"#;
    let owners = String::from_utf8(send(&["create", show], &copies("machine")?)?)?;
    let owners: HashMap<_, _> = owners.lines().flat_map(|it| it.split_once(' ')).collect();
    let mut machines = copies("kkmachine")?;
    for (name, machine) in names.iter().zip(&mut machines) {
        let uid = owners.get(name.as_str()).context("a Machine is missing")?;
        machine["metadata"]["ownerReferences"][0]["uid"] = json!(uid);
    }
    send(&["create"], &machines).map(drop)
}

fn wait_until_settled(management: &Kubectl, count: u32) -> Result<()> {
    let show = format!(r#"--output=jsonpath={{range .items[*]}}{REASONS}{{"\n"}}{{end}}"#);
    wait_for("the KKMachines to be settled", TIMEOUT, || {
        let states = management.kubectl(&["get", "kkmachines", &show])?;
        let settled = states.lines().filter(|state| *state == SETTLED).count();
        let other = states.lines().find(|state| *state != SETTLED);
        ensure!(
            settled == count as usize,
            "{settled} are, and another says {other:?}"
        );
        Ok(())
    })
}
