#!/bin/sh
# Installs the tools of requirements.txt in Keyway's cache, and prints the folder of their programs.
set -eu
requirements=$(dirname "$0")/requirements.txt
cache=${KEYWAY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/keyway}
venv=$cache/python

mkdir -p "$cache"
exec 9>"$venv.lock"
flock 9
if ! cmp -s "$requirements" "$venv/installed.txt"; then
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements" >&2
  cp "$requirements" "$venv/installed.txt"
fi
echo "$venv/bin"
