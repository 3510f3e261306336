"""The model file: a ZIP archive of JSON and NumPy arrays. `docs/model-file.md` specifies it."""
