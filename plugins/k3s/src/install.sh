#!/bin/sh
# Starts the k3s that Keyway has placed, and waits until it is ready. It downloads nothing.
# Bootstrap data calls it in place of k3s's own install script.
# usage: install.sh server|agent      or with the role in INSTALL_K3S_EXEC
set -eu
settings=/etc/rancher/k3s

fail() {
    echo "$0: $1" >&2
    exit 1
}

words="${INSTALL_K3S_EXEC:-} $*"
case $words in
"server " | " server" | "server server") service=k3s roles='server agent' ;;
"agent " | " agent" | "agent agent") service=k3s-agent roles=agent ;;
*) fail "give the role, server or agent, and nothing else: settings go in $settings/config.yaml" ;;
esac

# A drop-in overrides config.yaml, so each of our defaults becomes one only if its key is unset.
mkdir -p "$settings/config.yaml.d"
for role in $roles; do
    for default in "$settings/defaults/$role"/*.yaml; do
        [ -f "$default" ] || continue
        key=$(basename "$default" .yaml)
        grep -Eqs "(^|[{,])[[:space:]]*[\"']?${key}[+]?[\"']?[[:space:]]*:" \
            "$settings/config.yaml" "$settings"/config.yaml.d/* ||
            cp "$default" "$settings/config.yaml.d/00-$key.yaml"
    done
done

# Both services are enabled, and the one that has this file runs.
umask 077
env | sed -n '/^\(K3S\|CONTAINERD\)_[A-Z0-9_]*=/{s/[\\"]/\\&/g;s/=/="/;s/$/"/;p;}' \
    >"/etc/systemd/system/$service.service.env"
systemctl daemon-reload
systemctl start --no-block "$service"

# A node that joins may fail at first, as while the endpoint moves, and systemd starts it again.
seconds=0
until systemctl is-active --quiet "$service"; do
    if [ "$seconds" -ge 900 ] || [ "$(systemctl show -p NRestarts --value "$service")" -ge 24 ]; then
        journalctl -q --no-pager -o cat -n 12 -u "$service" >&2 || :
        fail "$service.service has not become ready in $seconds seconds"
    fi
    sleep 1
    seconds=$((seconds + 1))
done
