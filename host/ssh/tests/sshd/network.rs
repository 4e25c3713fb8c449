use std::time::Duration;

use keyway_lab::Bandwidth;
use keyway_ssh::{Command, Part, Target};

use crate::machine::*;

const LOCK: &str = "/run/lock/keyway";
const LONG: Duration = Duration::from_secs(60);
const NOTHING_IS_LEFT: &str =
    "! ls -d /run/keyway* && ! ps -e -o args | grep -E '^cat|^sleep|keyway[0-9a-f]{16}'";

async fn until(machine: &Machine, condition: &str) {
    let waiting = async {
        while machine.host.sh(condition).is_err() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    assert!(
        tokio::time::timeout(LONG, waiting).await.is_ok(),
        "never true: {condition}\n{}",
        machine.sh("ps -e -o stat,args | cut -c -100")
    );
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn ipv6_works_and_closed_or_silent_ports_are_unreachable() {
    let machine = Machine::boot(&[]);
    let v6 = machine.host.address_v6();
    for address in [v6.to_string(), format!("[{v6}]")] {
        logs_in(&Target {
            address,
            ..machine.root()
        })
        .await;
    }
    refused(
        &Target {
            port: 9,
            ..machine.root()
        },
        "Unreachable",
        "connection refused",
    )
    .await;
    let relay = machine
        .lab
        .relay(&machine.host, Duration::ZERO, None)
        .unwrap();
    relay.go_silent();
    let silent = Target {
        port: relay.port(),
        timeout: Duration::from_millis(100),
        ..machine.root()
    };
    refused(&silent, "Unreachable", "no answer within 100ms").await;
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn a_large_upload_needs_no_sftp_and_lets_commands_pass() {
    let machine = Machine::boot(&[]);
    machine.sh("rm /usr/bin/scp");
    let shell = connect(&Target {
        port: machine.sshd("MaxSessions 1"),
        ..machine.ops(Some(PASSWORD))
    })
    .await
    .unwrap();
    let (file, sha256) = machine.file(100_000_000);
    let watch = "until [ -s /root/big.part ]; do sleep .01; done";
    let (uploaded, size) = tokio::join!(
        shell.upload(&file, "/root/big", &sha256, Part::Resume),
        async {
            shell.run(Command::new(["sh", "-c", watch])).await.unwrap();
            shell
                .run(Command::new(["stat", "-c", "%s", "/root/big.part"]))
                .await
                .unwrap()
                .stdout
        }
    );
    uploaded.unwrap();
    assert!(
        String::from_utf8(size)
            .unwrap()
            .trim()
            .parse::<u32>()
            .unwrap()
            < 100_000_000
    );
    assert_eq!(machine.sh("sha256sum </root/big"), format!("{sha256}  -"));
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn a_slow_link_gets_gzip_if_the_machine_has_it() {
    let machine = Machine::boot(&[]);
    let relay = machine
        .lab
        .relay(
            &machine.host,
            Duration::ZERO,
            Some(&Bandwidth::megabits(32)),
        )
        .unwrap();
    let target = Target {
        port: relay.port(),
        ..machine.root()
    };
    let sent = async |size| {
        let (shell, (file, sha256)) = (connect(&target).await.unwrap(), machine.file(size));
        shell
            .upload(&file, "/root/file", &sha256, Part::Replace)
            .await
            .unwrap();
        shell.stats().bytes_sent
    };
    assert!(sent(12_000_000).await < 9_000_000);
    machine.sh("rm /bin/gzip");
    assert!(sent(8_000_000).await > 8_000_000);
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn after_a_cut_the_jobs_are_dead_the_lock_is_free_and_the_upload_resumes() {
    let machine = Machine::boot(&[]);
    let relay = machine
        .lab
        .relay(
            &machine.host,
            Duration::ZERO,
            Some(&Bandwidth::megabits(64)),
        )
        .unwrap();
    let (file, sha256) = machine.file(8_000_000);
    for defaults in ["!requiretty", "requiretty"] {
        println!("{defaults}");
        machine.sudoers(&format!("ops ALL=(ALL) ALL\nDefaults {defaults}"));
        let first = connect(&Target {
            port: relay.port(),
            ..machine.ops(Some(PASSWORD))
        })
        .await
        .unwrap();
        let second = connect(&machine.root()).await.unwrap();
        assert!(first.lock(LOCK, Duration::ZERO).await.unwrap());
        assert!(!second.lock(LOCK, Duration::ZERO).await.unwrap());
        let (ran, uploaded, ()) = tokio::join!(
            first.run(Command::new(["sleep", "1234"])),
            first.upload(&file, "/root/file", &sha256, Part::Resume),
            async {
                until(&machine, "test $(stat -c %s /root/file.part) -gt 1000000").await;
                relay.cut();
            }
        );
        assert!(
            ran.unwrap_err().is_connection_lost() && uploaded.unwrap_err().is_connection_lost()
        );
        assert!(second.lock(LOCK, LONG).await.unwrap());
        second
            .upload(&file, "/root/file", &sha256, Part::Resume)
            .await
            .unwrap();
        assert!(second.stats().bytes_sent < 7_100_000);
        second.close().await;
        assert_eq!(machine.sh("ls /root; rm /root/file"), "file");
        until(&machine, NOTHING_IS_LEFT).await;
    }
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn sudo_ends_after_a_cut_though_its_terminal_is_full() {
    let machine = Machine::boot(&[]);
    machine.sudoers("ops ALL=(ALL) ALL\nDefaults requiretty, use_pty");
    let relay = machine
        .lab
        .relay(&machine.host, Duration::ZERO, None)
        .unwrap();
    let holder = connect(&machine.root()).await.unwrap();
    assert!(holder.lock(LOCK, Duration::ZERO).await.unwrap());
    let shell = connect(&Target {
        port: relay.port(),
        ..machine.ops(Some(PASSWORD))
    })
    .await
    .unwrap();
    // A shell that waits for the lock reads nothing.
    let unread = Command {
        stdin: vec![0; 1_000_000].into(),
        ..Command::new(["true"])
    };
    let (locked, ..) = tokio::join!(shell.lock(LOCK, LONG), shell.run(unread), async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        relay.cut();
    });
    assert!(locked.unwrap_err().is_connection_lost());
    holder.close().await;
    until(&machine, NOTHING_IS_LEFT).await;
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn when_packets_vanish_both_sides_notice_while_an_idle_shell_lives_on() {
    let machine = Machine::boot(&[]);
    let relay = machine
        .lab
        .relay(&machine.host, Duration::ZERO, None)
        .unwrap();
    let lost = connect(&Target {
        port: relay.port(),
        ..machine.ops(Some(PASSWORD))
    })
    .await
    .unwrap();
    let (idle, successor) = (
        connect(&machine.root()).await.unwrap(),
        connect(&machine.root()).await.unwrap(),
    );
    assert!(lost.lock(LOCK, Duration::ZERO).await.unwrap());
    relay.go_silent();
    let (ran, locked) = tokio::join!(lost.run(Command::new(["true"])), successor.lock(LOCK, LONG));
    assert!(ran.unwrap_err().is_connection_lost());
    assert!(locked.unwrap());
    assert_eq!(idle.run(Command::new(["true"])).await.unwrap().status, 0);
}

#[tokio::test]
#[ignore = "needs root: run by cargo xtask test"]
async fn a_full_disk_fails_the_upload_and_a_flood_does_not_fill_run() {
    let machine = Machine::boot(&[]);
    machine.sh("mount -t tmpfs -o size=1m none /mnt; mount -o remount,size=32m /run");
    let shell = connect(&machine.root()).await.unwrap();
    let (file, sha256) = machine.file(3_000_000);
    let error = shell
        .upload(&file, "/mnt/file", &sha256, Part::Resume)
        .await
        .unwrap_err();
    assert!(error.to_string().contains("No space left"), "{error}");
    assert_eq!(machine.sh("ls /mnt"), "");
    let flood = "head -c 50M /dev/zero; head -c 50M /dev/zero >&2; head -c 1M /dev/zero >/run/room";
    let output = shell.run(Command::new(["sh", "-ec", flood])).await.unwrap();
    assert_eq!((output.status, output.truncated), (0, true));
}
