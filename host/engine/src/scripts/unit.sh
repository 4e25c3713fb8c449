# Runs one systemctl verb on a unit. A failure shows the end of the unit's journal.
systemctl -q "$1" -- "$2" && exit
journalctl -q --no-pager -o cat -n 6 -u "$2" >&2
exit 1
