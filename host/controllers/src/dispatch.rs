//! Which reconciles a task means, and in what order.

use std::sync::Arc;

use crate::context::Context;
use crate::runtime::{Next, Task};
use crate::{cluster, host, machine, plugins, takeover, update};

pub(crate) async fn reconcile(cx: Arc<Context>, task: Task) -> kube::Result<Next> {
    let (cx, reader) = (&cx, &cx.queue.reader(task.clone()));
    match &task {
        Task::Cluster(key) => Ok(soonest([
            takeover::reconcile_cluster(cx, reader, key).await?,
            cluster::reconcile(cx, reader, key).await?,
            update::reconcile_cluster(cx, reader, key).await?,
        ])),
        Task::Machine(key) => {
            if let takeover::Turn::Taken(next) = takeover::reconcile(cx, reader, key).await? {
                return Ok(next);
            }
            machine::reconcile(cx, reader, key).await
        }
        Task::Host(key) => host::reconcile(cx, reader, key).await,
        Task::Template(key) => machine::reconcile_template(cx, reader, key).await,
        Task::Secret(key) => cluster::reconcile_secret(cx, reader, key).await,
        Task::ConfigMap(key) => {
            cluster::reconcile_config_map(cx, reader, key).await?;
            plugins::reconcile(cx, reader, key).await
        }
    }
}

fn soonest(wishes: impl IntoIterator<Item = Next>) -> Next {
    wishes.into_iter().flatten().min()
}
