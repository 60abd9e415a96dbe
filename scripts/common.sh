# Set-up shared by the scripts beside this file, which source it.

ROOT=$(cd "$(dirname "$0")/.." && pwd)
VENV=$ROOT/.venv
# Debian keeps nginx here, off an ordinary user's PATH.
PATH=$PATH:/usr/sbin

has() { command -v "$1" >/dev/null 2>&1; }

# A version manager's shim can be on PATH without the program behind it.
has_uv() { uv --version >/dev/null 2>&1; }

fail() {
    echo "$*" >&2
    exit 1
}

announce() {
    echo "+ $*" >&2
    "$@"
}

# make_venv FOLDER
make_venv() {
    for python in python3 python3.14 python3.13 python3.12 python3.11 ""; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
    done
    if has_uv; then
        uv venv --quiet --clear --no-project --python "$("$python" -c 'import sys; print(sys.executable)' 2>/dev/null || echo '>=3.11')" "$1"
    elif [ -n "$python" ]; then
        "$python" -m venv --clear "$1" || {
            rm -rf "$1"
            fail "Python cannot make a virtual environment; on Debian and Ubuntu, install python3-venv."
        }
    else
        fail "Threadwire needs Python 3.11 or newer, or uv, on PATH."
    fi
}

# install_into FOLDER REQUIREMENT...: install at the pinned versions. Relative paths start at the checkout.
install_into() (
    folder=$1
    shift
    cd "$ROOT"
    if has_uv; then
        uv pip install --quiet --compile-bytecode --python "$folder/bin/python" --constraint constraints.txt "$@"
    else
        "$folder/bin/python" -m pip --version >/dev/null 2>&1 || "$folder/bin/python" -m ensurepip >/dev/null
        "$folder/bin/python" -m pip install --quiet --constraint constraints.txt "$@"
    fi
)

# install_project EXTRA: bring .venv up to date, which takes no time when it already is.
install_project() {
    wanted="$ROOT $(cat "$ROOT/pyproject.toml" "$ROOT/constraints.txt" | cksum)"
    stamp=$VENV/installed-$1
    if [ ! -x "$VENV/bin/python" ] || [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing Threadwire and its dependencies into $VENV" >&2
        [ -x "$VENV/bin/python" ] || make_venv "$VENV"
        install_into "$VENV" --editable ".[$1]"
        echo "$wanted" >"$stamp"
    fi
    PATH=$VENV/bin:$PATH
}

# install_programs NAME...: install those of redis, nginx and chromium that are missing.
install_programs() {
    PATH=$PATH:$VENV/conda/bin
    apt='' brew='' conda=''
    for name in "$@"; do
        case $name in
        redis) has redis-server || has valkey-server || apt="$apt redis-server" brew="$brew redis" conda="$conda redis-server" ;;
        nginx) has nginx || apt="$apt nginx" brew="$brew nginx" conda="$conda nginx" ;;
        chromium) has chromium || has chromium-browser || has google-chrome || apt="$apt chromium" ;;
        esac
    done
    [ -n "$apt" ] || return 0

    sudo=sudo
    [ "$(id -u)" != 0 ] || sudo=''
    if has apt-get && { [ -z "$sudo" ] || has sudo; }; then
        echo "Missing:$apt. Installing with apt." >&2
        announce $sudo apt-get update -qq
        announce $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $apt
    elif [ -z "$brew" ]; then
        echo "The console's tests need Chromium on PATH; install it to run them." >&2
    elif has brew; then
        announce brew install $brew
    elif tool=$(command -v micromamba || command -v mamba || command -v conda); then
        [ -d "$VENV/conda" ] && verb=install || verb=create
        announce "$tool" $verb --yes --quiet --prefix "$VENV/conda" --override-channels --channel conda-forge $conda
    else
        fail "Found no apt, Homebrew or conda. Install these with your system's package manager:$apt"
    fi
}
