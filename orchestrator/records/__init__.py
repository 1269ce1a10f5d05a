"""What a run knows and stores: hardware, cases, trials and results."""
