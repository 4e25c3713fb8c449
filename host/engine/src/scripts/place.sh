# Backs up a path, then replaces it in one step.
set -euC
kind=$1 path=$2 backup=$3 mode=$4 source=$5
folder=${path%/*}/
part=$folder.keyway-part
label() {
  if [ -e /sys/fs/selinux/enforce ] && command -v restorecon >/dev/null; then
    restorecon -- "$folder" "$@"
  fi
}
if [ -n "$backup" ] && { [ -e "$path" ] || [ -L "$path" ]; }; then
  cp -a -- "$path" "$backup.part"
  [ -L "$path" ] || sync "$backup.part"
  mv -fT "$backup.part" "$backup"
fi
case $kind in
  backup) exit ;;
  nothing)
    rm -f -- "$path"
    # A folder that we made goes with its last file, as some programs read a meaning into it.
    [ "$source" != and-folder ] || rmdir -- "$folder" 2>/dev/null || :
    exit ;;
esac
set -- "$path"
missing=${path%/*}
while [ ! -d "$missing/" ]; do
  set -- "$missing" "$@"
  missing=${missing%/*}
done
[ -d "$folder" ] || mkdir -p -- "$folder"
if [ "$kind" = folder ]; then
  install -d -m "$mode" -- "$path"
  label "$@"
  exit
fi
if [ -e "$part" ] || [ -L "$part" ]; then rm -f -- "$part"; fi
trap 'rm -f -- "$part"' EXIT
umask 077
# A hard link spares the copy, but fails across file systems and would share SELinux's label.
if [ "$kind" = share ]; then
  [ ! -e /sys/fs/selinux/enforce ] && ln -- "$source" "$part" 2>/dev/null || kind=copy
fi
case $kind in
  text) input >"$part" && chmod "$mode" "$part" && sync "$part" ;;
  share) chmod "$mode" "$part" ;;
  copy) install -m "$mode" -- "$source" "$part" ;;
  link) ln -s -- "$source" "$part" ;;
esac || exit
mv -fT -- "$part" "$path"
trap - EXIT
label "$@"
