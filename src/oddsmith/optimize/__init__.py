"""One ascent loop, its directions and penalties. This layer knows no data."""
