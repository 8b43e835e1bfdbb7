"""Effects, their two drivers, threads, the clock and cancellation. It knows nothing of models."""
