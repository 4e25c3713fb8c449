//! The promises of the lab's network, hosts and relays.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use keyway_lab::{GATEWAY, Host, Lab, Run, cache_dir, wait_for};

const PROGRAM: &str = env!("CARGO_BIN_EXE_keyway-lab");
const TIMEOUT: Duration = Duration::from_secs(60);

fn ssh(lab: &Lab, host: &Host, port: u16, script: &str) -> Result<String> {
    let known_hosts = lab.dir().join("known_hosts");
    fs::write(&known_hosts, format!("pinned {}\n", host.host_key()?))?;
    lab.command("ssh")
        .args(["-F/dev/null", "-oBatchMode=yes", "-oHostKeyAlias=pinned"])
        .arg(format!("-oUserKnownHostsFile={}", known_hosts.display()))
        .arg("-i")
        .arg(lab.private_key())
        .args([
            &format!("-p{port}"),
            &format!("root@{}", host.address()),
            script,
        ])
        .run()
}

/// All processes that name the lab in their arguments or cgroups, its cgroups, mounts and folder.
fn remains(lab: &str) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for process in fs::read_dir("/proc")? {
        let process = process?.path();
        let names_lab = |file| {
            fs::read(process.join(file))
                .is_ok_and(|text| String::from_utf8_lossy(&text).contains(lab))
        };
        // A process that has ended has no program, and only waits for init to collect its status.
        if process.join("exe").read_link().is_ok()
            && ["cmdline", "cgroup", "mountinfo"]
                .into_iter()
                .any(names_lab)
        {
            found.push(format!("process {}", process.display()));
        }
    }
    // Other labs' cgroups come and go meanwhile, so find's status tells nothing.
    let cgroups = Command::new("find")
        .args(["/sys/fs/cgroup", "-name", &format!("*{lab}*")])
        .output()?;
    found.extend(
        String::from_utf8(cgroups.stdout)?
            .lines()
            .map(|path| format!("cgroup {path}")),
    );
    if cache_dir()?.join("labs").join(lab).exists() {
        found.push("folder".into());
    }
    Ok(found)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn no_link_or_route_leads_out_of_a_lab() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host("a")?;
    let links = lab.command("ip").args(["-json", "link"]).run()?;
    let links: Vec<serde_json::Value> = serde_json::from_str(&links)?;
    let up: Vec<_> = links
        .iter()
        .filter(|link| link["operstate"] != "DOWN")
        .map(|link| &link["ifname"])
        .collect();
    assert_eq!(up, ["lo", "lab", "host0"]);
    for family in ["-4", "-6"] {
        let routes = lab
            .command("ip")
            .args([family, "route", "show", "table", "all"])
            .run()?;
        assert!(routes.contains("dev lab"), "{routes}");
        assert!(
            !routes.contains("default") && !routes.contains("via"),
            "{routes}"
        );
    }
    assert_eq!(
        host.sh("ip route show default")?,
        format!("default via {GATEWAY} dev eth0")
    );
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn nothing_is_left_after_a_drop() -> Result<()> {
    let lab = Lab::new()?;
    let name = lab.name().to_owned();
    lab.host("a")?.sh("systemd-run sleep 1000")?;
    let mut process = lab.spawn("sleep", Command::new("sleep").arg("1000"))?;
    assert!(process.peak_rss()? > 0);
    drop(lab);
    assert_eq!(remains(&name)?, [""; 0]);
    assert!(!process.wait()?.success());
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn nothing_is_left_after_the_owner_is_killed() -> Result<()> {
    let mut owner = Command::new(PROGRAM)
        .args(["up", "--hosts=1"])
        .env("KEYWAY_LAB_OWNER", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let lines = BufReader::new(owner.stdout.take().context("no pipe")?).lines();
    let name = lab_name(lines.map_while(Result::ok))?;
    let before = remains(&name);
    owner.kill()?;
    owner.wait()?;
    let before = before?;
    for kind in ["process", "cgroup", "folder"] {
        assert!(
            before.iter().any(|found| found.starts_with(kind)),
            "{before:?}"
        );
    }
    wait_for("the lab to go", TIMEOUT, || {
        let left = remains(&name)?;
        ensure!(left.is_empty(), "{left:?}");
        Ok(())
    })
}

fn lab_name(mut lines: impl Iterator<Item = String>) -> Result<String> {
    lines
        .find_map(|line| Some(line.strip_prefix("lab ")?.trim().to_owned()))
        .context("no lab came up")
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn the_program_keeps_a_lab_up_until_down() -> Result<()> {
    let program = |arguments: &[&str]| Command::new(PROGRAM).args(arguments).run();
    let name = lab_name(program(&["up", "--hosts=1"])?.lines().map(String::from))?;
    let hostname = program(&["shell", &name, "host1", "--", "hostname"]);
    let addresses = program(&["run", &name, "--", "ip", "address"]);
    program(&["down", &name])?;
    assert_eq!(hostname?, "host1");
    assert!(addresses?.contains(&GATEWAY.to_string()));
    assert!(!cache_dir()?.join("labs").join(name).exists());
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn hosts_have_their_own_identities_and_reach_each_other() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a", "b"])?;
    let mut identities = BTreeSet::new();
    for host in &hosts {
        identities.extend(
            host.sh("cat /etc/machine-id /etc/ssh/*.pub")?
                .lines()
                .map(String::from),
        );
        assert_eq!(host.sh("systemctl is-system-running")?, "running");
    }
    assert_eq!(identities.len(), 8);
    for address in [
        hosts[1].address().to_string(),
        hosts[1].address_v6().to_string(),
    ] {
        assert_eq!(
            hosts[0].sh(&format!("bash -c 'head -c 7 </dev/tcp/{address}/22'"))?,
            "SSH-2.0"
        );
    }
    assert_eq!(ssh(&lab, &hosts[0], 22, "sudo hostname")?, "a");
    assert_eq!((hosts[0].logins()?, hosts[1].logins()?), (1, 0));
    assert!(lab.host("a").is_err() && lab.host("../a").is_err());
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_reboot_keeps_the_disk_and_nothing_else() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host("a")?;
    host.write("/etc/sysctl.d/forward.conf", "net.ipv4.ip_forward = 1")?;
    let before = host.snapshot()?;
    host.sh("touch /run/gone; ip link add gone type bridge")?;
    let boot_id = host.read("/proc/sys/kernel/random/boot_id")?;
    assert_eq!(host.sh("sysctl -n net.ipv4.ip_forward")?, "0");
    host.reboot()?;
    assert_ne!(host.read("/proc/sys/kernel/random/boot_id")?, boot_id);
    assert_eq!(host.sh("sysctl -n net.ipv4.ip_forward")?, "1");
    assert!(host.read("/run/gone").is_err());
    assert_eq!(before.diff(&host.snapshot()?).to_string(), "");
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_diff_shows_each_kind_of_change_and_no_mere_touch() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host("a")?;
    let before = host.snapshot()?;
    host.sh("touch /etc/passwd /var/log/new; mkdir /var/cache/keyway
        chmod 600 /etc/issue; chown 1 /etc/issue.net; echo new >/etc/motd; rm /etc/shells
        ln -s target /var/lib/kubelet/link; ip link add extra type bridge; mount -t tmpfs tmpfs /mnt -o mode=755
        systemctl stop ssh")?;
    let diff = before.diff(&host.snapshot()?);
    let expected = [
        "~ /etc/issue:",
        "~ /etc/issue.net:",
        "~ /etc/motd:",
        "- /etc/shells:",
        "+ /var/lib/kubelet/link: 0777 0:0 link to target",
        "- unit ssh.service active",
        "+ link extra",
        "+ mount /mnt tmpfs",
    ];
    assert_eq!(diff.lines().count(), expected.len(), "{diff}");
    assert!(
        diff.lines()
            .zip(expected)
            .all(|(line, start)| line.starts_with(start)),
        "{diff}"
    );
    assert_eq!(
        diff.without(&["/etc/issue", "/var"]).lines().count(),
        expected.len() - 2
    );
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_host_can_have_more_packages() -> Result<()> {
    let lab = Lab::new()?;
    assert_eq!(
        lab.host_with("a", &["tcsh"])?
            .sh("tcsh -c 'echo $shell:t'")?,
        "tcsh"
    );
    assert!(lab.host("b")?.sh("command -v tcsh").is_err());
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_relay_passes_ssh_until_it_is_silent_or_cut() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host("a")?;
    let relay = lab.relay(&host, Duration::from_millis(10), None)?;
    assert_eq!(
        ssh(&lab, &host, relay.port(), "yes | head -c 3000001")?.len(),
        3_000_001
    );

    lab.enter()?;
    relay.go_silent();
    let mut stream = TcpStream::connect(relay.address())?;
    stream.set_read_timeout(Some(Duration::from_millis(300)))?;
    assert!(stream.read(&mut [0]).is_err());
    relay.resume();
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.read_exact(&mut [0; 4])?;
    relay.cut();
    stream.read_to_end(&mut Vec::new())?;
    assert_eq!(ssh(&lab, &host, relay.port(), "hostname")?, "a");
    Ok(())
}
