# shellcheck shell=bash
# What the scripts share. Source it with $root set to the checkout.

die() {
  echo "${0##*/}: $1" >&2
  exit 1
}

need_root() {
  [ "$(id -u)" = 0 ] || die "installing packages and loading BPF need root: run it with sudo"
}

is_installed() {
  # Ubuntu has no package of these names, and rustup is as good as Debian's Rust.
  case $1 in
    bpftool) bpftool_path >/dev/null && return ;;
    linux-perf) perf --version &>/dev/null && return ;;
    rustc) rustc --version &>/dev/null && return ;;
  esac
  [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

# Ubuntu's /usr/sbin/bpftool only runs the tools of the kernel that is booted; any will do for us.
bpftool_path() {
  local path
  for path in "$(command -v bpftool)" /usr/sbin/bpftool /usr/lib/linux-tools/*/bpftool; do
    "$path" version &>/dev/null && echo "$path" && return
  done
  return 1
}

# No pipe to `grep -q`: under pipefail its early exit fails apt-cache with SIGPIPE.
has_candidate() {
  [[ $(LC_ALL=C apt-cache policy "$1") == *'Candidate: '[0-9]* ]]
}

# Installs what is missing from the given lists, which have one package a line.
install_packages() {
  local package log missing=() wanted=()
  command -v apt-get >/dev/null ||
    { echo "no apt-get here: going on as if the packages in $* were installed" >&2 && return; }

  while read -r package; do
    is_installed "$package" || missing+=("$package")
  done < <(sort -u "$@")
  [ ${#missing[@]} -gt 0 ] || return 0

  echo "installing ${missing[*]}" >&2
  log=$(mktemp)
  apt-get update >"$log" 2>&1 || true
  for package in "${missing[@]}"; do
    case $package in
      bpftool | linux-perf) has_candidate "$package" || package=linux-tools-generic ;;
      clang-19) has_candidate "$package" || continue ;;
    esac
    wanted+=("$package")
  done
  DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "${wanted[@]}" >>"$log" 2>&1 </dev/null ||
    { tail -n 20 "$log" >&2 && die "apt-get could not install the packages"; }
  rm "$log"
}

# build FOLDER [meson's options]. It says nothing unless it fails.
build() {
  local folder=$1 log status=0
  shift
  log=$(mktemp)
  if [ -e "$folder/build.ninja" ]; then
    [ $# = 0 ] || meson configure "$folder" "$@" >"$log" 2>&1 || status=$?
  else
    echo "building in $folder" >&2
    PATH=$(dirname "$(bpftool_path)"):$PATH meson setup "$folder" "${root:?}" "$@" >"$log" 2>&1 ||
      status=$?
  fi
  [ "$status" != 0 ] || ninja -C "$folder" >>"$log" 2>&1 || status=$?

  # The folder goes to whoever has the checkout, so that they can build there without sudo.
  [ "$(id -u)" != 0 ] || [ ! -e "$folder" ] || chown -R --reference="$root" "$folder"
  if [ "$status" != 0 ]; then
    # meson says in one line what is missing or too old.
    grep 'meson.build.* ERROR: ' "$log" >&2 || tail -n 40 "$log" >&2
    die "the build failed"
  fi
  rm "$log"
}

# Replaces the shell. Many tests wait more than they compute, so three keep two CPUs busy.
run_pytest() {
  cd "$root" || exit
  export PYTHONDONTWRITEBYTECODE=1
  exec /usr/bin/python3 -m pytest --numprocesses=3 "$@"
}
