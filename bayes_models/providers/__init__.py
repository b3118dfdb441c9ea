"""Hospital profiling: the declaration, its sampler and the report card."""
