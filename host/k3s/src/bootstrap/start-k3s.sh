#!/bin/sh
# Starts k3s. usage: start-k3s.sh server|agent RELEASE
set -eu

export INSTALL_K3S_VERSION="$2"
if [ -f /opt/install.sh ]; then
    INSTALL_K3S_SKIP_DOWNLOAD=true sh /opt/install.sh "$1"
elif [ -f /usr/local/bin/k3s-install.sh ]; then
    INSTALL_K3S_SKIP_DOWNLOAD=true sh /usr/local/bin/k3s-install.sh "$1"
else
    # Not through a pipe, where a failed download would be a script that succeeds.
    curl --fail --silent --show-error --location --retry 5 \
        --output /run/cluster-api/k3s-install.sh https://get.k3s.io
    sh /run/cluster-api/k3s-install.sh "$1"
fi
echo success >/run/cluster-api/bootstrap-success.complete
