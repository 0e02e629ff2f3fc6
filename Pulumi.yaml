name: kubeloft
description: One stack file to a production Kubernetes cluster
runtime:
  name: python
  options:
    virtualenv: .venv
stackConfigDir: stacks
