//! Has kubeadm confirm that the imported images are all that it needs. Our own list is a table,
//! which a patch release may outdate, and bootstrap data that has failed never runs again.

use keyway_sdk::{Command, Machine, Problem, Result};

use crate::{Cx, check, release};

const WANTED: &str = "/usr/local/bin/kubeadm config images list";
const PRESENT: &str = "/usr/local/bin/crictl images --output json";
pub const QUERIES: [&str; 2] = [WANTED, PRESENT];

/// Whether there is something to confirm once kubeadm is installed.
pub fn applies(cx: &Cx) -> bool {
    !cx.image_archives.is_empty() && !check::skips(cx, "images")
}

pub fn confirm_images(cx: &Cx, machine: &dyn Machine) -> Result<()> {
    let list = Command::new(WANTED)
        .args(["--kubernetes-version", &cx.kubernetes()?.tag()])
        .args(["--image-repository", &release::repository(cx)?]);
    let [wanted, present] = machine.query([list, Command::new(PRESENT)])?;
    if let Some(failed) = [&wanted, &present].into_iter().find(|answer| !answer.ok()) {
        let cause = format!("the images cannot be listed: {}", failed.complaint());
        return Err(Problem::new(cause, "put that right, or add `images` to skipChecks").retry());
    }
    // Whoever names a tag here has given it to kubeadm too, in a file that we do not see.
    let has_own_tag = |image: &str| {
        let name = image
            .rsplit('/')
            .next()
            .and_then(|last| last.split(':').next());
        name.is_some_and(|name| cx.named_version(name, None).is_some())
    };
    let missing: Vec<&str> = (wanted.stdout.lines())
        .filter(|image| !has_own_tag(image) && !present.stdout.contains(&format!("\"{image}\"")))
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(Problem::new(
        format!(
            "the image archive lacks what kubeadm needs: {}",
            missing.join(", ")
        ),
        format!(
            "run `keyway artifacts pull` again, adding `--image {}`",
            missing.join(" --image ")
        ),
    ))
}
