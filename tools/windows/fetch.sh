#!/bin/sh
# Usage: fetch.sh FOLDER
# Empties FOLDER, and unpacks each library of sources.txt into FOLDER/NAME, from the Debian mirror that
# apt uses here or from DEBIAN_MIRROR. apt checks the signatures, with a state folder of its own, so
# this needs no root.
set -eu

LIST=$(realpath "$(dirname "$0")/sources.txt")
KEYS=/usr/share/keyrings/debian-archive-keyring.gpg

fail() {
    echo "cannot fetch the sources of the Windows libraries: $*" >&2
    exit 1
}

libraries() {
    sed '/^#/d; /^$/d' "$LIST"
}

own_apt() {
    program=$1
    shift
    "$program" -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o Dir::State::Lists="$state/lists" -o Dir::Cache="$state/cache" \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

# Runs a command, and fails with its first error.
quietly() {
    "$@" >"$state/log" 2>&1 || fail "$(grep -m 1 -i '^E:\|error' "$state/log" || cat "$state/log")"
}

unpack() {
    revision=$(own_apt apt-cache showsrc --only-source "$1" | sed -n 's/^Version: //p' |
        awk -v prefix="$2-" 'index($0, prefix) == 1' | sort -V | tail -n 1)
    [ -n "$revision" ] || fail "the mirror has no $1 $2"
    quietly own_apt apt-get source --download-only --only-source "$1=$revision"
    quietly dpkg-source --extract --no-copy "$1_$revision.dsc" "$folder/$1"
    echo "$1 $revision"
}

command -v apt-get >/dev/null || fail "they are Debian's source packages, and there is no apt-get"
# shellcheck disable=SC2016
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
    'Release: bookworm' 'Component: main' | head -n 1)}
[ -n "$mirror" ] || fail "apt knows no mirror of Debian 12; set DEBIAN_MIRROR to one"

folder=$(realpath -m "$1")
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
rm -rf "$folder"
mkdir -p "$folder" "$state/lists/partial" "$state/cache"
cd "$state"

libraries | while read -r _ release _; do
    echo "deb-src [signed-by=$KEYS] $mirror $release main"
done | sort -u >sources.list
quietly own_apt apt-get update --error-on=any
libraries | while read -r name _ version; do
    unpack "$name" "$version"
done >versions
cp "$LIST" versions "$folder"
