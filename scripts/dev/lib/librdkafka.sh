# shellcheck shell=bash
# The librdkafkas that Neap is tested on. Source common.sh and install.sh first.

# Beside the system's, these come from conda-forge. 2.8.0 is the one in Debian 13.
declare -A LIBRDKAFKAS=([2.8.0]=2.8.0 [current]=2.14.1)

is_librdkafka() { [[ $1 == system || -n $1 && -v LIBRDKAFKAS[$1] ]]; }

# install_librdkafka NAME: prints the prefix of one of LIBRDKAFKAS.
install_librdkafka() { install_conda "librdkafka=${LIBRDKAFKAS[$1]}"; }

# build_neap LIBRDKAFKA DIR [-DOPTION=VALUE]... [TARGET]...: builds as `build` does, and prints the command's path.
# Each library but the system's has a build of its own, named after DIR. It has that library's headers, and finds the
# library by itself, so the programs that a spec starts beside it keep the system's.
build_neap() {
    local name=$1 dir=$2 prefix
    shift 2
    if [[ $name == system ]]; then
        build "$dir" "$@"
    else
        prefix=$(install_librdkafka "$name") || exit
        dir+=-librdkafka-$name
        build "$dir" "-DNEAP_RDKAFKA_PREFIX=$prefix" "$@"
        [[ $("$dir/neap" --version) == *"librdkafka ${LIBRDKAFKAS[$name]})" ]] ||
            die "$dir/neap does not run on librdkafka ${LIBRDKAFKAS[$name]}: $("$dir/neap" --version)"
    fi
    echo "$dir/neap"
}
