"""Time and memory. These commands need an idle machine."""
