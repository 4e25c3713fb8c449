# Runs the bootstrap script in the folder $1 at most once, however often this is started.
# shellcheck disable=SC2154 # state_of sets $state
folder=$1
# systemd starts this, so it lacks the functions of the connection's shell.
sha256() { sha256sum <"$1"; }
umask 077
exec 9>>"$folder/lock"
flock 9 || exit
read -r boot </proc/sys/kernel/random/boot_id
if (set -C && echo "$boot" >"$folder/started") 2>/dev/null; then
  sync "$folder/started" "$folder" || exit
  (umask 022 && KEYWAY_STATE=$folder/state exec /bin/sh "$folder/script") </dev/null >"$folder/log" 2>&1 9>&-
  echo $? >"$folder/exit.part"
  # What each file holds now lets a reset tell a later edit from our own work.
  while IFS=' ' read -r seal path; do
    state_of "$path"
    printf '%s' "$state" >"$seal"
  done <"$folder/files"
  sync "$folder/exit.part" && mv "$folder/exit.part" "$folder/exit"
fi
[ ! -e "$folder/started" ] || rm -f "$folder/script"
