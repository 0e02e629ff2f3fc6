"""`hardening: cis`: a layer of settings under the user's own, and a few files on each node."""
