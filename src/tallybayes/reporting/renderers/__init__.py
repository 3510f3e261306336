"""Writers of a `ReportDocument`, one module per file format."""
