"""The kinds of net that a committee can hold. Each is a function from a problem and a view to candidates."""
