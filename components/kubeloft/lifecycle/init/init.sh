# Start a new cluster's control plane, and upload what all nodes share.
# shellcheck shell=bash

# Start an initial member, and wait for nothing: the others may not have started yet.
found() {
  [[ ${MEMBERS+set} ]] || return 0
  joined && return
  install_control_files
  if runs_etcd; then start_etcd "$MEMBERS" new; fi
  start_control_plane
  start_kubelet
  commit_control
  touch "$STATE/joined"
}

# What the whole cluster shares: kubeadm's configuration, its RBAC, CoreDNS and kube-proxy.
# COREDNS and KUBE_PROXY are digests of those add-ons' inputs, and the cluster keeps the last ones.
publish() {
  local wanted found applied=
  printf -v wanted '{"coredns":"%s","kube-proxy":"%s"}' "${COREDNS:?}" "${KUBE_PROXY-}"
  found=$(system get -o name {deployment,configmap}/coredns service/kube-dns {daemonset,configmap}/kube-proxy)
  [[ ! $found ]] || applied=$(system get configmap kubeloft-addons -o 'jsonpath={.data}')
  # Earlier releases kept no digests. Their add-ons are current if this node has not changed since.
  if [[ $found && ! $applied && ! -e ${STATE:?}/reconfigured &&
    $(system get configmap kubeadm-config -o yaml) == *"kubernetesVersion: v${VERSION:?}"* ]]; then
    applied=$wanted
  fi
  [[ ! $found ]] || await 60 takes_writes || fail "the API refuses writes: ${noted-}"
  phase upload-config kubeadm
  addon coredns "$COREDNS" deployment.apps service/kube-dns &
  [[ ! $KUBE_PROXY ]] || addon kube-proxy "$KUBE_PROXY" daemonset.apps &
  phase upload-config kubelet &
  phase bootstrap-token --skip-token-print &
  gather
  kube -n kube-system apply --server-side --force-conflicts --validate=false -f - \
    <<<'{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kubeloft-addons"}, "data": '"$wanted}"
}

# kubeadm retries a refused write in silence, and then reports only its own deadline.
takes_writes() {
  local refusal own='"name": "kubeloft-addons", "annotations": {"kubeloft.io/probe": "'$RANDOM$RANDOM'"}'
  refusal=$(kube -n kube-system apply --server-side --field-manager=kubeloft-probe --validate=false -f - \
    <<<'{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {'"$own}}" 2>&1) && return
  note "${refusal##*$'\n'}"
  return 1
}

system() { kube -n kube-system "$@" --ignore-not-found; }

# Of `dns.replicas`. Once that is removed, kubeadm would keep the count.
set_replicas() { system get "$1" -o 'jsonpath={.metadata.annotations.kubeloft\.io/replicas}'; }

# addon NAME DIGEST KIND [OBJECT]: kubeadm undoes hand edits, so it runs only if there is a need.
addon() {
  local workload=$3/$1 each whole=yes template settings replicas
  for each in "$workload" "configmap/$1" "${@:4}"; do grep -qxF "$each" <<<"$found" || whole=; done
  [[ ! $whole || $applied != *"$2"* ]] || return 0
  if [[ $found != *"$workload"* ]]; then
    phase addon "$1"
    return
  fi
  template=$(system get "$workload" -o 'jsonpath={.spec.template}')
  settings=$(system get configmap "$1" -o 'jsonpath={.data}')
  replicas=$(set_replicas "$workload")
  phase addon "$1"
  [[ ! $replicas || $(set_replicas "$workload") ]] || kube -n kube-system scale "$workload" --replicas 2
  [[ $template == "$(system get "$workload" -o 'jsonpath={.spec.template}')" ]] || return 0
  [[ $applied || $settings != "$(system get configmap "$1" -o 'jsonpath={.data}')" ]] || return 0
  kube -n kube-system rollout restart "$workload"
}
