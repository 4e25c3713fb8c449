# Makes Keyway's folders, and the ledger $3 from the input.
set -eu
umask 077
# shellcheck disable=SC2174 # Each of our folders is named.
mkdir -p -m 700 "$1" "$1/backup" "$1/plugins" "$2"
input >"$3.part"
sync "$3.part"
mv "$3.part" "$3"
exec sync "$1"
