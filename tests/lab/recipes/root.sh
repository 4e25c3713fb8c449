#!/bin/sh
# Makes the root file system that all hosts share: a small Debian server with systemd and sshd.
# usage: root.sh SUITE
set -eu
unshare --mount mmdebstrap --variant=minbase \
    --dpkgopt=force-unsafe-io \
    --include=systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,iptables,procps,kmod,libseccomp2 \
    "$1" "$OUT"
rm -f "$OUT"/etc/ssh/ssh_host_* "$OUT/var/lib/dbus/machine-id"
