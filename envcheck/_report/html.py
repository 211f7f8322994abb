"""The report as one page with no script and no outside resource, or as a fragment for a notebook."""

import html
from collections.abc import Iterator, Sequence

from envcheck._formats.text import printable
from envcheck._report.contents import Contents
from envcheck._report.findings import Finding
from envcheck._report.layers import Layer, Part
from envcheck._report.text import details, hint, outcome, shown

_MOST_LINKS = 8
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LIGHT = "--bg:#fff;--ink:#222;--dim:#566;--band:#f1f3f6;--line:#c8ced6;--bad:#c01c28;--iffy:#8a5a00;--ok:#1a7036"
_DARK = "--bg:#14171c;--ink:#eee;--dim:#aab;--band:#20252d;--line:#454d59;--bad:#ff8a85;--iffy:#e8b84a;--ok:#62d084"
# Every selector names .envcheck, so that nothing leaks into a notebook, whose own theme goes before the system's.
_STYLE = f"""
.envcheck {{ {_LIGHT} }}
@media (prefers-color-scheme: dark) {{ .envcheck {{ {_DARK} }} }}
[data-jp-theme-light=true] .envcheck, .vscode-light .envcheck {{ {_LIGHT} }}
[data-jp-theme-light=false] .envcheck, .vscode-dark .envcheck {{ {_DARK} }}
.envcheck {{ background: var(--bg); color: var(--ink); font: 15px/1.45 system-ui, sans-serif; max-width: 62em;
  margin: 0 auto; padding: 1em; overflow-wrap: anywhere }}
.envcheck h1 {{ font-size: 1.4em; margin: 0 0 .6em; color: var(--mark, var(--ok)) }}
.envcheck h2 {{ font-size: 1.05em; margin: 0 0 .5em }}
.envcheck .error {{ --mark: var(--bad) }}
.envcheck .warning {{ --mark: var(--iffy) }}
.envcheck .note {{ --mark: var(--dim) }}
.envcheck dl {{ display: grid; grid-template-columns: 5.5em minmax(0, 1fr); gap: .25em .5em; margin: 0 }}
.envcheck dt, .envcheck dd {{ float: none; width: auto; margin: 0; padding: 0 }}
.envcheck dt, .envcheck .name, .envcheck p {{ color: var(--dim); font-weight: normal }}
.envcheck dd {{ grid-column: 2 }}
.envcheck section {{ border-left: 4px solid var(--mark); background: var(--band); margin: 1em 0; padding: .7em 1em }}
.envcheck section dd {{ font: 13px/1.7 ui-monospace, monospace; white-space: pre-wrap }}
.envcheck section b {{ color: var(--mark) }}
.envcheck .stack {{ display: grid; grid-template-columns: minmax(0, 1fr); grid-auto-columns: 42px; gap: 6px 0;
  margin: 1.2em 0 }}
.envcheck .layer {{ grid-column: 1; display: flex; flex-wrap: wrap; gap: 6px; align-items: center; position: relative;
  padding: 8px 12px 8px 7.2em; background: var(--band); border-radius: 6px }}
.envcheck .name {{ position: absolute; left: 12px }}
.envcheck .part {{ background: var(--bg); border: 1px solid var(--line); border-radius: 5px; padding: 3px 9px }}
.envcheck .part[title] {{ border: 2px solid var(--mark); font-weight: 600 }}
.envcheck .number {{ background: var(--mark); color: var(--bg); border-radius: 1em; padding: 0 .5em; margin: 0 2px;
  font-size: 12px; font-weight: 700; white-space: nowrap }}
.envcheck .link {{ display: flex; align-items: center; justify-content: flex-end; margin: 20px 20px 20px 0;
  min-height: 6px; border: 2px dashed var(--mark); border-left: 0 }}
.envcheck .link .number {{ margin: -9px -18px -9px 0; position: relative; flex: none }}
.envcheck table {{ border-collapse: collapse; margin: 1em 0; color: inherit }}
.envcheck th, .envcheck td {{ border: 1px solid var(--line); background: var(--bg); padding: 3px 9px;
  text-align: left }}
"""


