//! The registry's login, and images that kubeadm could not pull by itself.

use keyway_sdk::runtime::{self, IMAGE_FOLDER};
use keyway_sdk::{Changes, Command, Machine, Result, json};

use crate::Cx;

/// dockerd keeps no logins. kubelet reads them from config.json in its own folder.
const KUBELET_FOLDER: &str = "/var/lib/kubelet";
const LOAD: &str = "docker load --input";
const PULL: &str = "docker --config /var/lib/kubelet pull";
pub const RUNS: [&str; 2] = [LOAD, PULL];
pub const PATHS: [&str; 2] = [KUBELET_FOLDER, IMAGE_FOLDER];

pub fn apply(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    let logged_in = write_login(cx, machine, out)?;
    out.remove_stale(cx, KUBELET_FOLDER);
    if cx.is_reconfiguring() {
        return Ok(());
    }
    for path in runtime::place_image_archives(cx, out) {
        out.run_watching(
            &format!("load {path}"),
            Command::new(LOAD).arg(&path).timeout(1800),
            vec![path],
        );
    }
    // kubeadm sends no login with its pulls.
    if logged_in.is_some() && cx.image_archives.is_empty() {
        let images = cx.exports.images.iter();
        for image in images.filter(|image| image.split('/').next() == logged_in) {
            out.run(
                &format!("pull {image}"),
                Command::new(PULL).arg(image).timeout(1800),
            );
        }
    }
    Ok(())
}

/// Gives the host of the private registry, if there is a login for it.
fn write_login<'a>(
    cx: &'a Cx,
    machine: &dyn Machine,
    out: &mut Changes,
) -> Result<Option<&'a str>> {
    let Some(login) = runtime::login(&cx.request.registry, machine)? else {
        return Ok(None);
    };
    let auth = json!({ "username": login.username, "password": login.password });
    let logins = json!({ "auths": { login.host: auth } });
    out.reserve(&[KUBELET_FOLDER]);
    out.write_secret(
        &format!("{KUBELET_FOLDER}/config.json"),
        format!("{logins:#}\n"),
    );
    Ok(Some(login.host))
}
