# For each pair of a path and a last name to put after it unresolved, prints four lines:
# the real path, its state, its mode, and its nearest folder that exists.
# shellcheck disable=SC2154 # state_of sets $state
set -eu
while [ $# -gt 0 ]; do
  path=$1
  if has_link "$path"; then path=$(realpath -m -- "$path"); fi
  [ -z "$2" ] || path=${path%/}/$2
  shift 2
  state_of "$path"
  case $state in file:* | empty-folder) mode=$(stat -c %a -- "$path") ;; *) mode=0 ;; esac
  above=${path%/*}
  while [ -n "$above" ] && [ ! -e "$above" ]; do above=${above%/*}; done
  printf '%s\n' "$path" "$state" "$mode" "$above"
done
