#!/bin/sh
# Builds the example as the component $1.
set -eu
here=$(dirname "$0")
tools=$("$here/tools.sh")
# componentize-py leaves bytecode beside the source, so it gets a copy.
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp "$here/motd.py" "$copy"
"$tools/componentize-py" --quiet --wit-path "$here/../../../wit" --world plugin \
  componentize --python-path "$copy" --output "${1:?name the file to write}" motd
