"""A new generation of the three CAs, the service-account key and the seed, in three runs.

Each run is an ordinary rollout. `Pki.at_stage` says which keys sign and which are trusted, the
nodes' files follow from that, and each node is drained so that its pods read them anew.
"""
