"""Tokenization of texts, vocabularies, and conversion of documents to sparse term rows."""
