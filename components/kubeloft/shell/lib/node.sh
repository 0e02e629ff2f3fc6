# The runtime and the kubelet: bring them to the staged settings, join, and reset.
# shellcheck shell=bash
: "${STATE:?}" "${STAGED:?}" "${API:?}" "${ROLE:?}" "${MARKS:?}" "${PATIENCE:?}" "${INSTANCE:?}"
: "${PROGRAM_FOLDERS:?}"

# For a node that runs nothing yet.
activate_files() {
  switch "$STAGED/node" "$STATE/active/node" || fail "a service did not start"
  local cause
  cause=$(bash /etc/kubeloft/boot.sh 2>&1) || fail "$cause"
  install_cni_plugins
  commit node
}

# Copies, since pod networks write beside them from containers that would see a link dangle.
install_cni_plugins() {
  mkdir -p /opt/cni/bin
  find /opt/kubeloft/cni-plugins-*/ -type f -perm -100 -exec cp -lf -t /opt/cni/bin {} +
}

kubelet_healthy() { curl -fs --max-time 2 -o /dev/null http://127.0.0.1:10248/healthz; }

# A kubelet that cannot run often serves its health page for a moment first.
stays_healthy() {
  local pid
  pid=$(systemctl show -P MainPID kubelet)
  kubelet_healthy && sleep 1 && kubelet_healthy &&
    [[ $pid == "$(systemctl show -P MainPID kubelet)" ]] &&
    crictl info --quiet | grep -A3 -B3 RuntimeReady | grep -q '"status": true'
}

# For a node in service. CLIENT_PEM replaces an expired credential, which cannot renew itself.
activate() {
  local pem=/var/lib/kubelet/pki/kubelet-client-current.pem folder
  if [[ -e $pem ]] && ! openssl x509 -checkend 60 -noout -in "$pem"; then
    rm "$pem"
    (umask 077 && echo "${CLIENT_PEM:?}" >"$pem")
  fi
  allow_kubelet
  if ! { switch "$STAGED/node" "$STATE/active/node" && restart_if_asked && await 45 stays_healthy; }; then
    systemctl -q is-active containerd || journal containerd
    journal kubelet
    switch "$STATE/active/node" "$STAGED/node"
    await "$PATIENCE" stays_healthy || fail "the kubelet is unhealthy, with its old settings too"
    fail "the new settings left the kubelet or containerd unhealthy, and were rolled back"
  fi
  commit node
  for folder in /opt/kubeloft/*; do
    [[ " ${PROGRAM_FOLDERS[*]} " == *" $folder "* ]] || rm -rf "$folder"
  done
  install_cni_plugins
}

restart_if_asked() { [[ ! ${RESTART-} ]] || systemctl restart kubelet; }

# The kubelet's unit starts only once this file exists. Its labels and taints count as it registers.
allow_kubelet() {
  echo "KUBELOFT_MARKS=--node-labels=$MARKS${TAINTS:+ --register-with-taints=$TAINTS}" >"$STATE/kubelet.env"
}

join() {
  if [[ $ROLE != worker ]]; then
    join_server
    return
  fi
  joined && return
  check_clock "$API"
  systemctl stop kubelet
  rm -rf /etc/kubernetes/{kubelet.conf,bootstrap-kubelet.conf,pki/ca.crt} /var/lib/kubelet/pki
  activate_files
  allow_kubelet
  # kubeadm's preflight checks repeat what `prepare` saw to, and would pull images directly.
  kubeadm join --config "$STAGED/join.yaml" --skip-phases preflight || {
    local status=$?
    journal kubelet
    fail "kubeadm join exited with status $status"
  }
  touch "$STATE/joined"
}

# The first half of leaving: nothing here may register this node again, or answer for the API.
withdraw() {
  if [[ $ROLE == control-plane ]]; then stop_control_plane; fi
  systemctl stop kubelet
  rm -f "$STATE/kubelet.env"
}

# Wipe a machine that outlives its membership. Keep what is staged for a later generation.
reset() {
  systemctl stop kubelet || true
  crictl rmp --all --force || true
  crictl ps --quiet | xargs -r crictl stop --timeout 0 || true
  findmnt -rno TARGET | { grep '^/var/lib/kubelet/' || true; } | sort -r | xargs -r umount
  place "$STATE/none" "$STATE/active/node"
  place "$STATE/none" "$STATE/active/control"
  # --one-file-system: whatever is still mounted there is someone's volume.
  rm -rf --one-file-system /etc/kubernetes /etc/cni/net.d /var/lib/{kubelet,cni} /run/flannel \
    "$STATE"/{active,etcd,joined,kubelet.env,api-hosts,renewal,rollback}
  local link hosts
  for link in cni0 flannel.1 flannel-v6.1 kube-bridge kubeloft0 kubeloft-vlan; do ip link delete "$link" 2>/dev/null || true; done
  hosts=$(grep -v ' # kubeloft$' /etc/hosts) && echo "$hosts" >/etc/hosts
  [[ ${LEAVING:?} != "$INSTANCE" ]] || rm -rf "$STAGED" /opt/kubeloft
}
