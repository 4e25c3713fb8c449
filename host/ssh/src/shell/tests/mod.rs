//! The shell program under the real dash and bash, over pipes and without root.

mod commands;
mod files;
mod lifetime;
mod scripts;

use std::{fs, os::unix::process::CommandExt, path::PathBuf, process::Stdio, time::Duration};

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};

use super::{Command, Output, Settings, Shell, request};

/// A folder that stands for a machine, and the shell that is its `sh`.
struct Machine {
    sh: &'static str,
    folder: TempDir,
}

/// Runs a test once for each shell.
async fn on_each_shell(test: impl AsyncFn(&Machine, Shell)) {
    for sh in ["dash", "bash"] {
        println!("under {sh}");
        let machine = Machine {
            sh,
            folder: TempDir::new().unwrap(),
        };
        fs::create_dir(machine.path("run")).unwrap();
        test(&machine, machine.shell().await).await;
    }
}

impl Machine {
    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder.path().display())
    }

    async fn loader(&self, nonce: &request::Nonce) -> impl AsyncRead + AsyncWrite + use<> {
        let mut command = std::process::Command::new(self.sh);
        command
            .arg0("sh")
            .args(["-c", &request::loader(), &nonce.word]);
        command
            .env_clear()
            .env("LC_ALL", "C")
            .env("PATH", "/usr/bin:/bin");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        // As under sshd, so that a test can signal all of it.
        command.process_group(0);
        let mut child = tokio::process::Command::from(command).spawn().unwrap();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        stdout.read_line(&mut String::new()).await.unwrap();
        let stream = tokio::io::join(stdout, child.stdin.take().unwrap());
        tokio::spawn(async move { child.wait().await });
        stream
    }

    async fn shell(&self) -> Shell {
        let nonce = request::Nonce::new();
        let settings = Settings {
            parent_folder: &self.path("run"),
            ..Settings::default()
        };
        Shell::start(self.loader(&nonce).await, (), nonce, &settings)
    }

    fn private_folders(&self) -> Vec<PathBuf> {
        fs::read_dir(self.path("run"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect()
    }

    /// A script that runs in this machine's folder.
    fn script(&self, script: &str) -> Command {
        Command::new(["sh", "-c", &format!("cd \"$0\"; {script}"), &self.path("")])
    }

    fn has(&self, name: &str) -> bool {
        fs::exists(self.path(name)).unwrap()
    }

    /// Whether the process whose id a script has written to `pid` runs.
    fn pid_runs(&self) -> bool {
        let pid = fs::read_to_string(self.path("pid")).unwrap_or_default();
        let stat = fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
        !pid.is_empty() && stat.is_ok_and(|stat| !stat.contains(") Z "))
    }
}

/// Text that is rich in what a shell would take for syntax.
const TEXT: &str =
    "([ -/:-@\\[-`{-~\\x01\\x7f\n\r\t\u{80}-\u{8f}]|\\$nl|\\$\\(id\\)|[^\\x00]){0,30}";

/// Runs until it is killed, with a child that ignores SIGTERM and writes its id to `pid`.
const STUBBORN: &str = "sh -c 'trap \"\" TERM; echo $$ >pid; exec sleep 300' & wait";

async fn eventually(condition: impl Fn() -> bool) {
    let waiting = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), waiting)
        .await
        .unwrap();
}

fn stdout(output: Result<Output, crate::Error>) -> String {
    let output = output.unwrap();
    assert_eq!(
        output.status,
        0,
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}
