"""Each feature beside its fastest peer. Run `make bench`, or `python -m benchmarks --help`."""
