# shellcheck shell=bash
# What the scripts share. Each runs from the root of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

readonly BUILD_PACKAGES=(
    g++ cmake ninja-build pkg-config ccache cppzmq-dev libzmq3-dev libprotobuf-dev
    protobuf-compiler libboost1.81-dev libhwloc-dev libsqlite3-dev
    libcli11-dev libtomlplusplus-dev libfmt-dev libspdlog-dev nlohmann-json3-dev libgmock-dev
    libcsv-dev libevent-dev libpmix-dev libpugixml-dev libsodium-dev rapidjson-dev
)

say() {
    echo "${0##*/}: $*" >&2
}

# need PACKAGE...: install those Debian packages that are missing. Where that is not possible, the
# same programs and libraries may well be there from another source, so go on.
need() {
    local package missing=() become=()
    command -v apt-get >/dev/null || return 0
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    if ((EUID != 0)); then
        if ! sudo -n true 2>/dev/null; then
            say "not root, so going on without installing: ${missing[*]}"
            return 0
        fi
        become=(sudo)
    fi
    say "installing ${missing[*]}"
    "${become[@]}" apt-get update -qq
    "${become[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# from_conda DIRECTORY PACKAGE...: install them there from conda-forge, unless that has been done.
# In place of packages it takes a list, such as conda/toolchain.yml.
from_conda() {
    local wanted=("${@:2}") stamp=${*:2}
    if [[ -f $2 ]]; then wanted=(--file "$2") stamp=$(cksum "$2"); fi
    [[ $(cat "$1/installed" 2>/dev/null) != "$stamp" ]] || return 0
    if ! command -v micromamba >/dev/null; then
        say "micromamba is needed to install $2; it is one file, and needs no root"
        return 1
    fi
    say "installing ${*:2} into $1"
    rm -rf "$1"
    micromamba create --yes --prefix "$PWD/$1" --channel conda-forge "${wanted[@]}" \
        --log-level error >/dev/null && echo "$stamp" >"$1/installed"
}

# unpack_debian DIRECTORY PACKAGE: for one that cannot be installed beside another.
unpack_debian() {
    [[ -d $1/usr ]] && return 0
    mkdir -p "$1"
    (cd "$1" && apt-get download -qq "$2" 2>/dev/null && dpkg-deb --extract ./*.deb .)
}

# python_with MODULES: the system's Python if it has them, else conda-forge's.
python_with() {
    if /usr/bin/python3 -c "import $1" 2>/dev/null; then
        echo /usr/bin/python3
    else
        from_conda build/engines conda/engines.yml && echo "$PWD/build/engines/bin/python"
    fi
}

has_system_toolchain() {
    need "${BUILD_PACKAGES[@]}"
    type c++ cmake ninja protoc pkg-config &>/dev/null &&
        pkg-config --exists cppzmq fmt gmock hwloc libsodium pmix protobuf pugixml spdlog sqlite3 \
            tomlplusplus CLI11 nlohmann_json RapidJSON &&
        c++ -E -x c++ - <<<'#include <csv.h>' &>/dev/null
}

# add_libcsv PREFIX: conda-forge lacks it. Debian's build needs nothing of a newer glibc than 2.17.
add_libcsv() {
    [[ -f $1/include/csv.h ]] && return 0
    if ! unpack_debian build/libcsv/headers libcsv-dev || ! unpack_debian build/libcsv/library libcsv3; then
        say "conda-forge lacks libcsv, and Debian's is out of reach; install it with --prefix=$1"
        return 1
    fi
    cp -P build/libcsv/{library/usr/lib/*/libcsv.so.*,headers/usr/lib/*/libcsv.so} "$1/lib"
    cp build/libcsv/headers/usr/include/csv.h "$1/include"
}

# The compiler and the libraries are the system's where it has them, and else conda-forge's.
# PILOT_TOOLCHAIN=system or conda chooses.
choose_toolchain() {
    if [[ ${PILOT_TOOLCHAIN:-} != conda ]] && has_system_toolchain; then return 0; fi
    if [[ ${PILOT_TOOLCHAIN:-} == system ]]; then return 0; fi
    local prefix=$PWD/build/toolchain
    from_conda build/toolchain conda/toolchain.yml
    add_libcsv "$prefix"
    # The package libpmix has no headers, and this one holds PMIx 5.0.3 with them.
    from_conda build/pmix openmpi=5.0.5 --no-deps
    mkdir -p build/pmix/include/libxml2 # pmix.pc names it, and CMake insists
    # hwloc.pc names libxml2, whose own package of headers would bring ICU. None of them is used.
    printf '%s\n' 'Name: libxml2' 'Description: For hwloc' 'Version: 2' >"$prefix/lib/pkgconfig/libxml-2.0.pc"
    export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix
    export CC=x86_64-conda-linux-gnu-cc CXX=x86_64-conda-linux-gnu-c++
    export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig:$prefix/share/pkgconfig:$PWD/build/pmix/lib/pkgconfig
}

# build PRESET [TARGET...]
build() {
    choose_toolchain
    cmake --preset "$1" --log-level=WARNING \
        -DCMAKE_COMPILE_WARNING_AS_ERROR="$([[ ${CI:-} == true ]] && echo ON || echo OFF)" >/dev/null
    cmake --build --preset "$1" --parallel "$(nproc)" --target "${@:2}"
}
