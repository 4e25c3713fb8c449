# Stops the unit $1 unless $2 says it was active, and disables it unless $3 says it was enabled.
[ "$(systemctl show -p LoadState --value -- "$1")" != not-found ] || exit 0
[ "$2" = true ] || systemctl -q stop -- "$1" || exit
[ "$3" = true ] || systemctl -q --no-reload disable -- "$1" || exit
systemctl -q reset-failed -- "$1" 2>/dev/null
exit 0
