//! Package locks, swap and SELinux labels.

use anyhow::Result;
use keyway_e2e::Cli;
use keyway_lab::{Host, Lab, wait_for};
use serde_json::json;

use super::Applying;
use crate::support::{Before, TIMEOUT, light_lab, stub};

const FSTAB: &str = "# swap was here\ntmpfs /mnt tmpfs noauto 0 0\n/swapfile\tnone\tswap\tsw\t0 0\ntmpfs /srv/swap tmpfs noauto 0 0";
const SWAP_UNIT: &str = "[Swap]\nWhat=/other\n[Install]\nWantedBy=multi-user.target\n";
/// Takes the kind of lock that dpkg and apt take, and ends well once the file `release` appears.
const HOLD: &str =
    "use Fcntl; open my $file, '>>', $ARGV[0] or die; my $whole = pack 'sx30', F_WRLCK;
    fcntl $file, F_SETLK, $whole or die; open my $held, '>', \"$ARGV[1].held\" or die;
    select undef, undef, undef, 0.1 until -e \"$ARGV[1].release\"; unlink \"$ARGV[1].held\"";

fn hold(host: &Host, name: &str, lock: &str) -> Result<()> {
    host.write("/run/hold.pl", HOLD)?;
    host.sh(&format!(
        "systemd-run --quiet perl /run/hold.pl {lock} /run/{name}"
    ))?;
    wait_for("the lock", TIMEOUT, || {
        host.sh(&format!("test -e /run/{name}.held"))
    })
    .map(drop)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn an_install_waits_for_each_package_lock_says_so_and_kills_nothing() -> Result<()> {
    let lab = light_lab()?;
    let hosts = lab.hosts(&["a"])?;
    let (host, mut cli) = (&hosts[0], Cli::new(&lab, &hosts)?);
    cli.set_template(&json!({"repository": {"packages": ["socat"]}}));
    hold(host, "dpkg", "/var/lib/dpkg/lock-frontend")?;
    let apply = Applying::start(&lab, &cli, &[])?;
    apply.wait_until_it_says("holds /var/lib/dpkg/lock-frontend", 1)?;
    hold(host, "lists", "/var/lib/apt/lists/lock")?;
    host.write("/run/dpkg.release", "")?;
    apply.wait_until_it_says("holds /var/lib/apt/lists/lock", 1)?;
    host.write("/run/lists.release", "")?;
    apply.finish()?.done("a")?;
    host.sh("socat -V; test ! -e /run/dpkg.held; test ! -e /run/lists.held")
        .map(drop)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn swap_stays_off_wherever_it_is_declared_until_the_reset() -> Result<()> {
    let lab = light_lab()?;
    let hosts = lab.hosts(&["a"])?;
    let (host, cli) = (&hosts[0], Cli::new(&lab, &hosts)?);
    for tool in ["swapon", "swapoff"] {
        stub(host, tool, &format!("echo {tool} \"$@\" >>/var/log/swap"))?;
    }
    host.write("/etc/fstab", FSTAB)?;
    host.write("/etc/systemd/system/other.swap", SWAP_UNIT)?;
    // In a lab host, /proc/swaps is a plain file.
    host.sh("systemctl enable other.swap; echo '/swapfile file 1024 0 -2' >>/run/lab/swaps")?;
    let before = Before::take(&hosts)?;

    cli.run("apply", &[])?;
    host.reboot()?;
    assert_eq!(
        host.sh("cat /etc/fstab")?,
        FSTAB.replace("/swapfile", "#/swapfile")
    );
    // systemd starts no swap unit in a container, so it is asked what it would do.
    host.sh("test ! -e /run/systemd/generator/swapfile.swap")?;
    let condition = host.sh("systemctl cat other.swap | grep ^Condition")?;
    let verdict = host.sh(&format!(
        "systemd-analyze condition '{condition}' 2>&1 || true"
    ))?;
    assert!(verdict.contains("Conditions failed"), "{verdict}");

    cli.run("reset", &[])?;
    assert_eq!(host.sh("cat /var/log/swap")?, "swapoff -a\nswapon -a");
    before.assert_all_restored()
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn where_selinux_is_on_all_that_is_placed_goes_to_restorecon() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a"])?;
    let (host, cli) = (&hosts[0], Cli::new(&lab, &hosts)?);
    stub(
        host,
        "restorecon",
        r#"for path; do echo "${path%/}"; done >>/var/log/labelled"#,
    )?;
    host.sh("mkdir /run/fs /run/fs/cgroup /run/fs/selinux; echo 1 >/run/fs/selinux/enforce
        mount --make-rprivate /sys; mount --rbind /sys/fs/cgroup /run/fs/cgroup; mount --rbind /run/fs /sys/fs")?;
    let before = host.snapshot()?;
    let data = cli.file(
        "data",
        "#cloud-config\nwrite_files:\n- {path: /etc/made/deep/file, content: text}\n",
    )?;
    cli.run("apply", &["--bootstrap", &data])?;

    // containerd and systemctl make these, and label them as the policy says.
    let of_others = [
        "/opt/containerd",
        "/var/lib/containerd",
        "/etc/cni",
        "/etc/systemd/system/multi-user.target.wants",
    ];
    let diff = before
        .diff(&host.snapshot()?)
        .without(&of_others)
        .without(&["/var/lib/keyway"]);
    let paths: Vec<&str> = diff
        .lines()
        .filter_map(|line| Some(line.get(2..)?.split_once(": ")?.0))
        .collect();
    assert!(paths.contains(&"/opt/cni/bin/bridge") && paths.contains(&"/etc/made/deep/file"));
    let labelled = host.sh("cat /var/log/labelled /sys/fs/selinux/enforce")?;
    let missed: Vec<_> = paths
        .iter()
        .filter(|path| !labelled.lines().any(|line| line == **path))
        .collect();
    assert!(missed.is_empty() && labelled.ends_with("\n1"), "{missed:?}");
    Ok(())
}
