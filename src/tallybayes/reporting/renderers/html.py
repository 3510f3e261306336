"""Rendering the document as one self-contained HTML file."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from tallybayes.reporting.document import ReportDocument
from tallybayes.reporting.renderers.equations import render_mathml
from tallybayes.reporting.renderers.fonts import create_font_subset, is_wide_character
from tallybayes.reporting.renderers.layout import sanitize_text


def render_html(document: ReportDocument) -> str:
    """Return the page, with its figures and any Chinese glyphs embedded."""
    environment = Environment(
        loader=PackageLoader("tallybayes.reporting.renderers"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda content: b64encode(content).decode(),
        "mathml": render_mathml,
        "sanitize": sanitize_text,
    }
    template = environment.get_template("report.html")
    variables = {
        "document": document,
        "language_tag": document.translator.translate("report.language_tag"),
        "blocks": list(document.iterate_labeled_blocks()),
    }
    # The first pass determines which glyphs the page needs.
    page = template.render(variables, font=None)
    if wide_characters := set(filter(is_wide_character, set(page))):
        page = template.render(variables, font=create_font_subset(wide_characters))
    return page
