"""Subsets of Noto Sans SC, which reports embed for systems without a Chinese font."""

import io
import unicodedata
from functools import cache

import pylopdf_fonts_zh_cn
from matplotlib.font_manager import get_font
lazy from fontTools import subset


def is_wide_character(character: str) -> bool:
    """Return whether `character` has the East Asian width "wide" or "fullwidth"."""
    return unicodedata.east_asian_width(character) in ("W", "F")


@cache
def has_glyph(character: str) -> bool:
    """Return whether the font has a glyph for `character`."""
    return bool(get_font(str(pylopdf_fonts_zh_cn.sans_path())).get_char_index(ord(character)))


def create_font_subset(characters: set[str]) -> bytes:
    """Return an OpenType font with only the glyphs of `characters`."""
    # All name records are retained, because they hold the font's license.
    options = subset.Options(layout_features=[], hinting=False, name_IDs=["*"])
    subsetter = subset.Subsetter(options)
    subsetter.populate(unicodes=map(ord, characters))
    buffer = io.BytesIO()
    with subset.load_font(str(pylopdf_fonts_zh_cn.sans_path()), options) as font:
        subsetter.subset(font)
        subset.save_font(font, buffer, options)
    return buffer.getvalue()
