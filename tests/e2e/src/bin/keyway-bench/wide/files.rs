//! A node's real files, in a lab of their own; and then with a kubelet of ten times its size.

use std::fs::{self, File};

use anyhow::{Context, Result, ensure};
use keyway_e2e::{Cli, version};
use keyway_lab::{Lab, sha256};

use super::cost::Cost;
use super::ground::{ensure_bare, ensure_changes, ensure_on, ensure_prepared, keyway, remove};
use super::table::Table;
use crate::stage::{Link, Stage};

pub fn run(table: &mut Table) -> Result<()> {
    let stage = Stage::new(1, Link::Direct)?;
    let (lab, hosts) = (&stage.lab, &stage.hosts);
    let cli = Cli::new(lab, hosts)?;
    let kubelet = lab.mirror()?.path_of("kubelet")?;
    for factor in [1, 10] {
        let bytes = pad(lab, &kubelet, factor)?;
        let size = format!("a kubelet of {} MB", bytes / 1_000_000);
        let mut time = |case, command| {
            stage.wait_for_the_disk()?;
            let (cost, report) = Cost::of(&command)?;
            table.add(case, &size, cost);
            anyhow::Ok(report)
        };

        remove(lab, "state")?;
        time(
            "`apply` of real files, cold cache",
            cli.command("apply", &[])?,
        )?;
        ensure_prepared(hosts)?;
        ensure_on(
            hosts,
            &format!("test $(wc -c </usr/local/bin/kubelet) = {bytes}"),
        )?;
        let again = cli.command("apply", &["--output=json"])?;
        ensure_changes(&time("a second `apply` of them", again)?, hosts, false)?;
        time("`reset` of them", cli.command("reset", &["--purge"])?)?;
        ensure_bare(hosts)?;

        remove(lab, "state")?;
        let folder = lab.dir().join("pulled");
        for case in ["`artifacts pull`, cold cache", "a second `artifacts pull`"] {
            let mut pull = keyway(&cli, lab, &["artifacts", "pull", "-f", &cli.manifests()?]);
            pull.args(["--kubernetes-version", &version(), "--to"])
                .arg(&folder);
            time(case, pull)?;
            let pulled = fs::metadata(folder.join(kubelet.trim_start_matches('/')))?.len();
            ensure!(pulled == bytes, "the folder's kubelet has {pulled} bytes");
            fs::metadata(folder.join(format!("images/images-{}-amd64.tar", version())))?;
        }
        remove(lab, "pulled")?;
    }
    Ok(())
}

/// Makes one of the mirror's files `factor` times as long, with zeros, and gives its length.
fn pad(lab: &Lab, path: &str, factor: u64) -> Result<u64> {
    let (mirror, tree) = (lab.mirror()?, lab.dir().join("padded"));
    let (folder, name) = path.rsplit_once('/').context("it has no folder")?;
    let (file, contents) = (tree.join(name), mirror.read(path)?);
    let bytes = contents.len() as u64 * factor;
    fs::create_dir_all(&tree)?;
    fs::write(&file, contents)?;
    File::options().write(true).open(&file)?.set_len(bytes)?;
    mirror.put(&format!("{path}.sha256"), sha256(File::open(file)?)?);
    mirror.add_tree(folder, &tree)?;
    Ok(bytes)
}
