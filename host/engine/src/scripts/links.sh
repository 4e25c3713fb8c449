# Succeeds if a symbolic link is anywhere on a normal path. Only then is realpath worth a process.
has_link() {
  while [ -n "$1" ] && [ ! -L "$1" ]; do set -- "${1%/*}"; done
  [ -n "$1" ]
}
