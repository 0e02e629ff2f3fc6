# Control-plane and etcd nodes: their certificates and static pods, by kubeadm's own phases.
# shellcheck shell=bash
: "${STATE:?}" "${STAGED:?}" "${ROLE:?}" "${URL_HOST:?}" "${PATIENCE:?}" "${PODS:?}" "${VERSION:?}"
K=/etc/kubernetes

# The staged kubeadm: during an upgrade it is newer than the one on PATH.
phase() { "${KUBEADM:?}" init phase "$@" --config $K/kubeadm.yaml; }

kube() { kubectl --kubeconfig $K/super-admin.conf --request-timeout 20s "$@"; }

runs_etcd() { [[ " ${PODS[*]} " == *" etcd "* ]]; }

stopped() { [[ ! $(crictl ps --quiet --name "^$1\$") ]]; }

show_logs() { crictl logs --tail 12 "$(crictl ps --all --quiet --latest --name "^$1\$")" || journal kubelet; }

# Start founding, and wait for nothing: the other founders may not have had their turn yet.
found() {
  [[ ${MEMBERS+set} ]] || return 0
  joined && return
  install_server
  if runs_etcd; then start_etcd "$MEMBERS" new; fi
  start_control_plane
  start_kubelet
  commit control
  touch "$STATE/joined"
}

join_server() {
  joined && return
  install_server
  start_kubelet
  if runs_etcd; then join_etcd; fi
  start_control_plane
  commit control
  touch "$STATE/joined"
}

install_server() {
  activate_files
  place "$STAGED/control" "$STATE/active/control"
  issue_certificates
  echo "${RENEWAL:?}" >"$STATE/renewal"
}

start_control_plane() { [[ $ROLE != control-plane ]] || phase control-plane all; }

start_kubelet() {
  allow_kubelet
  systemctl restart kubelet
}

stop_control_plane() {
  rm -f $K/manifests/kube-*.yaml
  await 45 stopped kube-apiserver || true
}

# healthy COMPONENT INPUTS: is the pod made from those inputs running, and does it answer?
healthy() {
  local pod
  pod=$(crictl pods --quiet --latest --state ready --label "component=$1" --label "kubeloft.io/inputs=$2")
  [[ $pod ]] || return 1
  [[ $(crictl ps --quiet --pod "$pod") ]] || {
    # Twice dead after a change is a bad setting; no wait will mend it.
    [[ ${IMPATIENT-} && $(crictl ps --all --latest --pod "$pod" -o json) =~ \"attempt\":\ [1-9] ]] &&
      crashed=1
    return 1
  }
  case $1 in
    etcd) etcd_healthy ;;
    kube-apiserver) curl -fks --max-time 3 -o /dev/null "https://$URL_HOST:6443/readyz" ;;
    kube-controller-manager) curl -fks --max-time 3 -o /dev/null https://localhost:10257/healthz ;;
    kube-scheduler) curl -fks --max-time 3 -o /dev/null https://localhost:10259/healthz ;;
  esac
}

settles() { healthy "$@" || [[ $crashed ]]; }

# Wait for every pod to match the patches in place, and name the first that does not.
await_pods() {
  local inputs crashed
  for unhealthy in "${PODS[@]}"; do
    crashed=
    inputs=$(sed -n 's/.*kubeloft.io\/inputs: //p' "$K/patches/$unhealthy+merge.yaml")
    await "$PATIENCE" settles "$unhealthy" "$inputs" && [[ ! $crashed ]] && continue
    show_logs "$unhealthy"
    return 1
  done
}

# Bring the static pods to the staged version and settings, or leave them as they were.
converge() {
  local unhealthy
  if [[ -d $STATE/rollback || ${REPAIR-} != "$(cat "$STATE/repair" 2>/dev/null)" ]] ||
    ! diff -rq "$STAGED/control" "$STATE/active/control"; then
    reconfigure
  else
    await_pods || fail "gave up after $PATIENCE s waiting for $unhealthy to turn healthy"
  fi
}

reconfigure() {
  check_version
  if runs_etcd && ! same {"$STAGED/control",}"$K/patches/etcd+merge.yaml"; then spare_etcd; fi
  if [[ ! -d $STATE/rollback ]]; then
    rm -rf "$STATE/rollback.new"
    mkdir -m 0700 "$STATE/rollback.new"
    cp -a $K/manifests $K/pki/apiserver.{crt,key} "$STATE/rollback.new" 2>/dev/null || true
    mv "$STATE/rollback.new" "$STATE/rollback"
  fi
  place "$STAGED/control" "$STATE/active/control"
  unhealthy=kubeadm
  rm -f $K/pki/apiserver.{crt,key} # kubeadm keeps one that exists, whatever its names.
  if issue_certificates && { ! runs_etcd || phase etcd local; } && start_control_plane &&
    IMPATIENT=1 await_pods; then
    commit control
    echo "${REPAIR-}" >"$STATE/repair"
    rm -rf "$STATE/rollback"
    return
  fi
  local culprit=$unhealthy
  place "$STATE/active/control" "$STAGED/control" >/dev/null
  cp -a "$STATE"/rollback/manifests/* $K/manifests
  cp -a "$STATE"/rollback/apiserver.* $K/pki 2>/dev/null || true
  await_pods || fail "$unhealthy is unhealthy, with its old settings too"
  rm -rf "$STATE/rollback"
  fail "$culprit failed with the new settings, and this node was rolled back; correct the edit"
}

# The preview knows only the last run that finished; this node knows what it runs.
check_version() {
  local old
  old=$(sed -n 's/^kubernetesVersion: v//p' "$STATE/active/control$K/kubeadm.yaml")
  printf '%s\n' "$old" "$VERSION" | sort -CV ||
    fail "it runs $old, and cannot go back to $VERSION; set version to \"$old\" to finish the upgrade"
  local -a from to
  IFS=. read -ra from <<<"$old"
  IFS=. read -ra to <<<"$VERSION"
  ((to[1] - from[1] <= 1)) ||
    fail "it runs $old, and cannot skip a minor; set version to \"1.$((from[1] + 1))\" first"
}

# What the whole cluster shares: kubeadm's configuration, its RBAC, CoreDNS and kube-proxy.
publish() {
  local before
  before=$(kube -n kube-system get configmap kube-proxy --ignore-not-found -o 'jsonpath={.data}')
  phase upload-config kubeadm
  phase addon all &
  phase upload-config kubelet &
  phase bootstrap-token --skip-token-print &
  gather
  [[ ! $before || $before == "$(kube -n kube-system get configmap kube-proxy -o 'jsonpath={.data}')" ]] ||
    kube -n kube-system rollout restart daemonset kube-proxy
}
