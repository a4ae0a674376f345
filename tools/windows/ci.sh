#!/bin/sh
# Builds agent.exe and runs its specs, unless the sources of its libraries cannot be fetched.
set -eu

sh tools/install.sh build windows
if problem=$(make --silent windows-sources 2>&1); then
    make test-windows
else
    echo "skipped: make windows and make test-windows ($(echo "$problem" | head -n 1))"
fi
