//! `cargo xtask demo`: three bare hosts become a cluster, which then stays up.

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use keyway_e2e::{Cluster, Controller, instance, program};
use keyway_lab::{Kubectl, Lab, Run, in_background, parts};
use serde_json::Value;

const HOSTS: [&str; 3] = ["control", "worker-1", "worker-2"];

fn main() -> ExitCode {
    in_background(demo).unwrap_or_else(|error| {
        eprintln!("demo: {error:#}");
        ExitCode::FAILURE
    })
}

fn demo(lab: &Lab) -> Result<Box<dyn Send>> {
    let hosts = timed("Booting three hosts that have only sshd", || {
        lab.hosts(&HOSTS)
    })?;
    timed("Starting a download mirror and an image registry", || {
        lab.mirror().and(lab.registry())
    })?;
    let management = timed("Starting a management cluster with Cluster API", || {
        lab.management()
    })?;
    let controller = timed("Starting Keyway", || Controller::install(lab))?;

    let instances: Vec<Value> = hosts.iter().map(instance).collect();
    let cluster = Cluster::from_template(lab, "demo", &instances, HOSTS.len() - 1)?;
    timed(
        "Applying deploy/templates/cluster-template-single.yaml",
        || {
            let start = Instant::now();
            cluster.apply()?;
            cluster.wait_until_running(HOSTS.len(), |machine, phase| {
                println!(
                    "  {:5.1} s  Machine {machine} is {phase}",
                    start.elapsed().as_secs_f64()
                );
            })
        },
    )?;
    let workload = timed("Adding a pod network, and waiting for Ready nodes", || {
        cluster.make_ready(&hosts)
    })?;
    timed("Calling a Service by name", || {
        let (client, server) = workload.check_service()?;
        println!("  a pod on {client} resolved the Service and reached it on {server}");
        Ok(())
    })?;

    println!("\nEach host's steps, from its KKInstance:");
    show_steps(management)?;
    println!(
        "\n{}\n",
        workload
            .command()
            .args(["get", "nodes", "--output=wide"])
            .run()?
    );
    let enter = format!("{} run {} --", program("keyway-lab")?.display(), lab.name());
    let kubectl = parts::kubernetes(parts::KUBERNETES)?.join("kubectl");
    println!("The cluster stays up, on a closed network. To use it:\n");
    for (alias, cluster, example) in [
        ("k", &*workload, "pods -A"),
        ("km", &**management, "machines,kkhosts"),
    ] {
        println!(
            "  alias {alias}='{enter} {} --kubeconfig {}'",
            kubectl.display(),
            cluster.kubeconfig().display()
        );
        println!("  {alias} get {example}\n");
    }
    println!("To remove it all: cargo xtask lab down {}", lab.name());
    Ok(Box::new(controller))
}

fn timed<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    println!("{what}");
    let start = Instant::now();
    let value = work()?;
    println!("  done in {:.1} s", start.elapsed().as_secs_f64());
    Ok(value)
}

fn show_steps(management: &Kubectl) -> Result<()> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    for instance in management.list("kkinstances")? {
        println!("  {}", text(&instance["spec"]["name"]));
        for step in instance["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|step| step["type"] != "Ready")
        {
            println!("    {}", text(&step["message"]));
        }
    }
    Ok(())
}
