"""A regular package, so that no installed one called `tests` takes its place."""
