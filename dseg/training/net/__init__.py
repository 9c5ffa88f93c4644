"""Training of the contour network. Only this needs PyTorch."""
