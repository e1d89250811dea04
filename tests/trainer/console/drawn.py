"""What BokehJS was last given to draw."""

import math

_VISIBLE = """(type) => Bokeh.index.roots
    .filter((view) => view.el.checkVisibility())
    .flatMap((view) => view.model.renderers)
    .filter((renderer) => renderer.visible && renderer.glyph.type === type)
    .map(({ data_source: { data } }) => [[...data.x], [...(data.y ?? [])]])"""


def drawn(page, glyph="Line"):
    """The x and y of each such glyph. NaN breaks it."""
    return page.evaluate(_VISIBLE, glyph)


def drawn_peaks(page, glyph="Line"):
    return [max(filter(math.isfinite, y)) for _, y in drawn(page, glyph)]
