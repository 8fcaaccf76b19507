# Sourced from the top folder: installs what the tests need, and puts it on the path.
# Python packages and llama.cpp go to the user's cache folder, so that checkouts share them.

tools/install-packages tools/packages.txt tests/packages.txt

cache="${XDG_CACHE_HOME:-$HOME/.cache}/reprise-dev"
venv="$cache/venv-$(cat tests/e2e/{requirements,tokenizer-packages}.txt | sha256sum | cut -c1-12)"
if [[ ! -e $venv/complete ]]; then
  /usr/bin/python3 -m venv --clear "$venv"
  "$venv/bin/pip" install -q -r tests/e2e/requirements.txt
  "$venv/bin/pip" install -q --no-deps -r tests/e2e/tokenizer-packages.txt
  touch "$venv/complete"
fi
export PATH="$venv/bin:$PATH"

# Debian 12 has no llama.cpp. Without it, the tests against a real server are skipped.
if [[ -z ${LLAMA_SERVER:-} ]] && command -v micromamba >/dev/null; then
  export LLAMA_SERVER="$cache/llama-9222/bin/llama-server"
  [[ -x $LLAMA_SERVER ]] ||
    micromamba create -q -y -p "$cache/llama-9222" -c conda-forge 'llama.cpp=9222=cpu*'
fi

export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR="$PWD" CCACHE_NOHASHDIR=1
