#!/bin/sh
# A host's first process: hides the shared kernel's settings, then becomes systemd.
set -eu
stand_ins=/run/lab
mkdir "$stand_ins"

# Covers a file of /proc with a plain one that holds standard input.
cover() {
    cat >"$stand_ins/${1##*/}"
    mount --bind "$stand_ins/${1##*/}" "$1"
}

for path in /proc/sys/* /proc/sysrq-trigger; do
    if [ -e "$path" ] && [ "$path" != /proc/sys/net ]; then
        mount --bind -o ro "$path" "$path"
    fi
done
# kubelet insists on writing these.
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    echo 0 | cover "/proc/sys/$setting"
done
cover /proc/sys/kernel/random/boot_id </proc/sys/kernel/random/uuid
if [ -e /proc/swaps ]; then
    head -n 1 /proc/swaps | cover /proc/swaps
fi
# A new namespace inherits this from the real machine.
echo 0 >/proc/sys/net/ipv4/ip_forward

mount --make-rshared /
exec /sbin/init
