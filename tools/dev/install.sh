# Installs what ./dev needs: Debian or Ubuntu packages, and Python packages in a virtual environment.

venv=${RFPRINT_VENV:-${XDG_CACHE_HOME:-$HOME/.cache}/rfprint/venv}
PATH=$venv/bin:$PATH
if ! command -v nvcc >/dev/null && [ -x /usr/local/cuda/bin/nvcc ]; then PATH=$PATH:/usr/local/cuda/bin; fi

has_apt() { command -v dpkg-query >/dev/null && command -v apt-get >/dev/null; }

run_as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# Usage: is_version_at_least VERSION MINIMUM
is_version_at_least() { [ -n "$1" ] && printf '%s\n' "$2" "$1" | sort -V -C; }

# Prints the first dotted version number on standard input.
parse_version() { grep -oE '[0-9]+(\.[0-9]+)+' | head -n 1 || true; }

# Usage: require_tool COMMAND PACKAGE MINIMUM_VERSION
# Exits unless COMMAND is recent enough, or is missing and apt has a recent enough PACKAGE.
require_tool() {
  local version
  version=$("$1" --version 2>/dev/null | head -n 1 | parse_version) || true
  if [ -z "$version" ] && has_apt; then
    run_as_root apt-get update -qq
    version=$(LC_ALL=C apt-cache policy "$2" | grep Candidate | parse_version) || true
  fi
  is_version_at_least "$version" "$3" && return
  echo "rfprint needs $2 $3 or later; this system has ${version:-none}. See docs/install.md." >&2
  exit 1
}

# Runs before anything is installed. An unsupported system may continue if its tools are recent.
check_system() {
  local release
  release=$(source "${RFPRINT_OS_RELEASE:-/etc/os-release}" 2>/dev/null && echo "${ID:-linux} ${VERSION_ID:-}") ||
    release=$(uname -s)
  case $release in
    "debian 12" | "debian 13" | "ubuntu 24.04") return ;;
  esac
  echo "This system is $release. The supported systems are Debian 12, Debian 13 and Ubuntu 24.04." >&2
  require_tool cmake cmake 3.25
  require_tool "${CXX:-g++}" g++ 12
}

install_packages() {
  if ! has_apt; then
    echo "Not a Debian system, so assuming that the equivalents of these are installed: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing ${missing[*]}" >&2
  run_as_root apt-get update -qq
  run_as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_build_tools() {
  check_system
  install_packages g++ cmake ninja-build pkg-config libarchive-dev libboost-dev libcli11-dev \
    libeigen3-dev libfmt-dev libhdf5-dev libhwy-dev libmatio-dev libopenmpi-dev \
    libprotozero-dev libpugixml-dev libuhd-dev nettle-dev nlohmann-json3-dev zlib1g-dev
}

# A USRP needs the udev rules and the firmware downloader, which libuhd does not include.
install_radio_tools() { install_packages uhd-host; }

install_python_tools() {
  local requirements
  requirements=$(cat tools/dev/requirements*.txt)
  [ "$(cat "$venv/installed" 2>/dev/null)" != "$requirements" ] || return 0
  install_packages python3-venv python3-dev
  echo "Installing PyTorch and the Python tools into $venv" >&2
  [ -x "$venv/bin/python" ] || python3 -m venv "$venv"
  python -m pip install --quiet --disable-pip-version-check -r tools/dev/requirements.txt
  python -m pip install --quiet --disable-pip-version-check --no-deps -r tools/dev/requirements-files.txt
  echo "$requirements" >"$venv/installed"
}

install_test_tools() {
  install_build_tools
  install_packages libbenchmark-dev libboost-context-dev libgmock-dev libgtest-dev openmpi-bin tshark
  install_python_tools
}

install_lint_tools() {
  install_packages clang-22 clang-format-19 clang-tidy-22 libomp-22-dev
  install_python_tools
}
