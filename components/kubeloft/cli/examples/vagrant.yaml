config:
  kubeloft:name: demo
  kubeloft:version: "1.34.3"
  kubeloft:platform:
    kind: vagrant
    provider: virtualbox  # Or libvirt.
    apiAddress: 192.168.56.5
  kubeloft:pools:
    control: {role: control-plane, count: 1}
    apps: {count: 2}
  kubeloft:network:
    nodes: 192.168.56.0/24
