"""Draws latencies as an SVG bar chart."""

from tables import Results, figure

_BARS = {
    "eager": ("Eager", "#b4b9c0"),
    "inductor": ("Inductor", "#858c96"),
    "frozen": ("Frozen Inductor", "#525a66"),
    "onnxruntime": ("ONNX Runtime", "#e0902a"),
    "fxmlir": ("fxmlir", "#2a78d6"),
}
_WIDTH, _LEFT, _RIGHT, _TOP, _BAR, _GAP = 760, 112, 80, 64, 13, 14


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" {style}>{words}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{_BAR - 2}" fill="{colour}"/>'


def svg(results: Results) -> str:
    title = "Median latency; shorter is better. Each model has its own scale."
    parts, y = [_text(12, 22, title, 'font-size="14"')], _TOP
    for index, (label, colour) in enumerate(_BARS.values()):
        x = _LEFT + index * 124
        parts += [_bar(x, 36, _BAR - 2, colour), _text(x + 16, 46, label)]
    for model, row in results.items():
        times = {name: time for name in _BARS if name in row and (time := row[name].seconds)}
        middle = y + len(times) * _BAR // 2 + 3
        parts.append(_text(_LEFT - 10, middle, model, 'text-anchor="end" font-size="13"'))
        for name, time in times.items():
            width = (_WIDTH - _LEFT - _RIGHT) * time / max(times.values())
            parts.append(_bar(_LEFT, y, width, _BARS[name][1]))
            parts.append(_text(_LEFT + width + 5, y + 10, figure(time, 1e3, " ms")))
            y += _BAR
        y += _GAP
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y}" width="{_WIDTH}" '
        'font-family="sans-serif" font-size="11" fill="#222">'
    )
    return "\n".join(
        [opening, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"]
    )