def render(report: Contents, *, verbose: bool = False) -> str:
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>envcheck report</title>
<style>body {{ margin: 0 }} @media (prefers-color-scheme: dark) {{ html {{ background: #14171c }} }}</style>
</head>
<body>
{fragment(report, verbose=verbose)}
</body>
</html>
"""


def fragment(report: Contents, *, verbose: bool = False) -> str:
    findings = shown(report, verbose)
    is_partial = any(each.required or each.asked for each in report.skipped)
    mood = "error" if report.errors else "warning" if report.warnings or is_partial else ""
    lines = [
        # The last two classes keep a notebook's MathJax from reading $...$ as a formula.
        f'<div class="envcheck tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>',
        f'<h1 class="{mood}">envcheck: {_text(outcome(report, verbose))}</h1>',
        _rows([(label, [value]) for label, value in report.environment.items()]),
        *_stack(report._layers, findings),
        *_table(report._gpu_grid),
    ]
    for number, finding in enumerate(findings, 1):
        label = f"<b>{finding.severity}[{_text(finding.rule)}]</b>"
        lines.append(f'<section class="{finding.severity}"><h2>{_badge(number, finding)} {label}')
        lines.append(f"{_text(finding.message)}</h2>{_rows(list(details(finding, report, verbose)))}</section>")
    notes = (*map(str, report.skipped), *report._answer, hint(report, verbose))
    lines += [f"<p>{_text(note)}</p>" for note in notes if note]
    return "\n".join([*lines, "</div>"])


def _stack(layers: Sequence[Layer], findings: Sequence[Finding]) -> Iterator[str]:
    """A row a layer, and to their right a broken line between the layers that each finding concerns."""
    yield '<div class="stack">'
    for row, layer in enumerate(layers, 1):
        parts = "".join(_part(part, findings) for part in layer.parts)
        name = "" if row > 1 and layer.name == layers[row - 2].name else layer.name
        yield f'<div class="layer" style="grid-row:{row}"><span class="name">{_text(name)}</span>{parts}</div>'
    for number, finding in enumerate(findings[:_MOST_LINKS], 1):
        rows = [row for row, layer in enumerate(layers, 1) if any(part.is_party_to(finding) for part in layer.parts)]
        if rows:
            place = f"grid-row:{rows[0]}/{rows[-1] + 1};grid-column:2/{number + 2}"
            opening = f'<div class="link {finding.severity}" style="{place}" title="{_text(finding.message)}">'
            yield f'{opening}<span class="number">&times; {number}</span></div>'
    yield "</div>"


def _part(part: Part, findings: Sequence[Finding]) -> str:
    own = [(number, finding) for number, finding in enumerate(findings, 1) if part.is_party_to(finding)]
    if not own:
        return f'<span class="part">{_text(part.label)}</span>'
    worst, badges = own[0][1], "".join(_badge(*entry) for entry in own)
    return f'<span class="part {worst.severity}" title="{_text(worst.message)}">{_text(part.label)} {badges}</span>'


def _badge(number: int, finding: Finding) -> str:
    return f'<span class="number {finding.severity}">{number}</span>'


def _rows(rows: Sequence[tuple[str, list[str]]]) -> str:
    entries = (f"<dt>{_text(name)}</dt>" + "".join(f"<dd>{_text(x)}</dd>" for x in lines) for name, lines in rows)
    return f"<dl>{''.join(entries)}</dl>"


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield "<table>"
        for index, row in enumerate(rows):
            tag = "td" if index else "th"
            yield "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in row) + "</tr>"
        yield "</table>"


def _text(text: str) -> str:
    """ASCII only, so that the page is right in whatever encoding a shell saves it."""
    return html.escape(printable(text)).encode("ascii", "xmlcharrefreplace").decode()
