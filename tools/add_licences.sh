#!/usr/bin/env bash
# Adds to a wheel the licences of the other projects whose code it holds, from their Debian packages.
# usage: add_licences.sh WHEEL
set -euo pipefail

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
wheel unpack --dest "$folder" "$1" >/dev/null
licences=$(echo "$folder"/*/*.dist-info/licenses)

# auditwheel has put a hash into each library's name.
bundled=$(basename --multiple "$folder"/*/*.libs/* | sed -E 's|^(.*)-[0-9a-f]{8}\.|*/\1.|' |
  xargs dpkg-query --search | cut -d: -f1 | sort -u)
compiled_in='libcli11-dev libdlib-dev nlohmann-json3-dev'
for package in $bundled $compiled_in; do
  install -D --mode=644 "/usr/share/doc/$package/copyright" "$licences/$package/copyright"
done
# Debian's files refer to these for the full text of the GPL, the Apache licence and others.
cp --recursive --dereference /usr/share/common-licenses "$licences"

wheel pack --dest-dir "$(dirname "$1")" "$folder"/* >/dev/null
