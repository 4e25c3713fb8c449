#!/bin/sh
# Holds a lab's network namespace until standard input closes, which happens however the owner
# ends, and then removes all that the lab made. A host's mounts are in its own mount namespace,
# and go with its last process; only a disk in memory is outside.
# usage: reaper.sh DIR CGROUP_PREFIX OWNER_PID GATEWAY_V4 GATEWAY_V6
# shellcheck disable=SC3013 # -ef is in POSIX.1-2024, and starts no process that we would find.
set -u
dir=${1:?} cgroup_prefix=${2:?} owner=${3:?}
if [ /proc/$$/ns/net -ef "/proc/$PPID/ns/net" ]; then
    echo 'this ends every process in its network namespace, so it needs a new one' >&2
    exit 1
fi
trap '' HUP INT PIPE TERM

open_network() {
    ip link set lo up &&
        ip link add lab address 02:77:00:00:00:01 type bridge &&
        ip address add "$1" dev lab &&
        ip address add "$2" dev lab nodad &&
        ip link set lab up &&
        # A router with no routes refuses at once, where a plain machine lets senders time out.
        echo 1 >/proc/sys/net/ipv4/ip_forward &&
        echo 0 >/proc/sys/net/ipv4/icmp_ratemask &&
        echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
}

# Succeeds when there was nothing left to end.
end_processes() {
    found=
    for process in /proc/[0-9]*; do
        pid=${process#/proc/}
        if [ "$pid" != $$ ] && [ "$pid" != "$owner" ] && [ "$process/ns/net" -ef /proc/$$/ns/net ]; then
            kill -KILL "$pid"
            found=1
        fi
    done
    [ -z "$found" ]
}

in_cgroups() {
    find /sys/fs/cgroup -depth -path "*/$cgroup_prefix*" "$@"
}

# Succeeds when no cgroup is left.
end_hosts() {
    in_cgroups -name cgroup.procs -exec cat {} + | sort -u | xargs -r kill -KILL
    in_cgroups -type d -delete
    [ -z "$(in_cgroups -type d)" ]
}

if open_network "$4" "$5"; then
    echo $$ >"$dir/namespace.pid"
    echo ready
    read -r _
fi
exec >/dev/null 2>&1

tries=600
until { end_processes && end_hosts; } || [ $((tries -= 1)) -eq 0 ]; do
    sleep 0.05
done

if [ -n "${KEYWAY_LAB_LOGS:-}" ]; then
    kept=$KEYWAY_LAB_LOGS/${dir##*/}
    mkdir -p "$kept"
    cp -R "$dir"/logs/. "$kept"
    for host in "$dir"/hosts/*; do
        cp -R "$host/upper/var/log" "$kept/${host##*/}"
    done
fi
umount --lazy "$dir"/hosts/*
rm -rf "$dir"
