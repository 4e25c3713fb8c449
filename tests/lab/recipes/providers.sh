#!/bin/sh
# Lays out Cluster API's own providers as a local repository of clusterctl.
# usage: providers.sh VERSION KUBECTL PROGRAMS_DIR
set -eu
version=v$1 kubectl=$2 programs=$3
module=sigs.k8s.io/cluster-api
export GOWORK=off GOFLAGS=-mod=mod

go mod init lab
go mod edit -go 1.27 -require "$module@$version" -replace "$module/api=$module/api@$version"
go mod download "$module"
source=$(go list -m -f '{{.Dir}}' "$module")

# usage: provider SOURCE_DIR LABEL TYPE IMAGE
provider() {
    mkdir -p "$OUT/$2/$version" "$OUT/images/$4"
    "$kubectl" kustomize "$source/$1/config/default" >"$OUT/$2/$version/$3-components.yaml"
    cp --no-preserve=mode "$source/metadata.yaml" "$OUT/$2/$version"
    ln -s "$programs/${1%/*}" "$OUT/images/$4/manager"
}

provider core cluster-api core cluster-api-controller
provider bootstrap/kubeadm bootstrap-kubeadm bootstrap kubeadm-bootstrap-controller
provider controlplane/kubeadm control-plane-kubeadm control-plane kubeadm-control-plane-controller
