"""A fixture that renders a figure and checks its layout."""

import io
from itertools import pairwise

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

SLANTED_ROTATION = 40  # the bounding boxes of slanted labels overlap although the text does not


@pytest.fixture
def render_text(recwarn):
    """A function that renders the figure of some axes, checks its layout, and returns its text."""

    def render_figure(axes):
        figure = (axes[0] if isinstance(axes, list) else axes).figure
        FigureCanvasAgg(figure).print_raw(io.BytesIO())
        # Matplotlib reports missing glyphs and collapsed layouts as warnings.
        assert [str(warning.message) for warning in recwarn] == []
        bounds = figure.get_tightbbox()
        width, height = figure.get_size_inches()
        assert min(bounds.x0, bounds.y0, width - bounds.x1, height - bounds.y1) > -0.02

        texts = [*figure.texts, *(text for legend in figure.legends for text in legend.texts)]
        for ax in figure.axes:
            for labels in ax.get_xticklabels(), ax.get_yticklabels():
                boxes = [
                    label.get_window_extent().padded(-1)
                    for label in labels
                    if label.get_rotation() != SLANTED_ROTATION
                ]
                assert not any(first.overlaps(second) for first, second in pairwise(boxes))
                texts += labels
            texts += [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts]
        return "\n".join(text.get_text() for text in texts)

    return render_figure
