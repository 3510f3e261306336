"""Fonts and text layout. Widths are in Latin characters; a Chinese character counts as two."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache

import pylopdf_fonts_zh_cn
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Text

CHARACTERS_PER_INCH = 13

_CHINESE_SYSTEM_FONTS = (
    "Noto Sans CJK SC",
    "Source Han Sans SC",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "WenQuanYi Micro Hei",
    "SimHei",
)
_REGULAR_FONT_WEIGHT = 400


@cache
def get_font_families() -> list[str]:
    """Return Matplotlib's default font, followed by a fallback font for Chinese."""
    manager = font_manager.fontManager
    installed = {font.name for font in manager.ttflist if font.weight == _REGULAR_FONT_WEIGHT}
    chinese_font = next((name for name in _CHINESE_SYSTEM_FONTS if name in installed), None)
    if chinese_font is None:
        # Matplotlib's per-glyph fallback works only among registered font families.
        path = str(pylopdf_fonts_zh_cn.sans_path())
        manager.addfont(path)
        chinese_font = font_manager.get_font(path).family_name
    return ["DejaVu Sans", chinese_font]


def apply_text_settings(artist: Artist) -> None:
    """Set the fonts of all text in `artist`, and stop `$x_1$` from being parsed as a formula."""
    for text in artist.findobj(Text):
        text.set_fontfamily(get_font_families())
        text.set_parse_math(False)
        text.set_usetex(False)


def measure_width(text: str) -> int:
    """Return the display width of `text`."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def format_label(name: object, max_width: int = 28) -> str:
    """Return `name` as drawable text of at most `max_width`.

    The middle is elided, because either end may distinguish two names.

    >>> format_label("comp.sys.ibm.pc.hardware", 15)
    'comp.sy…ardware'
    >>> format_label("ok\U0001f9c0"), format_label(" ")
    ('ok[1F9C0]', '␣')
    """
    text = "".join(map(_replace_missing_glyph, str(name)))
    if not text.strip():
        return "␣" if text else '""'
    label = text
    end_length = max_width // 2
    while measure_width(label) > max_width:
        label = f"{text[:end_length]}…{text[-end_length:]}"
        end_length -= 1
    return label


def wrap_text(text: str, max_width: int) -> str:
    """Break `text` into lines of at most `max_width`, at spaces or after Chinese punctuation.

    >>> wrap_text("one two three", 8), wrap_text("横轴，纵轴", 8)
    ('one two\\nthree', '横轴，\\n纵轴')
    """
    lines = []
    for paragraph in text.splitlines():
        lines.append("")
        for word in re.split("(?<=[ ，；：、])", paragraph):
            if lines[-1] and measure_width(lines[-1] + word.rstrip()) > max_width:
                lines.append("")
            lines[-1] += word
    return "\n".join(line.rstrip() for line in lines)


def set_x_tick_labels(ax: Axes, labels: Sequence[str], axis_width: float) -> None:
    """Put `labels` at x = 0, 1, 2, ..., rotated if they would exceed `axis_width`."""
    ax.set_xticks(range(len(labels)), labels)
    max_label_width = max(map(measure_width, labels), default=0)
    if (max_label_width + 1) * len(labels) <= axis_width:
        return
    is_vertical = 4 * len(labels) > axis_width
    for label in ax.get_xticklabels():
        if is_vertical and measure_width(label.get_text()) <= 2:  # rotation would save no width
            continue
        label.set(rotation=90 if is_vertical else 40, rotation_mode="anchor", ha="right")
        label.set_verticalalignment("center" if is_vertical else "top")


@cache
def _replace_missing_glyph(character: str) -> str:
    if character.isprintable():
        for family in get_font_families():
            path = font_manager.findfont(font_manager.FontProperties(family=[family]))
            if font_manager.get_font(path).get_char_index(ord(character)):
                return character
    return " " if character.isspace() else f"[{ord(character):X}]"
