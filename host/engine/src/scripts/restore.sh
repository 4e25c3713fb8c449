# Puts a path back as it was, unless somebody has changed it since. Prints "kept" if so.
# An empty $after is read from $seal; with no seal either, the path is ours whatever it holds.
# shellcheck disable=SC2154 # state_of sets $state
set -eu
path=$1 before=$2 after=$3 backup=$4 seal=$5
part=${path%/*}/.keyway-part
if [ -e "$part" ] || [ -L "$part" ]; then rm -f -- "$part"; fi
state_of "$path"
[ -n "$after" ] || [ ! -f "$seal" ] || after=$(cat "$seal")
case $state in *folder | other) after=never ;; esac
if [ "$state" != "${after:-$state}" ] && [ "$state" != absent ]; then
  [ "$state" = "$before" ] || echo kept
elif [ "$before" = absent ]; then
  rm -f -- "$path"
elif [ -e "$backup" ] || [ -L "$backup" ]; then
  mkdir -p -- "${path%/*}/"
  cp -a -- "$backup" "$part"
  mv -fT -- "$part" "$path"
  rm -f -- "$backup"
fi
