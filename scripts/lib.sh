# Shared by the scripts: where the project is, and how to install what they need.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
tools=${GRINDMARK_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/grindmark}

say() { echo "$(basename "$0"): $*" >&2; }
die() { say "$@"; exit 1; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# install_packages PACKAGE...: with whichever package manager the system has.
install_packages() {
    say "installing $*"
    if command -v apt-get >/dev/null; then
        as_root apt-get -qq update
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "$@" >/dev/null
    elif command -v dnf >/dev/null; then
        as_root dnf -q install -y "${@/libc6-dev/glibc-devel}"
    elif command -v pacman >/dev/null; then
        as_root pacman -S --noconfirm --needed "${@/libc6-dev/glibc}"
    else
        die "found no package manager that it knows. Install $*, and run this again."
    fi
}

# need COMMAND PACKAGE...: installs the packages if the command is missing.
need() {
    command -v "$1" >/dev/null && return
    say "$1 is missing"
    install_packages "${@:2}"
}

# need_library NAME PACKAGE: installs the package if pkg-config does not know the library.
need_library() { pkg-config --exists "$1" || install_packages "$2"; }

need_basics() {
    command -v cargo >/dev/null || die "cargo is missing. Install Rust, and run this again."
    need cc gcc libc6-dev
    need "${VALGRIND:-valgrind}" valgrind
}

# conda NAME PACKAGE...: installs conda-forge packages in a folder of their own, and prints it.
conda() {
    local folder=$tools/$1
    if [ ! -e "$folder/.complete" ]; then
        command -v micromamba >/dev/null || die "micromamba is missing, and is needed for ${*:2}"
        say "installing ${*:2} in $folder"
        rm -rf "$folder"
        micromamba create -q -y -p "$folder" -c conda-forge "${@:2}" >&2 || exit
        touch "$folder/.complete"
    fi
    echo "$folder"
}

# conda_cuda: installs NVIDIA's driver 595, runtime and compute-sanitizer, and prints their folder.
conda_cuda() { conda cuda cuda-compat=13.2 cuda-cudart cuda-cudart-static cuda-sanitizer-api; }

# rust_source: prints the folder of the standard library's source, for this compiler's version.
rust_source() {
    local own version
    own=$(rustc --print sysroot)/lib/rustlib/src/rust/library
    version=$(rustc --version | cut -d' ' -f2)
    [ -d "$own" ] || own=$(conda "rust-src-$version" --no-deps "rust-src=$version")/lib/rustlib/src/rust/library
    echo "$own"
}

# published NAME VERSION: fetches a crate's published source as a workspace, and prints the folder.
published() {
    local folder=$tools/$1-$2 fetcher
    if [ ! -d "$folder" ]; then
        fetcher=$(mktemp -d)
        mkdir -p "$fetcher/src" "$tools" && touch "$fetcher/src/lib.rs"
        printf '[package]\nname = "fetcher"\nedition = "2024"\n[dependencies]\n%s = "=%s"\n' "$1" "$2" >"$fetcher/Cargo.toml"
        # A lock file makes Cargo take a version that has been yanked, too.
        printf '[[package]]\nname = "%s"\nversion = "%s"\nsource = "%s"\n' "$1" "$2" \
            registry+https://github.com/rust-lang/crates.io-index >"$fetcher/Cargo.lock"
        (cd "$fetcher" && cargo vendor --quiet >/dev/null) || exit
        mv "$fetcher/vendor/$1" "$folder" && rm -rf "$fetcher" "$folder/Cargo.lock"
    fi
    echo "$folder"
}
