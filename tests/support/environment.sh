# shellcheck shell=sh
# Completes the environment of "make check" and "make bench", which set GPNPU_SOURCE and PYTHON.
export SHARED="${SHARED:-$GPNPU_SOURCE/../shared}"
export GPNPU_TOOLS="${GPNPU_TOOLS:-$GPNPU_SOURCE/build/tools}"
export PYTHONDONTWRITEBYTECODE=1

if [ -z "${GPNPU_PEER_PYTHON-}" ] && [ -x "$GPNPU_TOOLS/python/bin/python" ]; then
    export GPNPU_PEER_PYTHON="$GPNPU_TOOLS/python/bin/python"
fi

# The manual's commands say python3, and mean one with NumPy.
case $PYTHON in /*) export PATH="${PYTHON%/*}:$PATH" ;; esac

# Every build of the tests uses the one RTL.
export GPNPU_RTL="${GPNPU_RTL:-$GPNPU_SOURCE/build/rtl}"
