//! Runs docs/plugin-tutorial.md as its reader would.

use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use keyway_e2e::{checkout, program};
use keyway_lab::Run;

use super::project::equip;

/// Ends the page's lab if a command fails before the page does that.
const PREAMBLE: &str =
    "trap '[ $? = 0 ] || [ -z \"${LAB:-}\" ] || keyway-lab down \"$LAB\"' EXIT\n";
const AFTER_BLOCK: &str = "-- end of a block --";

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn the_tutorial_works_as_it_is_written() -> Result<()> {
    let page = fs::read_to_string(checkout("docs/plugin-tutorial.md"))?;
    let mut script = PREAMBLE.to_owned();
    // For each block of commands, the lines that the page shows of its output.
    let mut shown: Vec<&str> = Vec::new();
    for block in page.split("\n```").skip(1).step_by(2) {
        let (label, body) = block.split_once('\n').unwrap();
        match (label, label.split_once(" file=")) {
            ("sh", _) => {
                script += &format!("{body}\necho '{AFTER_BLOCK}'\n");
                shown.push("");
            }
            ("text", _) => *shown.last_mut().unwrap() = body,
            (_, Some((_, path))) => script += &format!("cat >{path} <<'END'\n{body}\nEND\n"),
            _ => panic!("a block labelled {label:?} would go untested"),
        }
    }
    assert!(shown.concat().contains("hello from a pod"));

    let folder = tempfile::tempdir()?;
    let mut path = vec![program("keyway")?.parent().unwrap().to_owned()];
    path.extend(env::split_paths(&env::var_os("PATH").unwrap()));
    let output = equip(&mut Command::new("sh"))?
        .args(["-euc", &script])
        .current_dir(folder.path())
        .env("PATH", env::join_paths(path)?)
        .env("KEYWAY_STATE_DIR", folder.path().join("state"))
        .run()?;
    assert_eq!(output.matches(AFTER_BLOCK).count(), shown.len());
    for (printed, shown) in output.split(AFTER_BLOCK).zip(shown) {
        for line in shown.lines() {
            assert!(
                printed.contains(line),
                "the page shows {line:?}, but the output is:\n{printed}"
            );
        }
    }
    Ok(())
}
