# shellcheck shell=bash
# What every script in scripts/dev shares: where things are, messages, and building.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../../.." && pwd)
# Downloads live outside the checkout, so that a fresh clone finds them again.
# shellcheck disable=SC2034 # Read by the scripts that source this one.
CACHE=${NEAP_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/neap-dev}

say() { printf '%s\n' "$*" >&2; }

die() {
    say "${0##*/}: $*"
    exit 1
}

# Prints the comment that opens the running script, and exits with the given status.
usage() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&$(($1 == 0 ? 1 : 2))
    exit "$1"
}

# build DIR [-DOPTION=VALUE]... [TARGET]...: configures and builds, quietly unless it fails.
build() {
    local dir=$1 options=() targets=() argument
    shift
    for argument; do
        case $argument in
        -D*) options+=("$argument") ;;
        *) targets+=(--target "$argument") ;;
        esac
    done
    say "Building in ${dir#"$ROOT"/}"
    mkdir -p "$dir"
    # The builds for other librdkafkas have most objects in common with the first, which ccache sees.
    local -x CMAKE_GENERATOR=Ninja CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache
    local -x CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
    {
        cmake -S "$ROOT" -B "$dir" "${options[@]}" &&
            cmake --build "$dir" --parallel "$(nproc)" "${targets[@]}"
    } >"$dir/build.log" 2>&1 && return
    grep -vE '^\[[ 0-9%/]+\] |^-- ' "$dir/build.log" | tail -n 100 >&2
    die "the build failed; all of its output is in $dir/build.log"
}
