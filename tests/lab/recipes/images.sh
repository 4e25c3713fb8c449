#!/bin/sh
# Makes the images of one Kubernetes version, stored in $OUT as the registry stores them.
# usage: images.sh VERSION KUBERNETES_DIR ETCD COREDNS BUSYBOX IPTABLES_TREE
set -eu
version=$1 kubernetes=$2 etcd=$3 coredns=$4 busybox=$5 iptables=$6
oci=application/vnd.oci.image

# Moves a file into the store, and prints its hash.
store() {
    hash=$(sha256sum "$1" | cut -d ' ' -f 1)
    blob=$OUT/blobs/sha256/$(printf %.2s "$hash")/$hash
    mkdir -p "$blob"
    mv "$1" "$blob/data"
    echo "$hash"
}

# usage: point FOLDER HASH
point() {
    mkdir -p "$1"
    printf 'sha256:%s' "$2" >"$1/link"
}

# Turns the folder `tree` into an image.
# usage: publish NAME:TAG CONFIG_FIELDS
publish() {
    repository=$OUT/repositories/${1%:*}
    tar --create --owner=0 --group=0 --sort=name --mtime=@0 --file layer -C tree .
    rm -rf tree
    layer_size=$(wc -c <layer)
    layer=$(store layer)
    cat >config <<END
{"architecture": "amd64", "os": "linux",
 "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"], $2},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$layer"]}}
END
    config_size=$(wc -c <config)
    config=$(store config)
    cat >manifest <<END
{"schemaVersion": 2, "mediaType": "$oci.manifest.v1+json",
 "config": {"mediaType": "$oci.config.v1+json", "digest": "sha256:$config", "size": $config_size},
 "layers": [{"mediaType": "$oci.layer.v1.tar", "digest": "sha256:$layer", "size": $layer_size}]}
END
    manifest=$(store manifest)
    point "$repository/_layers/sha256/$layer" "$layer"
    point "$repository/_layers/sha256/$config" "$config"
    point "$repository/_manifests/revisions/sha256/$manifest" "$manifest"
    point "$repository/_manifests/tags/${1#*:}/index/sha256/$manifest" "$manifest"
    point "$repository/_manifests/tags/${1#*:}/current" "$manifest"
}

images=$("$kubernetes/kubeadm" config images list --kubernetes-version "v$version" --image-repository lab)
for image in $images busybox:latest; do
    image=${image#lab/}
    name=${image%:*}
    mkdir -p tree/usr/local/bin
    install -d -m 1777 tree/tmp
    fields="\"Entrypoint\": [\"/usr/local/bin/$name\"]"
    case $name in
    kube-proxy)
        cp -a "$iptables/lib" "$iptables/lib64" "$iptables/usr" tree
        rm -rf tree/usr/share tree/usr/lib/*/gconv
        for tool in iptables ip6tables; do
            for action in '' -save -restore; do
                ln -s xtables-nft-multi "tree/usr/sbin/$tool$action"
            done
        done
        cp "$kubernetes/$name" tree/usr/local/bin
        ;;
    kube-*)
        # These programs need no library, but do need the loader.
        install -D "$iptables/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" tree/lib64/ld-linux-x86-64.so.2
        cp "$kubernetes/$name" tree/usr/local/bin
        ;;
    etcd) cp "$etcd" tree/usr/local/bin ;;
    coredns) cp "$coredns" tree/usr/local/bin ;;
    pause)
        gcc -static -Os -s -x c -o tree/usr/local/bin/pause - <<END
#include <signal.h>
#include <unistd.h>
static void leave(int number) { _exit(0); }
int main(int count, char **arguments) {
    /* kubeadm upgrade runs it with -v, and waits for its end. */
    if (count > 1) return 0;
    signal(SIGTERM, leave);
    signal(SIGCHLD, SIG_IGN);
    for (;;) pause();
}
END
        ;;
    busybox)
        install -D "$busybox" tree/bin/busybox
        for applet in $("$busybox" --list); do
            [ -e "tree/bin/$applet" ] || ln -s busybox "tree/bin/$applet"
        done
        fields='"Cmd": ["sh"]'
        ;;
    esac
    publish "$image" "$fields"
done

# Its name on registry.k8s.io, for hosts that use the registry as a mirror of that.
mkdir alias
cp -R "$OUT"/repositories/coredns/. alias
mv alias "$OUT/repositories/coredns/coredns"
