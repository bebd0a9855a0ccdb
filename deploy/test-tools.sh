#!/bin/sh
# Installs the programs that the checks need beside Python's: buf, Compose, grpcurl, Prometheus, a software
# GPU, a browser and some Node.js packages. What is already there is used as it is. Without micromamba or apt,
# checks that lack a program are skipped.
set -eu
missing=""
for pair in buf:buf docker-compose:docker-compose grpcurl:grpcurl npm:nodejs; do
    command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
if [ -n "$missing" ] && command -v micromamba >/dev/null; then
    [ -d .venv/tools/conda-meta ] && verb=install || verb=create
    # shellcheck disable=SC2086
    micromamba $verb --quiet --yes --prefix "$PWD/.venv/tools" --override-channels -c conda-forge $missing
elif [ -n "$missing" ]; then
    echo "Not found:$missing. Install them, or micromamba, to run every check." >&2
fi
# conda-forge's Prometheus has no promtool. Unpacking Debian's needs no root, and starts no service.
if ! command -v promtool >/dev/null && command -v apt-get >/dev/null; then
    (
        mkdir -p .venv/debian .venv/tools/bin && cd .venv/debian
        apt-get download -qq prometheus || { apt-get update -qq && apt-get download -qq prometheus; }
        apt-get download -qq promtool 2>/dev/null || true # a package of its own in some releases
        for package in *.deb; do dpkg-deb --extract "$package" .; done
        ln -sf ../../debian/usr/bin/prometheus ../../debian/usr/bin/promtool ../tools/bin
    ) || echo "Prometheus could not be fetched. Install it to run every check." >&2
fi
# Debian's Chromium comes with SwiftShader, on which WebGPU runs without a card, and with a Vulkan loader.
if [ ! -e .venv/tools/vulkan/libvk_swiftshader.so ] && command -v apt-get >/dev/null; then
    (
        mkdir -p .venv/tools/vulkan && cd .venv/tools/vulkan
        apt-get download -qq chromium-common || { apt-get update -qq && apt-get download -qq chromium-common; }
        dpkg-deb --fsys-tarfile chromium-common_*.deb |
            tar -x --strip-components 4 --wildcards '*swiftshader*' '*/libvulkan.so.1' && rm chromium-common_*.deb
    ) || echo "SwiftShader could not be fetched. The WebGPU checks need Debian's package of it." >&2
fi
# Outside engines, for matches. GRhino looks for its tables where Debian puts them, so they are installed.
# Chromium is for the tests of the page.
packages=""
for pair in gtp-rhino:grhino gnugo:gnugo stockfish:stockfish chromium:chromium; do
    command -v "${pair%:*}" >/dev/null || [ -x "/usr/games/${pair%:*}" ] || packages="$packages ${pair#*:}"
done
if [ -n "$packages" ]; then
    # shellcheck disable=SC2086
    { [ "$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qq --no-install-recommends $packages >/dev/null; } ||
        echo "Not found:$packages. Install Debian's packages of them to run every check." >&2
fi
for folder in clients/examples/node deploy/grafana services/playmesh/web; do
    if command -v npm >/dev/null && [ ! "$folder/node_modules" -nt "$folder/package.json" ]; then
        (cd "$folder" && npm install --no-audit --no-fund --no-package-lock && touch node_modules)
    fi
done
