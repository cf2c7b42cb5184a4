#!/usr/bin/env bash
# Run Python, with this checkout of lazyarr, on another platform. Needs x86-64 Debian and micromamba.
#
#   scripts/platforms.sh PLATFORM                  the compiler's tests
#   scripts/platforms.sh PLATFORM ARGUMENT...      python ARGUMENT...
#
# PLATFORM is free-threaded, lowest, newest, arm (under qemu) or windows (under wine: install the packages
# wine and wine64 first). Each is set up at its first use, in $LAZYARR_PLATFORMS or .platforms.
set -euo pipefail
cd "$(dirname "$0")/.."

platform=${1:-}
case $platform in
free-threaded | lowest | newest | arm | windows) shift ;;
*) sed -n '2,8s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
[ $# -gt 0 ] || set -- -m pytest --quiet -p no:cacheprovider tests/cpu tests/test_{loops,routines,threads}.py
home=$(realpath -m "${LAZYARR_PLATFORMS:-.platforms}/$platform")
test_tools=(pytest hypothesis mpmath array-api-extra)

# What pyproject.toml requires, with SciPy, one to a line.
requirements() {
    python3 -c '
import tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
print(*project["dependencies"], *project["optional-dependencies"]["scipy"], sep="\n")'
}

conda() { micromamba create --quiet --yes --prefix "$home/python" --channel conda-forge "$@"; }

# Install the requirements for a Python that cannot run pip here.
foreign_wheels() {
    python3 -m pip install --quiet --upgrade --target "$home/site" --python-version 3.12 \
        --only-binary :all: --no-compile -r <(requirements) "${test_tools[@]}" "$@"
}

set_up() {
    case $platform in
    free-threaded)
        conda python=3.14 python-freethreading pip
        "$home/python/bin/pip" install --quiet --only-binary :all: -r <(requirements) "${test_tools[@]}"
        ;;
    lowest)
        conda python=3.11 pip
        "$home/python/bin/pip" install --quiet -r <(requirements | sed 's/>=/==/') "${test_tools[@]}"
        ;;
    newest)
        conda python=3.14 python-gil pip
        "$home/python/bin/pip" install --quiet -r <(requirements) "${test_tools[@]}"
        ;;
    arm)
        (cd "$home" && apt-get download qemu-user-static && dpkg -x qemu-user-static*.deb qemu)
        conda --platform linux-aarch64 python=3.12 sysroot_linux-aarch64=2.28 libstdcxx
        foreign_wheels --platform={manylinux_2_28,manylinux_2_27,manylinux2014}_aarch64
        ;;
    windows)
        conda --platform win-64 python=3.12
        rm "$home/python/DLLs/_wmi.pyd" # wine 8 aborts in it, and Python does without
        foreign_wheels --platform win_amd64 colorama
        ;;
    esac
}

if ! cmp -s "$home/requirements.txt" <(requirements); then
    rm -rf "$home" && mkdir -p "$home"
    set_up
    requirements >"$home/requirements.txt"
fi

case $platform in
arm)
    # Without binfmt the kernel cannot start an Arm program, so tests start Python by this script.
    cat >"$home/emulated" <<END
#!/bin/sh
exec "$home/qemu/usr/bin/qemu-aarch64-static" -cpu neoverse-n1 -0 "$home/emulated" \\
    -L "$home/python/aarch64-conda-linux-gnu/sysroot" -E "LD_LIBRARY_PATH=$home/python/lib" \\
    -E "PYTHONHOME=$home/python" "$home/python/bin/python3.12" "\$@"
END
    chmod +x "$home/emulated"
    PYTHONPATH=$PWD:$home/site exec "$home/emulated" "$@"
    ;;
windows)
    drive="Z:${home//\//\\}"
    export WINEPREFIX=$home/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree=;mshtml="
    export WINEPATH="$drive\\python;$drive\\python\\Library\\bin"
    # Python under wine refuses a redirected file, and takes a pipe.
    true | PYTHONPATH="Z:${PWD//\//\\};$drive\\site" wine "$home/python/python.exe" "$@" 2>&1 | cat
    ;;
*) PYTHONPATH=$PWD exec "$home/python/bin/python" "$@" ;;
esac
