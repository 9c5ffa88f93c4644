"""Score folders of results against ground truth, and plot the scores."""
