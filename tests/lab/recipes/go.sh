#!/bin/sh
# Builds programs of a Go module into $OUT/bin, and copies its Kubernetes manifests to $OUT/config.
# usage: go.sh MODULE VERSION LINKER_FLAGS NAME=PACKAGE...
set -eu
module=$1 version=$2 linker_flags=$3
shift 3
export CGO_ENABLED=0 GOWORK=off GOFLAGS='-mod=mod -buildvcs=false -gcflags=all=-dwarf=false'

go mod init lab
go mod edit -go 1.27 -require "$module@$version"
case $module in
sigs.k8s.io/cluster-api)
    # Its own go.mod finds this module by a relative path, which a download lacks.
    go mod edit -replace "$module/api=$module/api@$version"
    go mod download "$module"
    source=$(go list -m -f '{{.Dir}}' "$module")
    for manager in core bootstrap/kubeadm controlplane/kubeadm; do
        config=$OUT/config/${manager%/*}
        mkdir -p "$config"
        cp -R --no-preserve=mode "$source/$manager/config/crd/bases" "$config/crds"
        cp --no-preserve=mode "$source/$manager/config/webhook/manifests.yaml" "$config/webhooks.yaml"
    done
    ;;
github.com/coredns/coredns)
    # Only the plugins of kubeadm's Corefile: the rest bring three cloud SDKs.
    {
        echo 'package main'
        echo "import \"$module/coremain\""
        for plugin in cache errors forward health kubernetes loadbalance loop metrics ready reload; do
            echo "import _ \"$module/plugin/$plugin\""
        done
        echo 'func main() { coremain.Run() }'
    } >main.go
    ;;
esac

for program; do
    go build -ldflags "-s -w $linker_flags" -o "$OUT/bin/${program%%=*}" "${program#*=}"
done
