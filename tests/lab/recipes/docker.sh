#!/bin/sh
# Packs Debian's Docker into $OUT/docker.tgz, with the members of Docker's own static archive.
# usage: docker.sh DEBS
set -eu
for deb in "$1"/docker.io_*.deb "$1"/containerd_*.deb "$1"/runc_*.deb "$1"/tini_*.deb; do
    dpkg-deb --extract "$deb" tree
done
mkdir docker
for program in containerd containerd-shim-runc-v2 ctr docker docker-proxy dockerd runc; do
    find tree/usr/bin tree/usr/sbin -type f -name "$program" -exec mv -t docker {} +
done
mv tree/usr/bin/tini-static docker/docker-init
tar --create --owner=0 --group=0 --sort=name --mtime=@0 --use-compress-program='gzip -1' \
    --file "$OUT/docker.tgz" docker
