"""The Inspect page."""

# Values of the `show` query parameter, which selects the scans to display under simulated weather.
BEFORE_AND_AFTER = "Before and after"
AFTER = "After"
