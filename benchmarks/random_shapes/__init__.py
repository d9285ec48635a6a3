"""The catalogue beside its peers, at shapes drawn at random from what models use."""
