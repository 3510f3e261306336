"""Checks of a labeled table. Each one reports its findings as `Diagnostic`s.

Checks that compute statistics use a `DataSample`, so their cost does not grow with the table.
"""
