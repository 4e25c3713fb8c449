//! Starts a provider, and stops it.

use std::sync::Arc;
use std::time::Duration;

use keyway_engine::Engine;
use kube::Client;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::context::Context;
use crate::dispatch::reconcile;
use crate::lease::Leadership;
use crate::probes::{Monitor, Phase};
use crate::runtime::{Queue, lock};
use crate::{Options, management_config, metrics, update};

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
    #[error("cannot listen on the address of {flag}: {cause}")]
    Listen {
        flag: &'static str,
        cause: std::io::Error,
    },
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
                "create the namespace that --controller-namespace names, and apply the provider's RBAC"
            }
            Self::LeaseLost => "start the controller again; it carries on where it stopped",
            Self::Listen { .. } => "give that flag a free port at an address of this machine",
            Self::Signals(_) => "check the limit on open files",
        }
    }
}

/// Runs the infrastructure provider until SIGTERM or SIGINT. After an error, the process must end
/// at once: another controller may have taken over.
pub async fn run(options: Options, engine: Engine) -> Result<(), Error> {
    let Some(replica) = Replica::connect(options).await? else {
        return Ok(());
    };
    tokio::select! {
        ended = replica.lead("keyway", look_after_machines(&replica, engine)) => ended,
        // The hooks' Service leads to every replica, not only to the leader.
        cause = update::serve(&replica.client, &replica.options) => {
            Err(Error::Listen { flag: "--hook-port", cause })
        }
    }
}

/// Like [`run`], for a provider that needs only a client and may be dropped at any moment.
/// `lease` sets it apart from other providers.
pub async fn run_provider(
    options: Options,
    lease: &str,
    provider: impl AsyncFnOnce(Client, Options),
) -> Result<(), Error> {
    let Some(replica) = Replica::connect(options).await? else {
        return Ok(());
    };
    let work = async {
        replica.start_working();
        let provider = provider(replica.client.clone(), replica.options.clone());
        replica.stop.run_until_cancelled(provider).await;
    };
    replica.lead(lease, work).await
}

async fn look_after_machines(replica: &Replica, engine: Engine) {
    let (options, client) = (replica.options.clone(), replica.client.clone());
    let (queue, requests) = Queue::new();
    let cx = Arc::new(Context::new(options, client, engine, Arc::new(queue)));
    let work = async {
        replica.monitor.enter(Phase::FillingCaches);
        cx.filled().await;
        metrics::register(&mut lock(&replica.monitor.registry), cx.clone());
        replica.start_working();
        cx.queue
            .work(requests, |task| metrics::timed(reconcile(cx.clone(), task)))
            .await;
    };
    tokio::select! {
        () = cx.watch() => {}
        () = work => {}
        () = replica.stop.cancelled() => {}
    }
    if timeout(SHUTDOWN, cx.jobs.shut_down()).await.is_err() {
        tracing::warn!("some jobs were cut off; they carry on at the next start");
    }
}

/// This process, as one of a provider's replicas.
struct Replica {
    options: Options,
    client: Client,
    monitor: Arc<Monitor>,
    /// Cancelled when a signal asks for the end.
    stop: CancellationToken,
}

impl Replica {
    /// Gives `None` if a signal comes first.
    async fn connect(options: Options) -> Result<Option<Self>, Error> {
        let monitor = Monitor::start(&options).await?;
        let stop = on_signal(monitor.clone())?;
        let connect = async {
            let config = management_config().await;
            let client = Client::try_from(config.map_err(kube::Error::InferConfig)?)?;
            client.apiserver_version().await.map(|_| client)
        };
        let client = stop.run_until_cancelled(connect).await.transpose()?;
        Ok(client.map(|client| Self {
            options: options.normalised(),
            client,
            monitor,
            stop,
        }))
    }

    /// Does `work`, under the lease if the options ask for one.
    async fn lead(&self, lease: &str, work: impl Future<Output = ()>) -> Result<(), Error> {
        if !self.options.leader_elect {
            work.await;
            return Ok(());
        }
        let election = async {
            let leadership = Leadership::stand(&self.client, lease, &self.options).await?;
            self.monitor.enter(Phase::WaitingForLease);
            leadership.won().await;
            Ok::<_, Error>(leadership)
        };
        let Some(leadership) = self.stop.run_until_cancelled(election).await.transpose()? else {
            return Ok(());
        };
        tokio::select! {
            () = work => {}
            () = leadership.lost() => return Err(Error::LeaseLost),
        }
        leadership.resign().await;
        Ok(())
    }

    fn start_working(&self) {
        self.monitor.enter(Phase::Working);
        tracing::info!("the controller is running");
    }
}

fn on_signal(monitor: Arc<Monitor>) -> std::io::Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = CancellationToken::new();
    let told = stop.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping");
        monitor.enter(Phase::Stopping);
        told.cancel();
    });
    Ok(stop)
}
