"""Grouped horizontal bars, as SVG."""

from collections.abc import Mapping
from html import escape

# The last bar of each group is ours.
_PEER_COLOUR, _OUR_COLOUR = "#9aa1ac", "#2563eb"
_WIDTH, _LABELS, _BARS, _ROW = 720, 190, 460, 20


def bar_chart(title: str, groups: Mapping[str, Mapping[str, float]]) -> str:
    largest = max(value for bars in groups.values() for value in bars.values())
    parts, y = [f'<text x="16" y="28" font-size="16" font-weight="600">{escape(title)}</text>'], 36
    for group, bars in groups.items():
        y += _ROW + 6
        parts.append(f'<text x="16" y="{y}" font-weight="600">{escape(group)}</text>')
        for number, (name, value) in enumerate(bars.items(), start=1):
            colour = _OUR_COLOUR if number == len(bars) else _PEER_COLOUR
            y += _ROW
            width = _BARS * value / largest
            parts += [
                f'<text x="{_LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{_LABELS}" y="{y - 12}" width="{width:.1f}" height="15" '
                f'fill="{colour}"/>',
                f'<text x="{_LABELS + width + 6:.1f}" y="{y}">{value:.1f}</text>',
            ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + _ROW}" '
        'font-family="sans-serif" font-size="13" fill="#1f2937">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])
