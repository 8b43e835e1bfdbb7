"""One guarded model call, and all that differs between providers."""
