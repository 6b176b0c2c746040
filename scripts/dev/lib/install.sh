# shellcheck shell=bash
# Installs what the scripts need and the machine lacks. Source common.sh first.

declare -A PACKAGES=(
    [build]="build-essential cmake ninja-build ccache pkg-config liblua5.4-dev librdkafka-dev libjansson-dev
             liblmdb-dev libmicrohttpd-dev libssl-dev uthash-dev libbsd-dev libmimalloc-dev libxxhash-dev zlib1g-dev
             libcctz-dev tzdata libcurl4-openssl-dev libprotobuf-dev libprotoc-dev libpcre2-dev"
    [test]="lua5.4 lua-busted libcmocka-dev lua-socket lua-luv lua-lpeg lua-sql-sqlite3 sqlite3 kcat jq
            curl openssl nghttp2-server chromium git python3 python3-venv"
    [kafka]="default-jre-headless maven kcat"
    [lint]="libcmocka-dev clang-format clang-tidy lua-check shellcheck python3-venv python3-clang jq git"
    [fuzz]="clang libclang-rt-dev"
    [package]="dpkg-dev file patchelf"
    [bench]="default-jdk-headless maven python3-venv"
)

# These are often installed some other way; then the command is enough.
declare -A PROVIDED_BY_COMMAND=(
    [default-jre-headless]=java [default-jdk-headless]=javac [maven]=mvn [cmake]=cmake [ninja-build]=ninja
    [pkg-config]=pkg-config [chromium]=chromium [shellcheck]=shellcheck [jq]=jq [curl]=curl [git]=git
    [ccache]=ccache
)

has_package() {
    local command=${PROVIDED_BY_COMMAND[$1]:-}
    [[ -n $command ]] && command -v "$command" >/dev/null && return
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
}

# install_packages PURPOSE...: the keys of PACKAGES.
install_packages() {
    local purpose package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    for purpose; do
        for package in ${PACKAGES[$purpose]}; do
            has_package "$package" || missing+=("$package")
        done
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        say "This system has no apt-get. Going on as if it had the equivalents of: ${missing[*]}"
        return
    fi
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "run this as root, then try again: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    say "Installing Debian packages: ${missing[*]}"
    "${apt[@]}" update >&2 || say "Could not refresh the package lists; trying with the old ones"
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
        die "could not install: ${missing[*]}"
}

# cached NAME VERSION COMMAND...: prints a folder in the cache, which `COMMAND... FOLDER` fills the
# first time that this VERSION (any text) is asked for. Callers may race.
cached() {
    local dir
    dir=$CACHE/$1-$(cksum <<<"$2" | cut -d ' ' -f 1)
    shift 2
    if [[ ! -e $dir/.complete ]]; then
        mkdir -p "$CACHE"
        (
            flock 9
            [[ -e $dir/.complete ]] && exit
            rm -rf "$dir"
            "$@" "$dir" >&2 && touch "$dir/.complete"
        ) 9>"$dir.lock" || die "could not prepare $dir"
    fi
    echo "$dir"
}

unpack_promtool() {
    say "Unpacking promtool from Debian's prometheus package, once"
    mkdir -p "$1" && cd "$1" && apt-get -qq download prometheus &&
        dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components 3 ./usr/bin/promtool && rm prometheus_*.deb
}

# Puts promtool on the PATH. Installing its package would also start a Prometheus server.
install_promtool() {
    local dir
    command -v promtool >/dev/null || ! command -v apt-get >/dev/null || {
        dir=$(cached promtool 1 unpack_promtool) && PATH=$dir:$PATH
    }
}

maven_dependency() { mvn --batch-mode --quiet "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:$1" "${@:2}"; }

fetch_jars() {
    say "Fetching the jars in ${1#"$ROOT"/} from Maven Central, once"
    maven_dependency copy-dependencies --file "$1" -DincludeScope=runtime -DoutputDirectory="$2"
}

# install_jars NAME POM: prints the folder that holds the POM's dependencies.
install_jars() { cached "$1" "$(<"$2")" fetch_jars "$2"; }

fetch_archive() {
    say "Fetching $1 from Maven Central, once"
    maven_dependency unpack -Dartifact="$1" -DoutputDirectory="$2" -Dproject.basedir="$2"
}

# install_archive NAME ARTIFACT: prints the folder that holds the contents of an archive from Maven Central.
install_archive() { cached "$1" "$2" fetch_archive "$2"; }

make_venv() {
    say "Installing the Python packages in ${1#"$ROOT"/}, once"
    python3 -m venv "$2" && "$2/bin/pip" install --quiet --disable-pip-version-check --requirement "$1"
}

# install_venv NAME REQUIREMENTS: prints the folder of a Python environment with those packages.
install_venv() { cached "$1" "$(<"$2")" make_venv "$2"; }

make_conda_environment() {
    command -v micromamba >/dev/null || die "install ${1%%=*}, or micromamba so that it can be fetched from conda-forge"
    say "Installing $1 from conda-forge, once"
    micromamba create --yes --quiet --prefix "$2" --channel conda-forge "$1"
}

# install_conda PACKAGE[=VERSION]: prints the folder of an environment with that package.
install_conda() { cached "${1%%=*}" "$1" make_conda_environment "$1"; }
