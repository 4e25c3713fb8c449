//! Ends the containers, then clears what dockerd has left in the kernel.

use keyway_sdk::network::Leftovers;
use keyway_sdk::{Changes, Command, Machine, Result};

use crate::{Cx, cri, daemon};

pub const LIST: &str = "docker ps --all --quiet";
pub const REMOVE: &str = "docker rm --force --volumes";

pub const LEFTOVERS: Leftovers = Leftovers {
    record: "/var/lib/keyway-docker/network-before",
    links: &["docker0"],
    namespaces: &[],
    tables: &["docker-bridges"],
    chains: &["DOCKER*"],
};

pub fn reset(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    if cx.round > 0 {
        let [before] = machine.read([LEFTOVERS.record])?;
        return before.map_or(Ok(()), |before| LEFTOVERS.clear(machine, &before, out));
    }
    let ours = cx.manages(daemon::UNIT);
    if !ours && !cx.manages(cri::UNIT) && !cx.progress.adopted {
        return Ok(());
    }
    // A dockerd that was there before keeps all but the containers of Kubernetes.
    let filter = (!ours).then_some("--filter=label=io.kubernetes.docker.type");
    let [containers] = machine.query([Command::new(LIST).args(filter)])?;
    if let Some(ids) = containers.text().filter(|ids| !ids.is_empty()) {
        out.run("remove-containers", Command::new(REMOVE).args(ids.lines()));
    }
    if ours {
        out.stop(cri::SERVICE);
        out.stop(daemon::SERVICE);
        out.again();
    }
    Ok(())
}
