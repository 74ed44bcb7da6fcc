# shellcheck shell=bash
# What the scripts share. Each runs from the root of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

readonly BUILD_PACKAGES=(
    g++ cmake ninja-build pkg-config ccache cppzmq-dev libzmq3-dev libprotobuf-dev
    protobuf-compiler libboost1.81-dev libboost-filesystem1.81-dev libhwloc-dev libsqlite3-dev
    libcli11-dev libtomlplusplus-dev libfmt-dev libspdlog-dev nlohmann-json3-dev libgmock-dev
    libpmix-dev libpugixml-dev libsodium-dev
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
from_conda() {
    [[ ! -d $1/bin ]] || return 0
    command -v micromamba >/dev/null || { say "micromamba is needed to install $2" && return 1; }
    say "installing ${*:2} into $1"
    micromamba create --quiet --yes --prefix "$PWD/$1" --channel conda-forge "${@:2}" >/dev/null
}

# build PRESET [TARGET...]
build() {
    need "${BUILD_PACKAGES[@]}"
    cmake --preset "$1" --log-level=WARNING \
        -DCMAKE_COMPILE_WARNING_AS_ERROR="$([[ ${CI:-} == true ]] && echo ON || echo OFF)" >/dev/null
    cmake --build --preset "$1" --parallel "$(nproc)" --target "${@:2}"
}
