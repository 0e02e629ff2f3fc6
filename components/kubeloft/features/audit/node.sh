# What `kubeloft audit` asks each node, in lines of `audit KIND NAME VALUE...`. Only reads.
# shellcheck shell=bash
PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH
active=/var/lib/kubeloft/active k=/etc/kubernetes

# send KIND NAME FILE
send() {
  local data
  data=$(base64 -w0 "$3" 2>/dev/null) && echo "audit $1 $(printf %s "$2" | base64 -w0) $data"
}

# flag PID NAME: its last value.
flag() {
  tr '\0' '\n' 2>/dev/null <"/proc/$1/cmdline" | awk -v name="--$2" '
    before == name {found = $0}
    index($0, name "=") == 1 {found = substr($0, length(name) + 2)}
    {before = $0} END {print found}'
}

# config PID PATH: a file as that process sees it, and as it was last applied.
config() {
  local tree
  [[ $2 ]] || return 0
  send file "$2" "/proc/$1/root/$2"
  for tree in node control os/files; do send applied-file "$2" "$active/$tree/$2"; done
}

# container NAME LABEL: its process. By its pod, since a user's pod may run the same program.
container() {
  local pod id
  for pod in $(crictl pods --quiet --state ready --namespace '^kube-system$' --label "$2"); do
    for id in $(crictl ps --quiet --pod "$pod" --name "^$1\$"); do
      crictl inspect --output go-template --template '{{.info.pid}}' "$id" && return
    done
  done
}

# modes NAME PATH...
modes() { stat -L -c "audit stat $1 %a %U:%G %n" "${@:2}" 2>/dev/null; }

crictl version >/dev/null || { echo "containerd does not answer" && exit 1; }
for name in kube-apiserver kube-controller-manager kube-scheduler etcd; do
  modes "$name-manifest" "$k/manifests/$name.yaml"
  send applied-manifest "$name" "$active/manifests/$name.yaml"
  pid=$(container "$name" "component=$name")
  [[ ! $pid ]] || send process "$name" "/proc/$pid/cmdline"
  case $name in
    kube-apiserver) config "$pid" "$(flag "$pid" authorization-config)" ;;
    kube-scheduler) config "$pid" "$(flag "$pid" config)" ;;
    etcd)
      send environment etcd <(grep -z '^ETCD_' "/proc/$pid/environ" 2>/dev/null)
      data=$(flag "$pid" data-dir)
      modes etcd-data "${data:-/var/lib/kubeloft/etcd}"
      ;;
  esac
done
modes admin.conf $k/{,super-}admin.conf
for name in scheduler.conf controller-manager.conf; do modes $name $k/$name; done
find $k/pki -printf 'audit stat pki %m %u:%g %p\n' 2>/dev/null

pid=$(container kube-proxy k8s-app=kube-proxy)
[[ ! $pid ]] || { send process kube-proxy "/proc/$pid/cmdline" && config "$pid" "$(flag "$pid" config)"; }

pid=$(systemctl show -P MainPID kubelet)
send process kubelet "/proc/$pid/cmdline"
send applied-unit kubelet $active/node/etc/systemd/system/kubelet.service
main=$(flag "$pid" config) folder=$(flag "$pid" config-dir) login=$(flag "$pid" kubeconfig)
started=$(date +%s -d "$(TZ=UTC systemctl show -P ExecMainStartTimestamp kubelet)")
{ echo "$main" && [[ $folder ]] && find "$folder" -name '*.conf' ! -type d; } | while read -r path; do
  config "$pid" "$path"
  # The kubelet reads them only as it starts.
  [[ ! -e $path ]] || (($(stat -L -c %Y "$path") <= started)) || echo "audit newer $path"
done
modes kubelet-config "${main:-/etc/kubeloft/kubelet.yaml}"
modes kubelet.conf "${login:-$k/kubelet.conf}"
modes kubelet-unit "$(systemctl show -P FragmentPath kubelet)" /etc/systemd/system/kubelet.service.d/*.conf

[[ ! -d $active/node/etc/kubeloft/hardening ]] || echo "audit mark hardened"
[[ ! -e $active/control/etc/profile.d/kubeloft.sh ]] || echo "audit mark admin-group"
echo "audit mark end"
