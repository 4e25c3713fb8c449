//! A stand-in for the k3s binary, for labs that cannot get the real one. It reads k3s's
//! configuration strictly, and runs the lab's etcd, API server, containerd and kubelet from it.
//! `docs/k3s.md` says what it leaves out.

mod agent;
mod config;
mod etcd;
mod http;
mod join;
mod members;
mod pki;
mod programs;
mod runtime;
mod server;

use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::{env, fs, future};

use anyhow::{Context, Result, bail};
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Config;
use crate::programs::Programs;

const KUBECONFIG: &str = "/etc/rancher/k3s/k3s.yaml";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let programs = Programs::of_this_release()?;
    let words: Vec<String> = env::args().collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let config = match words[..] {
        [name, ref arguments @ ..] if name.ends_with("kubectl") => {
            let mut kubectl = programs.command("kubectl");
            let kubectl = kubectl.args(arguments).env("KUBECONFIG", KUBECONFIG);
            return Err(kubectl
                .env("KUBECACHEDIR", "/run/k3s/kubectl")
                .exec()
                .into());
        }
        [_, "--version"] => {
            println!("k3s version {} (stand-in)", programs.version());
            return Ok(());
        }
        [_, role @ ("server" | "agent"), ref flags @ ..] => Config::read(role == "server", flags)?,
        _ => bail!("the stand-in knows only server, agent, kubectl and --version"),
    };
    #[expect(deprecated, reason = "ring is the one crypto library linked")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let mut terminate = signal(SignalKind::terminate())?;
    let outcome = tokio::select! {
        outcome = run(&config, &programs) => outcome,
        ended = programs.first_to_end() => Err(ended),
        _ = terminate.recv() => Ok(()),
    };
    programs.stop();
    etcd::mark_if_removed(&config, &programs)?;
    outcome
}

async fn run(config: &Config, programs: &Programs) -> Result<()> {
    if config.is_server {
        let api = server::start(config, programs).await?;
        tell_systemd()?;
        members::manage(&api).await
    } else {
        let files = join::fetch(config).await?;
        agent::start(config, programs, &files, config.required("server")?).await?;
        tell_systemd()?;
        future::pending().await
    }
}

fn tell_systemd() -> Result<()> {
    eprintln!("k3s is up and running");
    if let Some(socket) = env::var_os("NOTIFY_SOCKET") {
        UnixDatagram::unbound()?.send_to(b"READY=1\n", socket)?;
    }
    Ok(())
}

/// Writes a file and the folders above it, and gives its path.
fn write(path: &str, content: impl AsRef<[u8]>) -> Result<String> {
    fs::create_dir_all(Path::new(path).parent().context("a file has a folder")?)?;
    fs::write(path, content).with_context(|| format!("cannot write {path}"))?;
    Ok(path.into())
}
