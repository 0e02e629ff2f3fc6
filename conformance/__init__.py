"""Runs Kubernetes's conformance suite; see docs/conformance.md."""
