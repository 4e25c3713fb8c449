//! The floor: a provider that does only the unavoidable, with no check, checksum or recovery.
//!
//! As soon as a KKMachine exists it sends the files down one OpenSSH connection as one tar
//! stream and starts the runtime. It runs the bootstrap data the moment that exists.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use keyway_lab::Lab;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::config::Kubeconfig;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::payload::{CLUSTER, Payload};

/// It works until this is dropped.
pub struct Floor {
    _runtime: tokio::runtime::Runtime,
}

/// A host, and the command that logs in to it.
struct Target {
    name: String,
    address: String,
    ssh: Command,
}

impl Floor {
    pub fn start(lab: &Lab, payload: &Payload, instances: &[Value]) -> Result<Self> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let target = |instance: &Value| {
            let mut ssh = lab.command("ssh");
            ssh.args([
                "-F/dev/null",
                "-oStrictHostKeyChecking=no",
                "-oUserKnownHostsFile=/dev/null",
                "-oLogLevel=error",
            ]);
            ssh.args([
                "-caes128-gcm@openssh.com",
                "-p",
                &instance["auth"]["port"].to_string(),
                "-i",
            ])
            .arg(lab.private_key());
            ssh.arg(format!("root@{}", text(&instance["address"])));
            ssh.arg(format!(
                "head -c {} | tar -xP && exec sh -e >/dev/null 2>&1",
                payload.size
            ));
            Target {
                name: text(&instance["name"]),
                address: text(&instance["address"]),
                ssh,
            }
        };
        let targets = instances.iter().map(target).collect();
        let kubeconfig = Kubeconfig::read_from(lab.management()?.kubeconfig())?;
        let payload = payload.clone();
        // Threads take their network namespace from the one that starts them.
        let start = move || {
            lab.enter()?;
            let runtime = tokio::runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .enable_all()
                .build()?;
            runtime.spawn(async move { report(provide(kubeconfig, payload, targets).await) });
            Ok(Self { _runtime: runtime })
        };
        std::thread::scope(|scope| scope.spawn(start).join())
            .ok()
            .context("the floor did not start")?
    }
}

async fn provide(kubeconfig: Kubeconfig, payload: Payload, mut free: Vec<Target>) -> Result<()> {
    let client = Client::try_from(kubeconfig)?;
    let ours = |kind| api(&client, "infrastructure.cluster.x-k8s.io", "v1beta1", kind);
    let (clusters, machines) = (ours("KKCluster"), ours("KKMachine"));
    let watch = |api: &Api<DynamicObject>, is_machine: bool| {
        watcher(api.clone(), watcher::Config::default())
            .applied_objects()
            .map_ok(move |object| (is_machine, object))
            .boxed()
    };
    let mut objects = stream::select(watch(&clusters, false), watch(&machines, true));
    let mut seen = HashSet::new();
    while let Some((is_machine, object)) = objects.try_next().await? {
        if !seen.insert(object.uid()) {
            continue;
        }
        if is_machine {
            // The control plane's Machine comes first, and so does its host.
            ensure!(!free.is_empty(), "no host is left");
            let work = provision(
                client.clone(),
                machines.clone(),
                object.name_any(),
                payload.clone(),
                free.remove(0),
            );
            tokio::spawn(async { report(work.await) });
        } else {
            let endpoint = json!({"host": object.data["spec"]["controlPlaneLoadBalancer"]["host"], "port": 6443});
            finish(
                &clusters,
                &object.name_any(),
                json!({"controlPlaneEndpoint": endpoint}),
            )
            .await?;
        }
    }
    Ok(())
}

async fn provision(
    client: Client,
    machines: Api<DynamicObject>,
    name: String,
    payload: Payload,
    target: Target,
) -> Result<()> {
    let Target {
        name: host,
        address,
        mut ssh,
    } = target;
    let (send_script, script) = mpsc::channel::<String>();
    let start = payload.start_script(&host, &address);
    let session = tokio::task::spawn_blocking(move || {
        let mut ssh = ssh.stdin(Stdio::piped()).spawn()?;
        let mut stdin = ssh.stdin.take().context("ssh has no input")?;
        io::copy(&mut File::open(&payload.archive)?, &mut stdin)?;
        stdin.write_all(start.as_bytes())?;
        stdin.write_all(script.recv()?.as_bytes())?;
        drop(stdin);
        ensure!(ssh.wait()?.success(), "the bootstrap data failed");
        Ok(())
    });

    let secret_name = |owner: DynamicObject| async {
        let spec = &{ owner }.data["spec"];
        let is_ours = spec["infrastructureRef"]["name"] == name;
        Ok(spec["bootstrap"]["dataSecretName"]
            .as_str()
            .filter(|_| is_ours)
            .map(String::from))
    };
    let owners = watcher(
        api(&client, "cluster.x-k8s.io", "v1beta2", "Machine"),
        watcher::Config::default(),
    );
    let secret = owners
        .applied_objects()
        .try_filter_map(secret_name)
        .boxed()
        .try_next()
        .await?
        .context("no Machine")?;
    let secret = Api::<Secret>::default_namespaced(client)
        .get(&secret)
        .await?;
    let data = secret
        .data
        .and_then(|mut data| data.remove("value"))
        .context("no bootstrap data")?;
    send_script.send(as_script(
        &String::from_utf8(data.0)?.replace("{{ ds.meta_data.local_hostname }}", &host),
    )?)?;
    session.await??;
    finish(
        &machines,
        &name,
        json!({"providerID": format!("kk:///{CLUSTER}/{host}")}),
    )
    .await
}

fn as_script(cloud_config: &str) -> Result<String> {
    #[derive(Deserialize)]
    struct CloudConfig {
        write_files: Vec<WriteFile>,
        runcmd: Vec<String>,
    }
    #[derive(Deserialize)]
    struct WriteFile {
        path: String,
        content: String,
    }
    let CloudConfig {
        write_files,
        runcmd,
    } = serde_saphyr::from_str(cloud_config)?;
    let mut script = String::new();
    for WriteFile { path, content } in write_files {
        let folder = path.rsplit_once('/').map_or("/", |(folder, _)| folder);
        script += &format!(
            "mkdir -p {folder}; printf %s {} >{path}\n",
            shlex::try_quote(&content)?
        );
    }
    Ok(script + &runcmd.join("\n") + "\n")
}

async fn finish(api: &Api<DynamicObject>, name: &str, spec: Value) -> Result<()> {
    let parameters = PatchParams::default();
    api.patch(name, &parameters, &Patch::Merge(json!({"spec": spec})))
        .await?;
    api.patch_status(
        name,
        &parameters,
        &Patch::Merge(json!({"status": {"initialization": {"provisioned": true}}})),
    )
    .await?;
    Ok(())
}

fn api(client: &Client, group: &str, version: &str, kind: &str) -> Api<DynamicObject> {
    Api::default_namespaced_with(
        client.clone(),
        &ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)),
    )
}

fn report(result: Result<()>) {
    if let Err(error) = result {
        eprintln!("the floor failed: {error:#}");
    }
}
