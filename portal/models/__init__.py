"""Tables and their constraints. Times are seconds since the epoch; JSON is ASCII-escaped text."""
