"""Acts on a live cluster. Each step of the graph that runs locally is one verb here."""
