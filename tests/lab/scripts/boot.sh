#!/bin/sh
# Boots the host in the current folder. Runs in the lab's network and a mount namespace of its own.
# usage: boot.sh RUNC NAME LOWER_DIRS LINK MAC ADDRESS_V4 GATEWAY_V4 ADDRESS_V6 GATEWAY_V6 [INSTALL_ARGUMENT...]
set -eu
runc=$1 name=$2 lower=$3 link=$4 mac=$5 address4=$6 gateway4=$7 address6=$8 gateway6=$9
shift 9
umask 022

mount -t overlay overlay -o "lowerdir=$lower,upperdir=$PWD/upper,workdir=$PWD/work" root
if [ ! -e upper/etc/machine-id ]; then
    cp signing-key.gpg root/usr/share/keyrings/lab.gpg
    mount -t tmpfs tmpfs root/dev
    mknod root/dev/null c 1 3
    mknod root/dev/urandom c 1 9
    PATH=$PATH:/usr/sbin:/usr/bin chroot root sh -s "$name" "$@" <../../scripts/install.sh
    umount root/dev
fi

"$runc" --root state create --pid-file pid host </dev/null >>"../../logs/$name.log" 2>&1 || {
    cat "../../logs/$name.log" >&2
    exit 1
}
pid=$(cat pid)
# The kernel removes the link of the previous boot only some time later.
ip link delete "$link" 2>/dev/null || true
ip link add "$link" master lab up type veth peer name eth0 address "$mac" netns "$pid"
nsenter --target "$pid" --net ip -batch - <<END
address add $address4 dev eth0
address add $address6 dev eth0 nodad
link set eth0 up
route add default via $gateway4
route add default via $gateway6
END
"$runc" --root state start host
