#!/bin/sh
# Downloads into $OUT the Debian packages, with dependencies, that ROOT lacks.
# usage: debs.sh ROOT PACKAGE...
set -eu
root=$1
shift
# apt locks the root's database even to download, so such builds take turns.
exec 9>"$root.apt"
flock 9
mkdir -p lists/partial archives/partial
from_root() {
    apt-get -o Dir::State::status="$root/var/lib/dpkg/status" \
        -o Dir::State::extended_states="$PWD/states" -o Dir::State::lists="$PWD/lists" \
        -o Dir::Etc::sourcelist="$root/etc/apt/sources.list" -o Dir::Etc::sourceparts=- \
        -o Dir::Etc::trustedparts="$root/etc/apt/trusted.gpg.d" -o Dir::Cache="$PWD" \
        -o Acquire::Languages=none -o APT::Sandbox::User=root "$@"
}
from_root update --error-on=any
from_root install --yes --download-only --no-install-recommends "$@"
find archives -name '*.deb' -exec mv -t "$OUT" {} +
