# shellcheck shell=bash
# What ./run installs, on Debian 12 and Ubuntu 24.04.

build_packages=(
  ccache cmake g++ make ninja-build openmpi-bin pkg-config protobuf-compiler
  libbenchmark-dev libboost-context-dev libcli11-dev libdlib-dev libeigen3-dev libexif-dev libfmt-dev
  libgmock-dev libgtest-dev libinsighttoolkit5-dev libjpeg-dev libnifti2-dev libonnx-dev libopenmpi-dev libpng-dev
  libprotobuf-dev libpugixml-dev libstb-dev libtiff-dev libxxhash-dev libyaml-cpp-dev libzip-dev
  nlohmann-json3-dev zlib1g-dev
)

# For building the .deb, and for testing an installed copy.
# shellcheck disable=SC2034
packaging_packages=(dpkg-dev file git)

# For Qt and OpenGL with no screen.
# shellcheck disable=SC2034
viewer_packages=(
  fonts-dejavu-core libdbus-1-3 libegl1 libfontconfig1 libgl1 libgl1-mesa-dri libglib2.0-0 libxcb-cursor0 libxcb-icccm4
  libxcb-keysyms1 libxcb-shape0 libxkbcommon-x11-0 xauth xvfb
)

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. If the build fails, install the equivalents of: $*" >&2
    return
  fi
  local missing=() package as_root=()
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
}

install_build_packages() { install_packages "${build_packages[@]}"; }

# Makes the folder $1 a Python environment with the requirements in $2, unless it is one already.
python_environment() {
  cmp --silent "$2" "$1/requirements.txt" && return
  install_packages python3-venv
  python3 -m venv --clear "$1" # or a package dropped from the list would be missed only on a fresh machine
  "$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$2"
  cp "$2" "$1/requirements.txt"
}

# Older clang-tidy rejects C++20 ranges or CUDA 13. Ubuntu 24.04 gets this one from apt.llvm.org.
install_lint_tools() {
  install_packages clang-format-22 clang-tidy-22 shellcheck
  python_environment build/lint tools/lint-requirements.txt
}

# Prints how many compilers fit the cores and the memory, at up to 3 GiB each.
build_jobs() {
  awk -v cores="$(nproc)" '/^MemTotal/ { fit = int($2 / (3 * 2^20)); print (fit < 1 ? 1 : fit < cores ? fit : cores) }' \
    /proc/meminfo
}

driver_version() { nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | grep -m1 -oE '^[0-9]+'; }

# The compute capabilities of this machine's cards, as CMake takes them: 86;90. Empty with none.
gpus_here() {
  nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep -xE '[0-9]+\.[0-9]' |
    tr -d . | sort -nu | paste -sd ';' || true
}

# The newest cuDNN that the build would find beside the nvcc $1, as 9.19. Empty if there is none.
cudnn_version() {
  find "${1%/*}/../include/" /usr/include ${CUDNN_ROOT:+"$CUDNN_ROOT"} -maxdepth 2 -name cudnn_version.h \
    -exec awk '$2 == "CUDNN_MAJOR" { major = $3 } $2 == "CUDNN_MINOR" { print major "." $3 }' {} + |
    sort -V | tail -1
}

# True if there is a GPU but no toolkit with cuDNN 9.15 or later. Earlier versions can give wrong results.
needs_private_cuda() {
  local driver nvcc cudnn=
  driver=$(driver_version) || [[ -n $driver ]] || return 1
  nvcc=$(PATH=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin command -v nvcc) && cudnn=$(cudnn_version "$nvcc")
  [[ -n $cudnn ]] && printf '%s\n' 9.15 "$cudnn" | sort -VC && return 1
  [[ -z $cudnn ]] || echo "The installed cuDNN is $cudnn, and Ingot needs 9.15 or later." >&2
  if ((driver >= 580)); then
    echo "Building with NVIDIA's CUDA 13 packages, in build/cuda." >&2
    return
  fi
  echo "NVIDIA's CUDA 13 packages need driver 580 or later, and this is $driver, so the build is for the CPU." >&2
  echo "Update the driver, or install a CUDA 12 toolkit and set CUDNN_ROOT to cuDNN 9.15 or later." >&2
  return 1
}

private_nvcc() { echo "$PWD"/build/cuda/lib/python3*/site-packages/nvidia/cu13/bin/nvcc; }

install_private_cuda() {
  python_environment build/cuda tools/cuda-requirements.txt
  # nvcc looks for its libraries in lib64, and the packages put them in lib.
  ln --symbolic --force --no-dereference lib "$(dirname "$(private_nvcc)")/../lib64"
}
