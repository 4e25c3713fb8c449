//! The floor: a provider that does only the unavoidable, with no check, checksum or recovery.
//!
//! As soon as a KKMachine exists it sends the files down one OpenSSH connection as one tar
//! stream and starts the runtime. It runs the bootstrap data the moment that exists.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use keyway_lab::Lab;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::config::Kubeconfig;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::SetOnce;

use crate::payload::{CLUSTER, Payload};
use crate::session::Session;

const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";

/// It works until this is dropped.
pub struct Floor {
    _runtime: tokio::runtime::Runtime,
}

#[derive(Clone, Copy)]
enum Kind {
    KKCluster,
    KKMachine,
    Machine,
}

impl Floor {
    pub fn start(lab: &Lab, payload: &Payload, instances: &[Value]) -> Result<Self> {
        let session = |instance| Session::new(lab, payload, instance);
        let sessions = instances.iter().map(session).collect();
        let kubeconfig = Kubeconfig::read_from(lab.management()?.kubeconfig())?;
        // Threads take their network namespace from the one that starts them.
        let start = move || {
            lab.enter()?;
            let runtime = tokio::runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .enable_all()
                .build()?;
            runtime.spawn(async move { report(provide(kubeconfig, sessions).await) });
            Ok(Self { _runtime: runtime })
        };
        std::thread::scope(|scope| scope.spawn(start).join())
            .ok()
            .context("the floor did not start")?
    }
}

async fn provide(kubeconfig: Kubeconfig, mut free: VecDeque<Session>) -> Result<()> {
    let client = Client::try_from(kubeconfig)?;
    let ours = |kind| api(&client, "infrastructure.cluster.x-k8s.io", "v1beta1", kind);
    let (kk_clusters, kk_machines) = (ours("KKCluster"), ours("KKMachine"));
    let machines = api(&client, "cluster.x-k8s.io", "v1beta2", "Machine");
    let watch = |(kind, api): (Kind, &Api<DynamicObject>)| {
        watcher(api.clone(), watcher::Config::default())
            .applied_objects()
            .map_ok(move |object| (kind, object))
            .boxed()
    };
    let kinds = [
        (Kind::KKCluster, &kk_clusters),
        (Kind::KKMachine, &kk_machines),
        (Kind::Machine, &machines),
    ];
    let mut objects = stream::select_all(kinds.map(watch));
    let mut seen = HashSet::new();
    // The name of each KKMachine's bootstrap Secret, once its Machine has one.
    let mut secrets = HashMap::<String, Arc<SetOnce<String>>>::new();
    while let Some((kind, object)) = objects.try_next().await? {
        let (name, spec) = (object.name_any(), &object.data["spec"]);
        match kind {
            Kind::Machine => {
                let owned = spec["infrastructureRef"]["name"].as_str();
                if let Some((owned, secret)) =
                    owned.zip(spec["bootstrap"]["dataSecretName"].as_str())
                {
                    secrets
                        .entry(owned.into())
                        .or_default()
                        .set(secret.into())
                        .ok();
                }
            }
            _ if !seen.insert(object.uid()) => {}
            Kind::KKCluster => {
                let endpoint =
                    json!({"host": spec["controlPlaneLoadBalancer"]["host"], "port": 6443});
                finish(
                    &kk_clusters,
                    &name,
                    json!({"controlPlaneEndpoint": endpoint}),
                )
                .await?;
            }
            Kind::KKMachine => {
                // The first host is the endpoint, and a worker's KKMachine may be seen first.
                let session = match object.labels().contains_key(CONTROL_PLANE) {
                    true => free.pop_front(),
                    false => free.pop_back(),
                };
                let session = session.context("no host is left")?;
                let secret = secrets.entry(name.clone()).or_default().clone();
                let work = provision(kk_machines.clone(), name, session, secret);
                tokio::spawn(async { report(work.await) });
            }
        }
    }
    Ok(())
}

async fn provision(
    kk_machines: Api<DynamicObject>,
    name: String,
    session: Session,
    secret: Arc<SetOnce<String>>,
) -> Result<()> {
    let host = session.host.clone();
    let (send_script, script) = mpsc::channel();
    let session = tokio::task::spawn_blocking(move || session.run(|| Ok(script.recv()?)));
    let secrets = Api::<Secret>::default_namespaced(kk_machines.clone().into_client());
    let data = secrets.get(secret.wait().await).await?.data;
    let data = data
        .and_then(|mut data| data.remove("value"))
        .context("no bootstrap data")?;
    let data = String::from_utf8(data.0)?.replace("{{ ds.meta_data.local_hostname }}", &host);
    send_script.send(as_script(&data)?)?;
    session.await??;
    finish(
        &kk_machines,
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
