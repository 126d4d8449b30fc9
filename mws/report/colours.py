"""The figures' colours."""

BLUE = "#2b6cb0"
ORANGE = "#dd7a1f"
GREEN = "#2f8f6b"
RED = "#c0392b"
GREY = "#8793a1"
PALE = "#c9d2dc"
INK = "#1d2733"
SERIES = (BLUE, RED, GREEN, ORANGE, "#7b54b3", GREY)
# For slices on black, from the most negative value to the most positive.
SIGNED_SCALE = ["#b5f0ff", "#2f9bff", "#2447c9", "#555555", "#c9261c", "#ff8a1f", "#fff27a"]
