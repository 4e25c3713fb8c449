#!/bin/sh
# Gives a new host its identity and the lab's settings. Runs in the host's root, before it boots.
# usage: install.sh NAME AUTHORIZED_KEY GATEWAY REPOSITORY_LINE
set -eu
name=$1

echo "$name" >/etc/hostname
printf '127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n' "$name" >/etc/hosts
rm -f /etc/resolv.conf /etc/machine-id
echo "nameserver $3" >/etc/resolv.conf
od -An -N16 -tx1 /dev/urandom | tr -d ' ' >/etc/machine-id

ssh-keygen -q -N '' -C '' -t ed25519 -f /etc/ssh/ssh_host_ed25519_key
ssh-keygen -q -N '' -C '' -t ecdsa -f /etc/ssh/ssh_host_ecdsa_key
ssh-keygen -q -N '' -C '' -t rsa -b 2048 -f /etc/ssh/ssh_host_rsa_key
install -d -m 700 /root/.ssh
echo "$2" >/root/.ssh/authorized_keys
# A plain file has the line before the client has its answer; the journal may not.
echo 'SSHD_OPTS="-E /var/log/sshd.log"' >/etc/default/ssh

rm -rf /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/99mmdebstrap /etc/dpkg/dpkg.cfg.d/99mmdebstrap
echo "$4" >/etc/apt/sources.list

# The first row would change the shared kernel; the rest want a console, or change files unasked.
for unit in systemd-binfmt.service systemd-modules-load.service proc-sys-fs-binfmt_misc.automount \
    systemd-pstore.service sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount \
    getty.target systemd-logind.service systemd-journald-audit.socket e2scrub_reap.service \
    apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer fstrim.timer \
    systemd-tmpfiles-clean.timer; do
    ln -sf /dev/null "/etc/systemd/system/$unit"
done
mkdir -p /etc/systemd/system/systemd-sysctl.service.d /etc/systemd/journald.conf.d
# Only the network's settings are this host's own.
printf '[Service]\nExecStart=\nExecStart=/lib/systemd/systemd-sysctl --prefix=/net\n' \
    >/etc/systemd/system/systemd-sysctl.service.d/lab.conf
printf '[Journal]\nReadKMsg=no\n' >/etc/systemd/journald.conf.d/lab.conf

# Every real machine has these, and kubelet would make them as mount points for pods.
mkdir -p /etc/ssl/certs /lib/modules

# At boot it would search for a cloud's metadata service. Tests run it by hand, on local data.
if [ -d /etc/cloud ]; then
    touch /etc/cloud/cloud-init.disabled
fi
