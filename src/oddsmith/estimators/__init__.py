"""The Python front end: thin scikit-learn classes, and functions that take them."""
