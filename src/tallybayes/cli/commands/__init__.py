"""The commands, one module each. A command parses arguments, calls a job and prints."""
