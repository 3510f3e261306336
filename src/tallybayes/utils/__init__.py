"""Helpers with no knowledge of models: files, text, progress and serialization."""
