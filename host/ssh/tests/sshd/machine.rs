//! A lab host with a user, and the checks that many tests share.

use std::{cell::Cell, fs, path::PathBuf, sync::Mutex, time::Duration};

use keyway_lab::{Host, Lab};
use keyway_ssh::{Command, Connector, Error, HostKeys, KeyRecorder, Login, Part, Shell, Target};

/// The password of the user `ops`.
pub const PASSWORD: &str = r#" it's "$HOME" \n `pässwörd` %s! "#;

pub struct Machine {
    pub host: Host,
    pub lab: Lab,
    next_port: Cell<u16>,
}

impl Machine {
    /// Boots a host where root and `ops` have the lab's key and `ops` needs a password for sudo.
    /// This thread joins the lab's network.
    pub fn boot(packages: &[&str]) -> Self {
        let lab = Lab::new().unwrap();
        let host = lab.host_with("node", packages).unwrap();
        lab.enter().unwrap();
        let machine = Self {
            host,
            lab,
            next_port: Cell::new(2200),
        };
        machine.write("/root/account", format!("ops:{PASSWORD}\n"));
        machine.sh(
            "useradd -m -s /bin/bash ops; chpasswd </root/account; rm /root/account
            cp -r /root/.ssh /home/ops; chown -R ops: /home/ops",
        );
        machine.sudoers("ops ALL=(ALL) ALL");
        machine
    }

    pub fn sh(&self, script: &str) -> String {
        self.host.sh(script).unwrap()
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        self.host.write(path, contents).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        String::from_utf8(self.host.read(path).unwrap()).unwrap()
    }

    pub fn sudoers(&self, rules: &str) {
        self.write("/etc/sudoers.d/test", format!("{rules}\n"));
    }

    /// Root by key, with the host key pinned.
    pub fn root(&self) -> Target {
        let key = fs::read_to_string(self.lab.private_key()).unwrap();
        Target {
            address: self.host.address().to_string(),
            port: 22,
            login: Login {
                user: "root".into(),
                private_key: Some(key.into()),
                ..Login::default()
            },
            host_keys: HostKeys::Pinned(self.host.host_key().unwrap()),
            timeout: Duration::from_secs(30),
            bastion: None,
        }
    }

    /// `ops` by key, with this password for sudo.
    pub fn ops(&self, password: Option<&str>) -> Target {
        let mut target = self.root();
        target.login.user = "ops".into();
        target.login.password = password.map(Into::into);
        target
    }

    /// Starts another sshd and returns its port. It has no SFTP and no `AcceptEnv`.
    pub fn sshd(&self, settings: &str) -> u16 {
        let port = self.next_port.replace(self.next_port.get() + 1);
        let config = format!("{settings}\nPort {port}\nUsePAM yes\nPidFile /run/sshd{port}.pid\n");
        self.write(&format!("/etc/ssh/{port}"), config);
        self.sh(&format!(
            "/usr/sbin/sshd -f /etc/ssh/{port} -E /var/log/sshd{port}.log
            timeout 30 sh -c 'until [ -s /run/sshd{port}.pid ]; do sleep .02; done'"
        ));
        port
    }

    /// How many lines of the log of the sshd on `port` hold `text`.
    pub fn logged(&self, port: u16, text: &str) -> usize {
        self.read(&format!("/var/log/sshd{port}.log"))
            .matches(text)
            .count()
    }

    /// A local file with every byte value, and its hash.
    pub fn file(&self, size: usize) -> (PathBuf, String) {
        let path = self.lab.dir().join(format!("file{size}"));
        let mut bytes = (0..=255)
            .chain(*b"\r\n~.\n")
            .collect::<Vec<u8>>()
            .repeat(size / 256 + 1);
        bytes.truncate(size);
        fs::write(&path, &bytes).unwrap();
        (
            path,
            hex::encode(ring::digest::digest(&ring::digest::SHA256, &bytes)),
        )
    }

    /// Logs in, and checks that the shell is root's and carries any bytes both ways.
    pub async fn works(&self, target: &Target) {
        let shell = connect(target)
            .await
            .unwrap_or_else(|error| panic!("{error}"));
        let (file, sha256) = self.file(300_000);
        let stdin = fs::read(&file).unwrap();
        let script =
            "id -u\numask\necho \"$PATH\"\nenv -u _ -u SHLVL | cut -d= -f1 | sort | xargs\ncat >&2";
        let command = Command {
            stdin: stdin.clone().into(),
            ..Command::new(["sh", "-c", script])
        };
        let (output, uploaded) = tokio::join!(
            shell.run(command),
            shell.upload(&file, "/root/file", &sha256, Part::Replace)
        );
        let output = output.unwrap();
        uploaded.unwrap();
        assert_eq!(
            String::from_utf8_lossy(&output.stdout),
            "0\n0022\n/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\nHOME LC_ALL LOGNAME PATH PWD USER\n"
        );
        assert!(output.stderr == stdin);
        shell.close().await;
        let file = self.sh("stat -c '%a %U' /root/file; sha256sum </root/file; rm /root/file; ls /run | grep keyway || true");
        assert_eq!(file, format!("600 root\n{sha256}  -"));
    }
}

/// Keeps the keys that it is given.
#[derive(Default)]
pub struct Recorder {
    pub keys: Mutex<Vec<String>>,
    pub broken: bool,
}

#[async_trait::async_trait]
impl KeyRecorder for Recorder {
    async fn record(&self, address: &str, port: u16, key: &str) -> Result<(), String> {
        self.keys
            .lock()
            .unwrap()
            .push(format!("{address} {port} {key}"));
        if self.broken {
            Err("the disk is full".into())
        } else {
            Ok(())
        }
    }
}

/// Connects with no memory of earlier refusals.
pub async fn connect(target: &Target) -> Result<Shell, Error> {
    let target = target.clone();
    // Spawned, which also shows that the future is Send.
    tokio::spawn(async move {
        Connector::default()
            .connect(&target, &Recorder::default())
            .await
    })
    .await
    .unwrap()
}

pub async fn logs_in(target: &Target) {
    let shell = connect(target)
        .await
        .unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(
        shell.run(Command::new(["id", "-u"])).await.unwrap().stdout,
        b"0\n"
    );
}

pub async fn refused(target: &Target, reason: &str, cause: &str) -> Error {
    let error = connect(target).await.unwrap_err();
    assert!(
        error.reason() == reason && error.to_string().contains(cause),
        "{}: {error}",
        error.reason()
    );
    error
}
