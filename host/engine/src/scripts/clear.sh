# Removes a path with all below it. With a mode as $2, the folder itself stays and gets that mode.
set -eu
path=$1
if [ -L "$path" ] || [ ! -d "$path" ]; then exec rm -f -- "$path"; fi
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
    rm -rf --one-file-system -- "$entry"
  fi
done
[ -z "$2" ] || exec chmod "$2" -- "$path"
mountpoint -q -- "$path" || rm -rf --one-file-system -- "$path"
