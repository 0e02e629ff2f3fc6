# Install containerd and the kubelet on a new node, and allow or forbid the kubelet to start.
# shellcheck shell=bash
: "${STATE:?}" "${STAGED:?}" "${API:?}" "${ROLE:?}" "${MARKS:?}" "${INSTANCE:?}"
# SELinux lets systemd read a unit's environment from /etc, but not from /var/lib.
KUBELET_ENV=/etc/kubeloft/kubelet.env
# Where the unit of earlier releases reads it. That unit runs until `activate`, and after `undo`.
OLD_KUBELET_ENV=$STATE/kubelet.env

# For a node that runs nothing yet.
activate_files() {
  apply_os
  commit_os
  switch "$STAGED/node" "$STATE/active/node" || fail "a service did not start"
  local cause
  cause=$(bash /etc/kubeloft/boot.sh 2>&1) || fail "$cause"
  install_cni_plugins
  commit node
}

# Copies, since pod networks write beside them from containers that would see a link dangle.
install_cni_plugins() {
  mkdir -p /opt/cni/bin
  find "$(printf '%s\n' "${PROGRAM_FOLDERS[@]}" | grep /cni-plugins-)" -type f -perm -100 -exec cp -lf -t /opt/cni/bin {} +
}

# The kubelet's unit starts only once this file exists. Its labels and taints count as it registers.
allow_kubelet() {
  local line="KUBELOFT_MARKS=--node-labels=$MARKS${TAINTS:+ --register-with-taints=$TAINTS}"
  put $KUBELET_ENV "$line"
  if grep -qsF "$OLD_KUBELET_ENV" "$STATE/active/node/etc/systemd/system/kubelet.service"; then
    put "$OLD_KUBELET_ENV" "$line"
  fi
}

# A kubelet that may start under the old unit may start under the new one, with the same labels.
migrate_kubelet_env() {
  [[ ! -e $OLD_KUBELET_ENV || -s $KUBELET_ENV ]] || install -D -m 0644 "$OLD_KUBELET_ENV" $KUBELET_ENV
}

forbid_kubelet() { rm -f "$OLD_KUBELET_ENV" $KUBELET_ENV; }

# embed_cas FILE: make the node's kubeconfigs trust all that it holds. kubeadm keeps only the first.
embed_cas() {
  local conf line
  line="certificate-authority-data: $(base64 -w0 "$1")" || return
  for conf in /etc/kubernetes/*.conf; do
    [[ ! -e $conf ]] || grep -q "$line\$" "$conf" ||
      sed -i "s#certificate-authority-data: .*#$line#" "$conf" || return
  done
}
