# Print how this node differs from what was last applied, a line for each fault. Only reads.
# shellcheck shell=bash
state=/var/lib/kubeloft

is() {
  if [[ -L $1 ]]; then [[ $(readlink "$1") == "$(readlink "$2")" ]]; else cmp -s "$1" "$2"; fi
}

[[ -d $state/staged/node ]] || echo "missing $state/staged"
for tree in node control; do
  [[ -d $state/active/$tree ]] || continue
  find "$state/active/$tree" -mindepth 2 ! -type d -printf '/%P\n' | while read -r path; do
    if [[ ! -e $path ]]; then
      echo "missing $path"
    # A run that was stopped may have put the staged one there.
    elif ! is "$state/active/$tree$path" "$path" && ! is "$state/staged/$tree$path" "$path"; then
      echo "changed $path"
    fi
  done
done
for patch in "$state"/active/control/etc/kubernetes/patches/{etcd,kube-*}+merge.yaml; do
  [[ -e $patch ]] || continue
  name=${patch##*/}
  path=/etc/kubernetes/manifests/${name%+*}.yaml
  kept=$state/active/manifests/${path##*/}
  if [[ ! -e $path ]]; then
    echo "missing $path"
  elif [[ -e $kept && ! -d $state/rollback ]] && ! is "$kept" "$path"; then
    echo "changed $path"
  fi
done
timers=$(find "$state/active/node" -name '*.timer' -printf '%f\n' 2>/dev/null)
for unit in containerd kubelet $timers; do
  systemctl -q is-active "$unit" || echo "stopped $unit"
done

os=$state/active/os
alike() { cmp -s "$1" "$2" && [[ ! -L $2 && $(stat -c '%a %u' "$1") == "$(stat -c '%a %u' "$2")" ]]; }
[[ ! -d $os/files ]] || find "$os/files" -type f -printf '/%P\n' | while IFS= read -r path; do
  if [[ ! -e $path ]]; then
    echo "missing $path"
  elif ! alike "$os/files$path" "$path" && ! alike "$state/staged/os/files$path" "$path"; then
    echo "changed $path"
  fi
done
[[ ! -d $os/sysctls ]] || find "$os/sysctls" -type f -printf '%P\n' | while read -r path; do
  [[ $(cat "/proc/sys/$path" 2>&1) == "$(cat "$state/os/set/$path" 2>&1)" ]] ||
    echo "changed the sysctl $(tr ./ /. <<<"$path")"
done
[[ ! -e $os/modules ]] || while read -r name; do
  # An alias, or a module that is built in, may have no folder.
  [[ -d /sys/module/$name || ! $(PATH=$PATH:/usr/sbin modprobe -nv -- "$name" 2>&1) ]] || echo "unloaded the module $name"
done <"$os/modules"
[[ ! -e $state/os/installed ]] || while read -r name; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>&1) == installed* ]] ||
    rpm -q --quiet "$name" 2>/dev/null || echo "missing the package $name"
done <"$state/os/installed"
