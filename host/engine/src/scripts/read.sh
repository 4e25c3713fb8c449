# Prints the real path of $2 and a NUL, then the file's content or the folder's names.
# The status is 3 if there is nothing of that kind.
path=$(realpath -m -- "$2") || exit
printf '%s\0' "$path"
if [ "$1" = file ] && [ -f "$path" ]; then exec cat -- "$path"; fi
if [ "$1" = file ] || [ ! -d "$path" ]; then exit 3; fi
for entry in "$path"/* "$path"/.[!.]* "$path"/..?*; do
  if [ -e "$entry" ] || [ -L "$entry" ]; then printf '%s\0' "${entry##*/}"; fi
done
