"""The oddsmith command: parse, call, print."""
