# shellcheck shell=bash
# What .ci/run and .ci/release share. Source it from the repository's root.

# One build directory lets the workspaces share their dependencies, and one build needs no
# incremental state.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target} CARGO_INCREMENTAL=0
tools=${XDG_CACHE_HOME:-$HOME/.cache}/harewire/tools
export PATH=$PATH:$tools/bin:$tools/python/bin:$tools/conda/bin

step() {
    printf '\n=== %s (at %d s)\n' "$1" "$SECONDS"
}

has() {
    command -v "$1" >/dev/null
}

install_tools() {
    local missing=() as_root=()
    has c++ || missing+=(g++)
    has openssl || missing+=(openssl)
    has shellcheck || missing+=(shellcheck)
    has valgrind || missing+=(valgrind)
    python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    if ((${#missing[@]})); then
        has apt-get || { echo "Install these first: ${missing[*]}" >&2 && exit 1; }
        ((EUID == 0)) || as_root=(sudo)
        "${as_root[@]}" apt-get update -qq
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qqy "${missing[@]}"
    fi
    cargo fmt --version >/dev/null || rustup component add rustfmt
    cargo clippy --version >/dev/null || rustup component add clippy
    if [[ ! -x $tools/python/bin/mypy ]]; then
        python3 -m venv "$tools/python"
        "$tools/python/bin/pip" install --quiet 'mypy==1.*'
    fi
    if ! has cargo-deny; then
        # conda-forge has it ready, where building it takes minutes.
        { has micromamba && micromamba create --quiet --yes --prefix "$tools/conda" \
            --override-channels --channel conda-forge cargo-deny; } ||
            cargo install --locked --debug --root "$tools" cargo-deny
    fi
    scripts/rabbitmq install
}
