#!/bin/sh
# Copies the page's libraries from node_modules into the folder that is given, so that users need no Node.js.
set -eu
from="$(dirname "$0")/node_modules"
mkdir -p "$1"
sed '/sourceMappingURL/d' "$from/preact/dist/preact.module.js" >"$1/preact.js"
sed '/sourceMappingURL/d; s|from"preact"|from"./preact.js"|' "$from/preact/hooks/dist/hooks.module.js" >"$1/hooks.js"
cp "$from/uplot/dist/uPlot.esm.js" "$1/uplot.js"
cp "$from/uplot/dist/uPlot.min.css" "$1/uplot.css"
cp "$from/preact/LICENSE" "$1/preact.LICENSE"
cp "$from/uplot/LICENSE" "$1/uplot.LICENSE"
echo 'export * from "preact";' >"$1/preact.d.ts"
echo 'export * from "preact/hooks";' >"$1/hooks.d.ts"
echo 'export { default } from "uplot";' >"$1/uplot.d.ts"
