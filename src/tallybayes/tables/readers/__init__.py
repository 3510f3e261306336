"""One reader per format. Each returns a `RawTable` of named, unparsed columns."""
