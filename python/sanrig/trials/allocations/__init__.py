"""--fail-allocations: a site is an allocation, and its trial makes it fail."""
