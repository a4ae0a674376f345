#!/bin/sh
# Usage: linter.sh NAME VERSION [ARGUMENT...]
# Runs a program that Debian lacks: from PATH, or else conda-forge's build of that version.
set -eu

name=$1 version=$2
shift 2

if command -v "$name" >/dev/null; then
    exec "$name" "$@"
fi

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/agent/$name-$version
if [ ! -x "$prefix/bin/$name" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "$name is missing: put version $version on PATH, or install micromamba to fetch it" >&2
        exit 1
    fi
    echo "Installing $name $version from conda-forge into $prefix" >&2
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
        "$name=$version" >&2
fi
exec "$prefix/bin/$name" "$@"
