#!/bin/sh
# Usage: agent.sh test FILE, under with_wine.sh
# The specs in spec/wine watch agent.exe from Linux. The others run inside it.
case $2 in
spec/wine/*) exec "$WINDOWS_BUILD/../agent" "$@" ;;
esac

# Debian's busted is plain Lua but for three small C modules, which spec/windows/lib stands in for.
debian=Z:/usr/share/lua/5.1
export LUA_PATH="spec/windows/lib/?.lua;$debian/?.lua;$debian/?/init.lua"
exec wine "$WINDOWS_BUILD/agent.exe" "$@" --exclude-tags=linux
