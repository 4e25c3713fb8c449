# Prints the real path of $2 and a NUL, then up to $3 bytes of the file, or the folder's names.
# The status is 3 if there is nothing of that kind. A real path with nothing at it prints nothing.
path=$2
if has_link "$path"; then
  path=$(realpath -m -- "$path") || exit
elif [ ! -e "$path" ]; then
  exit 3
fi
printf '%s\0' "$path"
if [ "$1" = file ] && [ -f "$path" ]; then exec head -c "$3" -- "$path"; fi
if [ "$1" = file ] || [ ! -d "$path" ]; then exit 3; fi
room=$3
for entry in "$path"/* "$path"/.[!.]* "$path"/..?*; do
  name=${entry##*/}
  if [ -e "$entry" ] || [ -L "$entry" ]; then
    printf '%s\0' "$name"
    room=$((room - ${#name}))
  fi
  [ "$room" -gt 0 ] || break
done
