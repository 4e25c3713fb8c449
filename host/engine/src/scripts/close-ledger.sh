# Removes the folder $1. The ledger $2 goes last, so that a cut leaves a machine still marked as ours.
set -eu
for entry in "$1"/*; do
  [ "$entry" = "$2" ] || rm -rf --one-file-system -- "$entry"
done
rm -f -- "$2"
rmdir -- "$1" || mountpoint -q -- "$1"
sync "${1%/*}"
