//! Large bootstrap documents, on a host that is prepared already.

use anyhow::{Result, ensure};
use keyway_e2e::Cli;

use super::cost::Cost;
use super::ground::Ground;
use super::table::Table;

const FOLDER: &str = "/opt/written";
const KIBIBYTE: usize = 1024;

pub fn run(ground: &Ground, table: &mut Table) -> Result<()> {
    let (host, cli) = (&ground.one()[0], Cli::new(ground.lab(), ground.one())?);
    for (size, kibibytes) in [("100 KiB", 100), ("1 MiB", 1024)] {
        for (case, files) in [
            ("bootstrap data with one file", 1),
            ("bootstrap data with files of 1 KiB", kibibytes),
        ] {
            cli.run("apply", &[])?;
            let data = cli.file("data", document(files, kibibytes / files))?;
            let (cost, _) = Cost::of_action(&cli, "apply", &["--bootstrap", &data])?;
            table.add(case, size, cost);
            let written = host.sh(&format!("cat {FOLDER}/* | wc -c"))?;
            let wanted = (kibibytes * KIBIBYTE).to_string();
            ensure!(written == wanted, "{written} bytes were written");
            cli.run("reset", &["--purge"])?;
        }
    }
    Ok(())
}

fn document(files: usize, kibibytes_each: usize) -> String {
    let line = format!("    {}\n", "x".repeat(63));
    let content = line.repeat(kibibytes_each * KIBIBYTE / 64);
    let entry = |number| format!("- path: {FOLDER}/{number}\n  content: |\n{content}");
    let entries: String = (0..files).map(entry).collect();
    format!("#cloud-config\nwrite_files:\n{entries}")
}
