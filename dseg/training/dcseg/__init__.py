"""Training of DC-Seg: prototypes, their gradients, and the forest."""
