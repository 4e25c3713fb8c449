# Makes Keyway's folders, and the ledger $3 from standard input.
set -eu
umask 077
mkdir -p "$1/backup" "$1/plugins" "$2"
cat >"$3.part"
sync "$3.part"
mv "$3.part" "$3"
sync "$1"
