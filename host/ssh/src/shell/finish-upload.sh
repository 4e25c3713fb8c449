#!/bin/sh
# usage: PART TARGET SHA256. Exits with 3 if the hash differs.
sum=$(sha256sum <"$1") || exit 1
if [ "${sum%% *}" != "$3" ]; then
    rm -f -- "$1"
    exit 3
fi
exec mv -fT -- "$1" "$2"
