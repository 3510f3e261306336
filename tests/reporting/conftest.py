"""Fixtures that replace drawing, which dominates a report's time and is tested separately."""

import io

import polars as pl
import pytest
from matplotlib.figure import Figure

from tallybayes.reporting import builder, figures
from tallybayes.reporting.document import ReportFigure


@pytest.fixture(scope="session")
def blank_images():
    """The PNG and the PDF of an empty figure."""
    figure = Figure((2, 1))
    png = io.BytesIO()
    pdf = io.BytesIO()
    figure.savefig(png, format="png")
    figure.savefig(pdf, format="pdf")
    return png.getvalue(), pdf.getvalue()


@pytest.fixture
def stub_figures(monkeypatch, blank_images):
    """Give each report one blank figure. The fixture's value is a function that renames it."""

    def set_figure_name(name):
        figure = ReportFigure(name, "results", "Title", "Caption.", 2.0, *blank_images)
        monkeypatch.setattr(builder, "draw_figures", lambda inputs, translator: [figure])

    set_figure_name("nb_roc")
    return set_figure_name


@pytest.fixture
def real_figures(monkeypatch, stub_figures):
    """Undo `stub_figures` for one test."""
    monkeypatch.setattr(builder, "draw_figures", figures.draw_figures)


@pytest.fixture(scope="session")
def loans(examples):
    """The first 300 rows of the example of loans."""
    return pl.read_csv(examples / "loans.csv").head(300)
