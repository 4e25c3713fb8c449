# Removes a path with all below it. With a mode as $2, the folder itself stays and gets that mode.
set -eu
path=$1
[ -e "$path" ] || [ -L "$path" ] || exit 0
if [ -L "$path" ] || [ ! -d "$path" ]; then exec rm -f -- "$path"; fi
# rm may have an error for each of a million files.
remove() {
  rm -rf --one-file-system -- "$1" 2>/dev/null && return
  rm -rf --one-file-system -- "$1" 2>&1 | tail -n 6 >&2
  [ ! -e "$1" ] && [ ! -L "$1" ]
}
# What is mounted below belongs to somebody else, a pod's volume for instance.
mounts_below() {
  table=$(findmnt -ln -o TARGET) || return
  printf '%s\n' "$table" | while IFS= read -r target; do
    case $target in "$path"/*) printf '%s\n' "$target" ;; esac
  done
}
mounts=$(mounts_below)
if [ -n "$mounts" ]; then
  printf '%s\n' "$mounts" | sort -r | while IFS= read -r target; do umount -cl -- "$target" || :; done
  mounts=$(mounts_below)
  [ -z "$mounts" ] || { printf 'still mounted: %s\n' "$mounts" >&2; exit 1; }
fi
for entry in "$path"/* "$path"/.[!.]* "$path"/..?*; do
  if [ "$entry" != "$path/lost+found" ] && { [ -e "$entry" ] || [ -L "$entry" ]; }; then
    remove "$entry"
  fi
done
[ -z "$2" ] || exec chmod "$2" -- "$path"
mountpoint -q -- "$path" || remove "$path"
