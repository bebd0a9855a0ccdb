#!/bin/sh
# Starts Prometheus and Grafana. `make monitor` runs it.
set -eu
cd "$(dirname "$0")"
engine=$(docker info --format '{{.ServerVersion}} {{.SecurityOptions}}')
version=${engine%% *}
case $engine in *rootless*)
    # Before that, its "host" network is one of its own, from which the mesh cannot be reached.
    if ! printf '29.5\n%s\n' "$version" | sort -V -C; then
        echo "make monitor needs the host's network, which rootless Docker has from 29.5 on. This is $version." >&2
        exit 1
    fi
esac
# The containers run as other users, and a clone made under a strict umask is closed to them.
chmod -R go+rX prometheus grafana/provisioning grafana/dashboards
docker compose --file compose.yaml up --detach
echo "Grafana is at http://127.0.0.1:3000"
