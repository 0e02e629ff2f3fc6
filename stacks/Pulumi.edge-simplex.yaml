# One host runs everything. See docs/platforms/hosts.md.
config:
  kubeloft:version: "1.34.3"
  kubeloft:platform:
    kind: hosts
    user: admin
    hosts:
      control-1: 192.0.2.11
  kubeloft:pools:
    control: {role: control-plane, count: 1}
  kubeloft:network:
    nodes: 192.0.2.0/24
