# shellcheck shell=bash disable=SC2034
# Finds or installs RabbitMQ. Sourced by scripts/rabbitmq, which provides `say` and `die`.
#
# `find_broker` sets `sbin` (RabbitMQ's own scripts), `erlang` (the directory of `erl`) and
# `version`. An installation goes into the user's cache: it needs no root and starts no service.

default_version=4.2.5
cache=${XDG_CACHE_HOME:-$HOME/.cache}/harewire

# Adopts the scripts in $1 and the Erlang in $2, if they are whole and of the wanted version.
adopt() {
    local common
    [[ -f $1/rabbitmq-env && -x $2/erl ]] || return 1
    for common in "$1"/../plugins/rabbit_common-*; do
        [[ -e $common ]] || return 1
        version=${common##*/rabbit_common-}
        version=${version%.ez}
    done
    [[ $version == "${RABBITMQ_VERSION:-$version}" ]] || return 1
    sbin=$1 erlang=$2
}

adopt_installed() {
    local server erl
    erl=$(command -v erl) || return 1
    # Linux packages put a wrapper on PATH that switches user; the real script is the second.
    for server in "$(command -v rabbitmq-server)" /usr/lib/rabbitmq/bin/rabbitmq-server; do
        [[ -x $server ]] || continue
        server=$(readlink -f "$server")
        adopt "${server%/*}" "${erl%/*}" && return
    done
    return 1
}

adopt_conda() {
    [[ -f $1/.complete ]] && adopt "$1/lib/rabbitmq/sbin" "$1/bin"
}

adopt_debian() {
    local scripts=("$1"/usr/lib/rabbitmq/lib/*/sbin)
    [[ -f $1/.complete ]] && adopt "${scripts[0]}" "$1/usr/lib/erlang/bin"
}

install_conda() {
    local prefix=$1 wanted=$2 tool
    for tool in micromamba mamba conda; do
        command -v "$tool" >/dev/null || continue
        say "installing RabbitMQ $wanted from conda-forge into $prefix"
        rm -rf "$prefix"
        "$tool" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
            "rabbitmq-server=$wanted" >&2 </dev/null && touch "$prefix/.complete" && return
        say "$tool could not install it"
    done
    return 1
}

# Unpacks the distribution's packages. Installing them would start a broker on every interface.
install_debian() (
    prefix=$1
    command -v apt-get >/dev/null || return 1
    rm -rf "$prefix"
    mkdir -p "$prefix/apt/lists/partial" && cd "$prefix/apt" || return 1
    apt=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
    say "unpacking the distribution's rabbitmq-server into $prefix"
    apt-get "${apt[@]}" -qq update >&2 || return 1
    apt-cache "${apt[@]}" depends --recurse --important rabbitmq-server |
        grep -E '^(rabbitmq-server|erlang-)' | grep -v hipe |
        xargs apt-get "${apt[@]}" -qq download >&2 || return 1
    for package in ./*.deb; do
        dpkg-deb --extract "$package" "$prefix" || return 1
    done
    cd "$prefix" && rm -rf apt
    sed -i "s|/usr/lib/erlang|$prefix&|" usr/lib/erlang/bin/erl && touch .complete
)

# Runs a command while no other invocation is installing.
with_install_lock() {
    mkdir -p "$cache"
    if command -v flock >/dev/null; then
        (flock 9 && "$@") 9>"$cache/install.lock"
    else
        "$@"
    fi
}

# Someone else may have finished the installation while this invocation waited for the lock.
ensure() {
    [[ -f $2/.complete ]] || "$@"
}

find_broker() {
    local wanted=${RABBITMQ_VERSION:-$default_version}
    [[ $wanted =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] ||
        die "RABBITMQ_VERSION is '$wanted'; give a whole version such as $default_version"
    local conda=$cache/rabbitmq-$wanted debian=$cache/rabbitmq-debian

    adopt_installed && return
    adopt_conda "$conda" && return
    with_install_lock ensure install_conda "$conda" "$wanted" && adopt_conda "$conda" && return
    with_install_lock ensure install_debian "$debian" && adopt_debian "$debian" && return
    die "found no RabbitMQ${RABBITMQ_VERSION:+ $RABBITMQ_VERSION} and could not install it." \
        "Install micromamba, mamba or conda, with which this script fetches $wanted," \
        "or install RabbitMQ yourself so that rabbitmq-server and erl are on PATH."
}
