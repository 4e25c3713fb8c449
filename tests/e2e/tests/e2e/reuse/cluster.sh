#!/bin/sh
# What kube-proxy, kube-vip and network plugins leave on a node.
set -eu
for device in cni0 flannel.1 kube-ipvs0 cilium_host; do
    ip link add "$device" up type bridge
done
ip netns add cni-pod
ip link add cali1234 up type veth peer name eth0 netns cni-pod
ip address add 10.244.0.1/24 dev cni0
ip address add 10.96.0.1/32 dev kube-ipvs0
ip address add 10.244.3.1/32 dev tunl0

ip route add 10.244.0.200 dev cali1234
ip route add 10.244.1.0/24 via 10.77.1.9
ip route add 10.244.2.0/24 via 10.77.1.9 dev tunl0 proto bird onlink
ip route add blackhole 10.244.3.0/26 proto bird
ip route add 10.244.4.0/24 proto bird nexthop via 10.77.1.8 nexthop via 10.77.1.9
ip route add fd44:0:0:1::/64 via fd77::1:9
ip route add blackhole fd44:0:0:2::/64

ipset create KUBE-CLUSTER-IP hash:ip
ipset create cali40all-ipam-pools hash:net
iptables --new-chain KUBE-SERVICES
iptables --append KUBE-SERVICES --match set --match-set KUBE-CLUSTER-IP dst --jump ACCEPT
iptables --append INPUT --jump KUBE-SERVICES

# The endpoint, and another that only kube-vip's manifest names.
ip address add 10.77.0.100/32 dev eth0
ip address add 10.77.0.101/32 dev eth0
mkdir -p /etc/kubernetes/manifests /etc/cni/net.d /var/lib/cni/networks/cbr0 /var/lib/calico /run/flannel
echo 'env: [{name: address, value: "10.77.0.101"}]' >/etc/kubernetes/manifests/kube-vip.yaml
touch /etc/cni/net.d/10-flannel.conflist /var/lib/cni/networks/cbr0/10.244.0.2
touch /var/lib/calico/nodename /run/flannel/subnet.env
