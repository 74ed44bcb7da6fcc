"""The one chart of the docs."""

from collections.abc import Mapping
from html import escape

LABELS, BARS, PITCH = 190, 420, 26


def draw_bars(title: str, shares: Mapping[str, float]) -> str:
    height = PITCH * (len(shares) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {LABELS + BARS + 60} {height}" '
        f'width="{LABELS + BARS + 60}" font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{LABELS}" y="22" font-weight="bold">Share of the floor: {escape(title)}</text>',
    ]
    for row, (name, share) in enumerate(sorted(shares.items(), key=lambda item: -item[1])):
        y, end = PITCH * (row + 2), LABELS + BARS * share
        colour = "#2563c9" if name.startswith("pilot") else "#aab3c0"
        parts += [
            f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
            f'<path d="M{LABELS} {y - 14}H{end:.0f}v18H{LABELS}z" fill="{colour}"/>',
            f'<text x="{end + 6:.0f}" y="{y}">{share:.2f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
