#!/bin/sh
# Installs the programs that the checks need beside Python's: buf, grpcurl and the Node.js example's packages.
# What is already on the PATH is used as it is. Without micromamba, checks that lack a program are skipped.
set -eu
missing=""
for pair in buf:buf grpcurl:grpcurl npm:nodejs; do
    command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
if [ -n "$missing" ] && command -v micromamba >/dev/null; then
    # shellcheck disable=SC2086
    micromamba create --quiet --yes --prefix "$PWD/.venv/tools" --override-channels -c conda-forge $missing
elif [ -n "$missing" ]; then
    echo "Not found:$missing. Install them, or micromamba, to run every check." >&2
fi
if command -v npm >/dev/null && [ ! -d clients/examples/node/node_modules ]; then
    cd clients/examples/node
    npm install --no-audit --no-fund --no-package-lock
fi
