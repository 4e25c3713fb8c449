# Prints one fact a line. $1 is the cache folder.
# shellcheck disable=SC2002 # read takes a byte at a time, which is slow on /proc itself
each() { while IFS= read -r line || [ -n "$line" ]; do printf '%s %s\n' "$1" "$line"; done; }
date '+time %s'
each hostname </proc/sys/kernel/hostname
uname -mr | each uname
[ ! -r /etc/machine-id ] || each machine-id </etc/machine-id
for file in /etc/os-release /usr/lib/os-release; do
  [ -r "$file" ] && each os <"$file" && break
done
nproc | each cpus
read -r _ kibibytes _ </proc/meminfo && echo "memory $kibibytes"
stat -f -c 'disk %a %S' /var/lib
[ ! -e /sys/fs/cgroup/cgroup.controllers ] || echo cgroup2
[ ! -e /sys/fs/selinux/enforce ] || echo selinux
[ ! -d /run/systemd/system ] || echo systemd
cat /proc/net/fib_trie 2>/dev/null | while read -r first second third; do
  [ "$first $second $third" != "/32 host LOCAL" ] || echo "ipv4 $address"
  [ "$first" != "|--" ] || address=$second
done
cat /proc/net/route 2>/dev/null | while read -r _ destination _ _ _ _ _ mask _; do
  [ "$destination$mask" != 0000000000000000 ] || echo default-route
done
cat /proc/net/if_inet6 2>/dev/null | while read -r address _; do echo "ipv6 $address"; done
cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | while read -r _ address _ state _; do
  [ "$state" != 0A ] || echo "port ${address#*:}"
done
for file in "$1"/*; do [ ! -e "$file" ] || echo "cached ${file##*/}"; done
