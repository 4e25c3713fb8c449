//! A lab that outlives the command that started it.
//!
//! The command starts itself again as the lab's owner, and passes on what that prints until the
//! lab is ready. Until then the owner ends with the command, so Ctrl-C leaves nothing behind.

use std::env;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::Result;

use crate::lab::Lab;

const OWNER: &str = "KEYWAY_LAB_OWNER";
const READY: &str = "--- ready";

static DETACHED: AtomicBool = AtomicBool::new(false);

/// Runs `build` in the background, and returns once it has. Its lab stays until `down` ends it.
pub fn in_background(build: impl FnOnce(&Lab) -> Result<Box<dyn Send>>) -> Result<ExitCode> {
    if env::var_os(OWNER).is_none() {
        return start_owner();
    }
    thread::spawn(|| {
        io::stdin().read_to_end(&mut Vec::new()).ok();
        if !DETACHED.load(Ordering::SeqCst) {
            process::exit(1);
        }
    });
    let lab = Lab::new()?;
    let _kept = build(&lab)?;
    lab.stay_up(|| {
        DETACHED.store(true, Ordering::SeqCst);
        Ok(writeln!(io::stdout(), "{READY}")?)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn start_owner() -> Result<ExitCode> {
    let (reader, writer) = io::pipe()?;
    let mut owner = Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(OWNER, "1")
        .stdin(Stdio::piped())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()?;
    for line in BufReader::new(reader).lines() {
        match line?.as_str() {
            READY => return Ok(ExitCode::SUCCESS),
            line => writeln!(io::stdout(), "{line}")?,
        }
    }
    owner.wait()?;
    Ok(ExitCode::FAILURE)
}
