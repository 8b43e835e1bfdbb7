"""Us beside other agent libraries, in one run: `python -m benchmarks.peers --help`."""
