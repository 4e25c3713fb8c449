# Prints one fact a line. $1 is the cache folder.
each() { while IFS= read -r line || [ -n "$line" ]; do printf '%s %s\n' "$1" "$line"; done; }
date '+time %s'
each hostname </proc/sys/kernel/hostname
printf 'uname ' && { uname -mr || echo; }
[ ! -r /etc/machine-id ] || each machine-id </etc/machine-id
for file in /etc/os-release /usr/lib/os-release; do
  [ -r "$file" ] && each os <"$file" && break
done
printf 'cpus ' && { nproc || echo; }
read -r _ kibibytes _ </proc/meminfo && echo "memory $kibibytes"
stat -f -c 'disk %a %S' /var/lib
[ ! -e /sys/fs/cgroup/cgroup.controllers ] || echo cgroup2
[ ! -e /sys/fs/selinux/enforce ] || echo selinux
[ ! -d /run/systemd/system ] || echo systemd
# read takes a byte at a time, which is slow on /proc itself. tail heads each table with its name.
cd /proc/net && tail -v -n +1 fib_trie route if_inet6 tcp tcp6 2>/dev/null |
  while read -r first second third fourth _ _ _ eighth _; do
    case ${table-}:$first in
      *:'==>') table=$second ;;
      'fib_trie:|--') address=$second ;;
      fib_trie:/32) [ "$second $third" != "host LOCAL" ] || echo "ipv4 $address" ;;
      route:*) [ "$second$eighth" != 0000000000000000 ] || echo default-route ;;
      if_inet6:?*) echo "ipv6 $first" ;;
      tcp*) [ "$fourth" != 0A ] || echo "port ${second#*:}" ;;
    esac
  done
for file in "$1"/*; do [ ! -e "$file" ] || echo "cached ${file##*/}"; done
