"""Mock GPU drivers and a mock PyTorch, which test the host runtime without a GPU."""
