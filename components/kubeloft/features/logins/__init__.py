"""People's logins: revoking the `kubeconfig` output, and `kubeloft kubeconfig`."""
