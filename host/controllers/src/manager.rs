//! Starts the controllers, and stops them.

use std::sync::Arc;
use std::time::Duration;

use keyway_engine::Engine;
use kube::Client;
use tokio::signal::unix::{SignalKind, signal};

use crate::context::Context;
use crate::lease::Leadership;
use crate::runtime::{Next, Queue, Task};
use crate::{Options, cluster, host, machine, management_config, plugins};

/// How long jobs get to reach the end of a change. Kubernetes kills a Pod after 30 seconds.
const SHUTDOWN: Duration = Duration::from_secs(20);

/// Why the controller did not start, or had to stop.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach a management cluster: {0}")]
    Cluster(#[from] kube::Error),
    #[error("cannot set up leader election: {0}")]
    Lease(String),
    #[error("the leader's lease was lost or could not be renewed")]
    LeaseLost,
    #[error("cannot listen for signals: {0}")]
    Signals(#[from] std::io::Error),
}

impl Error {
    /// What to do about it.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Cluster(_) => {
                "set KUBECONFIG to the kubeconfig of a running cluster that has Cluster API"
            }
            Self::Lease(_) => {
                "create the namespace that --controller-namespace names, and apply deploy/rbac.yaml"
            }
            Self::LeaseLost => "start the controller again; it carries on where it stopped",
            Self::Signals(_) => "check the limit on open files",
        }
    }
}

/// Runs the controllers until SIGTERM or SIGINT. After an error, the process must end at once:
/// another controller may have taken over.
pub async fn run(options: Options, engine: Engine) -> Result<(), Error> {
    let options = options.normalised();
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let mut told_to_stop =
        async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    let start = async {
        let config = management_config().await;
        let client = Client::try_from(config.map_err(kube::Error::InferConfig)?)?;
        client.apiserver_version().await?;
        let leadership = if options.leader_elect {
            Some(Leadership::win(&client, &options).await?)
        } else {
            None
        };
        Ok::<_, Error>((client, leadership))
    };
    let (client, leadership) = tokio::select! {
        started = start => started?,
        () = told_to_stop() => return Ok(()),
    };

    let (queue, requests) = Queue::new();
    let cx = Arc::new(Context::new(options, client, engine, Arc::new(queue)));
    let work = async {
        cx.filled().await;
        tracing::info!("the controller is running");
        cx.queue
            .work(requests, |task| reconcile(cx.clone(), task))
            .await;
    };
    let serve = async {
        tokio::select! {
            () = cx.watch() => {}
            () = work => {}
            () = told_to_stop() => {}
        }
        tracing::info!("stopping");
        if tokio::time::timeout(SHUTDOWN, cx.jobs.shut_down())
            .await
            .is_err()
        {
            tracing::warn!("some jobs were cut off; they carry on at the next start");
        }
    };
    let Some(leadership) = leadership else {
        serve.await;
        return Ok(());
    };
    tokio::select! {
        () = serve => {}
        () = leadership.lost() => return Err(Error::LeaseLost),
    }
    leadership.resign().await;
    Ok(())
}

async fn reconcile(cx: Arc<Context>, task: Task) -> kube::Result<Next> {
    let reader = cx.queue.reader(task.clone());
    match &task {
        Task::Cluster(key) => cluster::reconcile(&cx, &reader, key).await,
        Task::Machine(key) => machine::reconcile(&cx, &reader, key).await,
        Task::Host(key) => host::reconcile(&cx, &reader, key).await,
        Task::ConfigMap(key) => plugins::reconcile(&cx, &reader, key).await,
    }
}
