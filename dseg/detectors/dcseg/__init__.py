"""DC-Seg (Donoser and Schmalstieg, 2014): a forest predicts edge prototypes, and they predict gradients."""
