#!/bin/sh
# Lays out one release in $OUT as its publisher does: same path, packing and checksum file.
# usage: release.sh COMPONENT VERSION SOURCE_DIR [SIGNING_KEY]
set -eu
component=$1 version=$2 source=$3 work=$PWD

enter() {
    mkdir -p "$OUT/$1"
    cd "$OUT/$1"
}

pack() {
    archive=$1
    shift
    tar --create --owner=0 --group=0 --sort=name --mtime=@0 --gzip --file "$archive" "$@"
}

bare_hash() {
    sha256sum "$1" | cut -d ' ' -f 1
}

case $component in
kubernetes)
    enter "kubernetes-release/release/v$version/bin/linux/amd64"
    for program in kubeadm kubectl kubelet; do
        ln "$source/$program" .
        printf %s "$(bare_hash "$program")" >"$program.sha256"
    done
    ;;
containerd)
    mkdir bin
    cp "$source"/containerd* "$source/ctr" bin
    enter "containerd/containerd/releases/download/v$version"
    pack "containerd-$version-linux-amd64.tar.gz" -C "$work" bin
    ln "containerd-$version-linux-amd64.tar.gz" "containerd-static-$version-linux-amd64.tar.gz"
    for archive in *.tar.gz; do
        sha256sum "$archive" >"$archive.sha256sum"
    done
    ;;
runc)
    enter "opencontainers/runc/releases/download/v$version"
    cp "$source/runc" runc.amd64
    sha256sum runc.amd64 | sh "$4/sign.sh" >runc.sha256sum
    ;;
cni-plugins)
    enter "containernetworking/plugins/releases/download/v$version"
    archive=cni-plugins-linux-amd64-v$version.tgz
    pack "$archive" -C "$source" .
    sha256sum "$archive" >"$archive.sha256"
    ;;
crictl)
    enter "kubernetes-sigs/cri-tools/releases/download/v$version"
    archive=crictl-v$version-linux-amd64.tar.gz
    pack "$archive" -C "$source" crictl
    bare_hash "$archive" >"$archive.sha256"
    ;;
esac
