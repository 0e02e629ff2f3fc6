# Install `os.packages`, and upgrade all packages for `os.update`. os.sh says why errors are checked.
# shellcheck shell=bash
: "${STATE:?}" "${STAGED:?}" "${OS:?}"

# has_package NAME[=VERSION]
has_package() {
  if command -v dnf >/dev/null; then
    rpm -q --quiet "$1"
  else
    [[ $(dpkg-query -W -f '${db:Status-Status} ${Version}' "${1%%=*}" 2>&1) =~ ^installed\ (.*) ]] &&
      [[ $1 != *=* || ${1#*=} == "${BASH_REMATCH[1]}" ]]
  fi
}

install_os_packages() {
  local name wanted=() missing=()
  [[ ! -e $STAGED/os/packages ]] || mapfile -t wanted <"$STAGED/os/packages"
  for name in "${wanted[@]}"; do has_package "$name" || missing+=("$name"); done
  if ((${#missing[@]})); then
    say "installing ${missing[*]}"
    package_manager install "${missing[@]}"
  fi
  # For `kubeloft status`. A virtual package is never installed under its own name.
  for name in "${wanted[@]}"; do ! has_package "$name" || echo "${name%%=*}"; done >"$OS/installed"
}

# package_manager install NAME... | upgrade. Files that were changed, as by os.files, stay.
package_manager() {
  note "running the package manager: $*"
  if command -v dnf >/dev/null; then
    with_proxy dnf -y "$@" || fail "dnf $1 failed"
    return
  fi
  local options=(-y --no-install-recommends -oDpkg::Options::=--force-conf{def,old})
  # apt refuses to work after a run of dpkg that was killed.
  DEBIAN_FRONTEND=noninteractive dpkg --force-confdef --force-confold --configure --pending || true
  if [[ $1 == install ]]; then
    apt_get update
    apt_get "${options[@]}" --allow-downgrades "$@"
  else
    apt_get update -o APT::Update::Error-Mode=any # Or no repository in reach would pass for no update.
    apt_get "${options[@]}" --with-new-pkgs upgrade
  fi
}

# A new node is upgraded beside the others, before it joins, and not again in its turn.
upgrade_new_node() {
  [[ ${OS_UPDATE-} ]] || return 0
  package_manager upgrade
  echo "$OS_UPDATE" >"$STATE/upgraded"
}

update_os() {
  [[ $(cat "$STATE/upgraded" 2>/dev/null) == "${OS_UPDATE:?}" ]] || package_manager upgrade
  rm -f "$STATE/upgraded"
  if asks_for_reboot; then say "reboot required"; fi
}

asks_for_reboot() {
  local newest
  [[ ! -e /run/reboot-required ]] || return 0
  # Both answers have their text; the status is 1 also where dnf lacks this plugin.
  [[ $(dnf needs-restarting -r 2>/dev/null) != *"Reboot is required"* ]] || return 0
  # Debian marks a new kernel only if unattended-upgrades is installed.
  newest=$(find /boot -maxdepth 1 -name 'vmlinuz-[1-9]*' -printf '%f\n' 2>/dev/null | sort -V | tail -n 1)
  [[ $newest && $newest != "vmlinuz-$(uname -r)" && ! -e /run/systemd/container ]]
}
