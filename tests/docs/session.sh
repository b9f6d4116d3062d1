# shellcheck shell=bash
# Begins the script that a page's commands are run in. $DIBS is the program, $ROOT is the
# repository, and $PORT is free.

set -o pipefail
refused=$PWD/.refused # a file, since each part of a pipeline has variables of its own
trap 'jobs -p | xargs -r kill; wait' EXIT

# A step with no output to compare must succeed. Status 1 from dibs is an answer: taken, or refused.
judge() {
    if [[ $1 != 1 ]] || ! rm "$refused" 2> /dev/null; then
        exit "$1"
    fi
}

# The reader has a second terminal for the server; here it runs until the page ends.
dibs() {
    if [[ ${1-} != serve ]]; then
        "$DIBS" "$@"
        local status=$?
        ((status != 1)) || touch "$refused"
        return "$status"
    fi
    [[ -z ${server-} ]] || { kill "$server" && wait "$server"; }
    [[ $* == *--listen* ]] || set -- "$@" --listen "127.0.0.1:$PORT"
    "$DIBS" "$@" >> server.log 2>&1 &
    server=$!
    until curl --fail --output /dev/null "http://127.0.0.1:$PORT/readyz"; do
        kill -0 "$server" 2> /dev/null || { cat server.log && exit 2; }
        sleep 0.05
    done
}

# As at a terminal, where a reply is shown with no progress meter.
curl() {
    command curl --silent --noproxy '*' "$@"
}

# Prints the flags for the libraries of the build under test, which are not installed.
pkg-config() {
    echo "-std=c11 -Wall -Wextra -Werror -I$ROOT/include -Lbuild -ldibs -ldibs-sets -Wl,-rpath,build"
}
