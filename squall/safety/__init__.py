"""Use cases for a release: the gate, and the weather limits of a model."""
