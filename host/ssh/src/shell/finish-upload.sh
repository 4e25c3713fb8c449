#!/bin/sh
# usage: PART TARGET SHA256 SIZE. Exits with 3 if the hash differs.
sum=$(sha256 "$1" "$4") || exit 1
if [ "${sum%% *}" != "$3" ]; then
    rm -f -- "$1"
    exit 3
fi
exec mv -fT -- "$1" "$2"
