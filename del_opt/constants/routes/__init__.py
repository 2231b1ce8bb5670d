"""One class for each way to K."""
