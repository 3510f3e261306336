"""The output shown in docs/explanations.md is what its examples print."""

import re
from pathlib import Path


def test_examples_print_the_documented_output(capsys):
    page = (Path(__file__).parents[2] / "docs/explanations.md").read_text("utf-8")
    examples = re.findall(r"```python\n([^`]*)```\n\n```text\n([^`]*)```", page)
    assert len(examples) == page.count("```text")
    namespace = {}
    for code, expected_output in examples:
        exec(code, namespace)
        assert capsys.readouterr().out == expected_output
