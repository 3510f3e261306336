"""The computations behind the report, each of which fills a part of the summary."""
