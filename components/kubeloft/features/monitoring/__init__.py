"""`monitoring: true`: the metrics ports listen beyond loopback, and open to pods."""
