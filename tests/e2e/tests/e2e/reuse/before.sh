#!/bin/sh
# What a user has on a host before it becomes a node.
set -eu
ip netns add blue
ip link add br-user up type bridge
ip address add 192.168.7.1/24 dev br-user
# The kernel's own tunl0 cannot be deleted, so it outlasts a cluster.
[ -e /sys/class/net/tunl0 ] || ip link add tunl0 type bridge
ip link set tunl0 up
ip address add 10.77.0.102/32 dev eth0
ip route add 10.244.200.0/24 via 10.77.0.1
ipset create banned hash:ip
iptables --append INPUT --match set --match-set banned src --jump DROP
mkdir -p /var/lib/rook/mon /var/openebs/local
echo ceph >/var/lib/rook/mon/data
echo volume >/var/openebs/local/data
