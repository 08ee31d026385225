"""The check of a GPU. `pack` runs in a checkout; the other modules travel, and need only PyTorch."""
