"""Readers and writers of BIF, XMLBIF and Hugin NET."""
