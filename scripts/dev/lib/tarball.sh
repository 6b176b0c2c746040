# shellcheck shell=bash
# Lays out the tarball's folder: an installation, with its libraries in lib/neap and busted in lib/neap/lua.
# Source common.sh first.
shopt -s globstar

# Compiled into the command, so `ldd` does not show them.
STATIC_PACKAGES=(liblua5.4-dev uthash-dev libbsd-dev libxxhash-dev)

# credit_debian TREE PACKAGE: copies its licence, and the common texts that this refers to.
credit_debian() {
    local licences=$1/share/doc/neap/licences text
    install -D -m 644 "/usr/share/doc/$2/copyright" "$licences/$2/copyright"
    for text in /usr/share/common-licenses/*; do
        ! grep -qwF "$text" "$licences/$2/copyright" || cp -L "$text" "$licences/$2/"
    done
    dpkg-query --show --showformat "$2: Debian's source package \${source:Package} \${source:Version}\n" "$2" \
        >>"$licences/SOURCES"
}

# credit_conda TREE PREFIX FILE: likewise, for the package that installed FILE in a conda environment.
credit_conda() {
    local licences=$1/share/doc/neap/licences record name version unpacked text
    record=$(grep -lF "\"${3#"$2"/}\"" "$2"/conda-meta/*.json)
    read -r name version unpacked < <(jq -r '"\(.name) \(.version)-\(.build) \(.extracted_package_dir)"' "$record")
    [[ -d $unpacked/info ]] || die "micromamba's cache has lost the licence of $name; delete $2, and try again"
    mkdir -p "$licences/$name"
    [[ ! -d $unpacked/info/licenses ]] || cp -rL "$unpacked/info/licenses/." "$licences/$name/"
    for text in $(jq -r '.files[] | select(test("^share/(licenses/|doc/.*/LICENSE)"))' "$record"); do
        cp -L "$2/$text" "$licences/$name/"
    done
    # GCC's libraries come with their exception, but not with the licence that it amends.
    [[ $(jq -r .license "$record") != GPL-3* ]] || cp /usr/share/common-licenses/GPL-3 "$licences/$name/"
    [[ -n $(ls "$licences/$name") ]] || die "conda-forge's $name has no licence text"
    echo "$name: conda-forge's $name $version" >>"$licences/SOURCES"
}

# forget_prefix PREFIX FILE: conda writes its environment's path into the C strings of a library, and pads them with
# zeros. The CA certificates become the system's. Plug-ins and config files go where no user can put any.
forget_prefix() {
    PREFIX=$1 perl -0777 -pi -e '
        my $prefix = quotemeta $ENV{PREFIX};
        s{((?:$prefix)[^\0]*)\0+}{
            my ($text, $room) = ($1, length $&);
            $text =~ s{^$prefix/ssl/(ca)?cert\.pem$}{/etc/ssl/certs/ca-certificates.crt};
            $text =~ s{^$prefix/ssl/certs$}{/etc/ssl/certs};
            $text =~ s{$prefix}{/nonexistent}g;
            length $text < $room or die "no room for $text\n";
            pack "a$room", $text
        }ge' "$2"
}

# carry_libraries TREE PREFIX: all that TREE's programs load but glibc, from the conda environment where it has them.
carry_libraries() {
    local needed name path package
    needed=$(LD_LIBRARY_PATH=$2/lib ldd "$1/bin/neap" "$1"/lib/**/*.so)
    [[ $needed != *"not found"* ]] || die "a library is missing: $needed"
    while read -r name path; do
        path=$(realpath "$path")
        if [[ $path == "$(realpath "$2")"/* ]]; then
            credit_conda "$1" "$2" "$2/lib/${path##*/}"
        else
            # With a merged /usr, dpkg may know the file by its other name.
            package=$(dpkg-query --search "*${path#/usr}" | cut -d : -f 1)
            [[ $package != libc6 ]] || continue
            credit_debian "$1" "$package"
        fi
        install -D -m 644 "$path" "$1/lib/neap/$name"
        forget_prefix "$2" "$1/lib/neap/$name"
        strip --strip-unneeded "$1/lib/neap/$name"
    done < <(awk '$2 == "=>" { print $1, $3 }' <<<"$needed" | sort -u -k 1,1)
}

# carry_modules TREE PACKAGE: its modules for Lua 5.4, and those of the Lua packages that it depends on.
carry_modules() {
    local file package
    [[ ! -d $1/share/doc/neap/licences/$2 ]] || return 0
    credit_debian "$1" "$2"
    for file in $(dpkg-query --listfiles "$2" | grep -E '/lua/5\.4/.*\.(lua|so)$'); do
        install -D -m 644 "$file" "$1/lib/neap/lua/${file#*/lua/5.4/}"
    done
    for package in $(dpkg-query --show --showformat '${Depends}' "$2" | grep -oE '\blua-[a-z0-9-]+'); do
        [[ $package == lua-any ]] || carry_modules "$1" "$package"
    done
}

# lay_out_tarball BUILD PREFIX TREE: PREFIX is the conda environment with librdkafka.
lay_out_tarball() {
    local tree=$3 package file sources=$3/share/doc/neap/licences/SOURCES
    cmake --install "$1" --prefix "$tree" --strip >/dev/null
    carry_modules "$tree" lua-busted
    carry_libraries "$tree" "$2"
    for package in "${STATIC_PACKAGES[@]}"; do credit_debian "$tree" "$package"; done
    sort -u -o "$sources" "$sources"
    for file in "$tree/bin/neap" "$tree"/lib/**/*.so*; do
        patchelf --set-rpath "\$ORIGIN/$(realpath --relative-to "${file%/*}" "$tree/lib/neap")" "$file"
    done
}
