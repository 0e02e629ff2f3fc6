# Two controllers and two workers. While either controller is down, etcd has no majority: pods go
# on running, and the API stops. Pulumi.edge-duplex.yaml shows the witness that mends this.
config:
  kubeloft:version: "1.34.3"
  kubeloft:platform:
    kind: hosts
    user: admin
    hosts:
      control-1: 192.0.2.11
      control-2: 192.0.2.12
      apps-1: 192.0.2.21
      apps-2: 192.0.2.22
  kubeloft:pools:
    control: {role: control-plane, count: 2}
    apps: {count: 2}
  kubeloft:etcd: {allowEvenMembers: true}
  kubeloft:network:
    nodes: 192.0.2.0/24
