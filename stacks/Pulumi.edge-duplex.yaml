# Two hosts run everything, and a small third breaks etcd's ties, so any one of the three may fail.
# With no third host, remove `witness` and write `kubeloft:etcd: {allowEvenMembers: true}`.
config:
  kubeloft:version: "1.34.3"
  kubeloft:platform:
    kind: hosts
    user: admin
    apiAddress: 192.0.2.10
    hosts:
      control-1: 192.0.2.11
      control-2: 192.0.2.12
      witness-1: 192.0.2.13
  kubeloft:pools:
    control: {role: control-plane, count: 2}
    witness: {role: etcd, count: 1}
  kubeloft:etcd: {onControlPlane: true}
  kubeloft:network:
    nodes: 192.0.2.0/24
