# What the scripts in this folder share. Each sources it, and then runs in the project's root.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONDONTWRITEBYTECODE  # the tests start many interpreters

work=$PWD/build/ci

# debian_packages [--APT-OPTION] NAME...: installs them, unless all are there.
debian_packages() {
    local installed option= sudo=sudo
    if [[ $1 == --* ]]; then option=$1; shift; fi
    installed=$(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2> /dev/null | grep -cx installed) || true
    [ "$installed" -lt $# ] || return 0
    [ "$(id -u)" != 0 ] || sudo=
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $option "$@"
}

# conda_python FOLDER VERSION [OPTION...]: conda-forge's Python, unless FOLDER has it already.
conda_python() {
    local folder=$1 version=$2
    shift 2
    [ "$(cat "$folder/.version" 2> /dev/null)" != "$version" ] || return 0
    if ! command -v micromamba > /dev/null; then
        echo "$0 gets its Python with micromamba, which is not on PATH. Please install it." >&2
        exit 1
    fi
    rm -rf "$folder"
    micromamba create --yes --quiet --root-prefix "$work/mamba" --prefix "$folder" \
        --override-channels --channel conda-forge "$@" "python$version"
    echo "$version" > "$folder/.version"
}

# install_project PYTHON [PIP OPTION...]: a wheel of the working tree, and what the sample needs.
install_project() {
    local python=$1
    shift
    rm -rf "$work/wheel" build/lib  # setuptools would pack files that have since been deleted
    "$python" -m pip wheel --quiet --no-deps --wheel-dir "$work/wheel" .
    "$python" -m pip install --quiet --only-binary :all: --root-user-action ignore "$@" \
        "$(echo "$work"/wheel/*.whl)[test-cpu]"
}

# run_sample PYTHON...: the tests that sample.txt gives this script, or else those in $TESTS.
run_sample() {
    local tests
    mapfile -t tests < <(awk -v name="${0##*/}" \
        '!/^#/ { for (i = 2; i <= NF; i++) if ($i == name) print $1 }' .ci/sample.txt)
    [ -z "${TESTS:-}" ] || read -ra tests <<< "$TESTS"
    timeout 1800 "$@" -m pytest -q -n 2 --dist loadfile -p no:cacheprovider \
        -m "not slow and not gpu and not opencl" "${tests[@]}"
}
