#!/bin/sh
# Prints the state of a host that is not in its files, one fact a line.
set -eu
packages=$(dpkg-query --show --showformat '${Package} ${Version} ${db:Status-Status}\n')
unit_files=$(systemctl list-unit-files --no-legend)
# systemd starts its own helpers, such as hostnamed, on demand, and stops them when they are idle.
units=$(systemctl list-units --no-legend --plain --type=service,socket,timer,path | grep -Ev '^systemd-(hostnamed|localed|timedated)\.')
links=$(ip -brief link)
mounts=$(findmnt --raw --noheadings --output TARGET,FSTYPE)

echo "$packages" | awk '{ print "package", $0 }'
echo "$unit_files" | awk '{ print "unit-file", $1, $2 }'
echo "$units" | awk '{ print "unit", $1, $3 }'
echo "$links" | awk '{ sub(/@.*/, "", $1); print "link", $1 }'
echo "$mounts" | awk '{ print "mount", $0 }'
