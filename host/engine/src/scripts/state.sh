# Sets $state to what is at a path, without following a last symbolic link.
state_of() {
  if [ -L "$1" ]; then
    state=link:$(readlink -- "$1")
  elif [ -f "$1" ]; then
    state=$(sha256 "$1") && state=file:${state%% *}
  elif [ -d "$1" ]; then
    state=empty-folder
    for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
      if [ "$entry" != "$1/lost+found" ] && { [ -e "$entry" ] || [ -L "$entry" ]; }; then
        state=folder
        break
      fi
    done
  elif [ -e "$1" ]; then
    state=other
  else
    state=absent
  fi
}
