#!/bin/sh
# Makes a signed apt repository of the packages in DEBS, in $OUT/debian.
# usage: repository.sh SUITE DEBS SIGNING_KEY
set -eu
suite=$1
index=main/binary-amd64/Packages
mkdir -p "$OUT/debian/pool" "$OUT/debian/dists/$suite/${index%/*}"
cd "$OUT/debian"
for deb in "$2"/*.deb; do
    # A plain name needs no escaping in an address.
    cp "$deb" "pool/$(dpkg-deb --field "$deb" Package | tr + p).deb"
done
dpkg-scanpackages pool >"dists/$suite/$index"
cd "dists/$suite"
sh "$3/sign.sh" >InRelease <<END
Origin: Keyway lab
Suite: $suite
Codename: $suite
Date: $(LC_ALL=C date -u -R)
Architectures: amd64
Components: main
SHA256:
 $(sha256sum $index | cut -d ' ' -f 1) $(wc -c <$index) $index
END
