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
# After ColorBrewer's RdBu, for matrices on white.
DIVERGING_SCALE = ["#053061", "#2166ac", "#92c5de", "#ffffff", "#f4a582", "#b2182b", "#67001f"]
# Matplotlib's viridis, from the worst score to the best.
SCORE_SCALE = ["#440154", "#443983", "#31688e", "#21918c", "#35b779", "#90d743", "#fde725"]
