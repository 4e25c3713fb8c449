#!/bin/sh
# Unpacks Debian packages and their dependencies into $OUT, without running their scripts.
# usage: extract.sh SUITE PACKAGE...
set -eu
suite=$1
shift
unshare --mount mmdebstrap --variant=extract --include="$*" "$suite" "$OUT"
