# What the scripts in this folder share. Each sources it, and then runs in the project's root.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONDONTWRITEBYTECODE  # the tests start many interpreters

work=$PWD/build/ci

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# debian_packages [--APT-OPTION] NAME...: installs them, unless all are there.
debian_packages() {
    local installed option=
    if [[ $1 == --* ]]; then option=$1; shift; fi
    installed=$(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2> /dev/null | grep -cx installed) || true
    [ "$installed" -lt $# ] || return 0
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $option "$@"
}

# conda_package FOLDER PACKAGE [OPTION...]: one of conda-forge's, unless FOLDER has it already.
conda_package() {
    local folder=$1 package=$2
    shift 2
    [ "$(cat "$folder/.version" 2> /dev/null)" != "$package" ] || return 0
    if ! command -v micromamba > /dev/null; then
        echo "$0 gets $package with micromamba, which is not on PATH. Please install it." >&2
        exit 1
    fi
    rm -rf "$folder"
    micromamba create --yes --quiet --root-prefix "$work/mamba" --prefix "$folder" \
        --override-channels --channel conda-forge "$@" "$package"
    echo "$package" > "$folder/.version"
}

# conda_python FOLDER VERSION [OPTION...]
conda_python() {
    conda_package "$1" "python$2" "${@:3}"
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
