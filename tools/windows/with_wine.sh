#!/bin/sh
# Usage: with_wine.sh BUILD COMMAND...
# Runs a command with a new Wine prefix, then ends all that ran in that prefix and removes it.
set -eu

WINDOWS_BUILD=$(realpath "$1")
WINEPREFIX=$(mktemp -d)
shift
export WINDOWS_BUILD WINEPREFIX WINEDEBUG=-all LC_ALL=C.UTF-8
# Without these, Wine offers downloads and writes menus into the home folder.
export WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe="
unset DISPLAY WAYLAND_DISPLAY

stop() {
    wineserver --kill || true
    wineserver --wait
}

set_up() {
    wine "$@" >"$WINEPREFIX/log" 2>&1 || { cat "$WINEPREFIX/log" >&2 && exit 1; }
}

trap 'stop; rm -rf "$WINEPREFIX"' EXIT
trap 'exit 1' HUP INT TERM

# Z: is all of Linux. As a fixed drive, it draws a complaint from Wine at each sample.
set_up reg add 'HKLM\Software\Wine\Drives' /v z: /d network /f
stop

# Started here, the server and its services hold no pipe of a spec open.
wineserver --persistent 2>"$WINEPREFIX/server.log"
set_up cmd /c exit
"$@"
