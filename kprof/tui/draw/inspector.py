"""What the inspector says about the row under the cursor, and about the whole kernel."""

from __future__ import annotations

import collections
import functools
import re

from kprof.analyse.glossary import describe
from kprof.analyse.links import Linked
from kprof.analyse.listing import Listing
from kprof.records.code import Facts, Layout
from kprof.tui.draw.charts import runs
from kprof.tui.draw.spans import Line, beside, equal_widths, fit, flow, wrap
from kprof.views import units
from kprof.views.facts import details
from kprof.views.layouts import render_layout
from kprof.views.text import place

_COLUMN_CELLS = 70
_LABEL_CELLS = 16
_MAX_REASONS = 3
_ROLES = {"dim": "muted", "cyan": "teal", "green": "good", "yellow": "warn", "magenta": "violet"}


def inspect(linked: Linked, listing: Listing, index: int, width: int) -> list[Line]:
    """Describe a row, its layouts and its kernel: side by side, or else in that order."""
    count = min(max(width // _COLUMN_CELLS, 1), 3)
    widths = equal_widths(width, count, 1)
    row = _about_row(linked, listing, index, widths[0])
    cells = widths[min(1, count - 1)]
    layouts = _layouts(linked, listing, index)
    drawn = [line for layout in layouts for line in _layout_lines(layout, cells)]
    kernel = _about_kernel(linked, widths[-1])
    if count == 1:
        return [*row, *drawn, *([[], *kernel] if kernel else [])]
    columns = [row, drawn, kernel] if count == 3 else [row, drawn or kernel]
    return beside(columns, widths, (" ", ""))


def _about_row(linked: Linked, listing: Listing, index: int, width: int) -> list[Line]:
    row, evidence = listing.rows[index], linked.evidence
    lines: list[Line] = []
    notes: list[Line] = []
    for defect in evidence.defects.get(row.origin, ()) if row.origin else ():
        lines += wrap(f"✗ {defect.kind}: {defect.message}", width, "bad", " ")
    for finding in evidence.findings.get(row.origin, ()) if row.origin else ():
        text = f"{finding.rule}: {finding.message.rstrip('.')}."
        text += " This rests on a guess." * finding.guessed
        if finding.level == "warning":
            lines += wrap(f"! {text} Fix: {finding.fix}", width, "warn", " ")
        else:
            notes += wrap(text, width, "muted", " ")
    if listing.stage != "source" and (meaning := describe(listing.stage, row.text)):
        lines += wrap(meaning, width, "", " ")
    parts: list[Line] = []
    mark = listing.marks.get(index)
    if mark and mark.samples:
        share = units.percent(mark.samples / linked.samples)
        parts.append([(f"{share} of stall samples", "orange strong")])
        reasons = sorted(mark.stalls.items(), key=lambda reason: -reason[1])[:_MAX_REASONS]
        parts += [
            [(f"{why} ", "muted"), (units.percent(n / mark.samples), "")] for why, n in reasons
        ]
    if index in listing.live:
        qualifier = "up to " * (listing.stage == "source")
        parts.append([(f"{qualifier}{listing.live[index]} live registers", "teal")])
    if mark and mark.spill and listing.stage != "source":
        parts.append([("a spill", "bad")])
    if listing.stage == "source" and row.origin:
        parts += _about_lines(linked).get((row.origin.file, row.origin.line), [])
        sass = linked.compiled.get("sass")
        instructions = len(sass.by_origin.get(row.origin, ())) if sass and row.origin else None
        parts += [
            [(f"{instructions or 'no'} SASS instruction{'s' * (instructions != 1)}", "muted")]
        ] * (instructions is not None)
    elif frames := row.frames or ((row.origin,) if row.origin else ()):
        chain = " ← ".join(place(frame.file, frame.line) for frame in frames)
        parts.append([(f"from {chain}", "muted")])
    return lines + flow(parts, width, " ") + notes


@functools.lru_cache(maxsize=8)
def _about_lines(linked: Linked) -> dict[tuple[str | None, int | None], list[Line]]:
    """What each source line spills, reads, writes and keeps in shared memory."""
    by_line: dict[tuple[str | None, int | None], list[Line]] = collections.defaultdict(list)
    facts = linked.facts or Facts()
    for use in facts.spills or ():
        text = f"spills {use.store_bytes:,} B stored, {use.load_bytes:,} B loaded"
        by_line[use.file, use.line].append([(text, "bad")])
    for access in facts.accesses or ():
        size = f" x {access.width_bytes} B" if access.width_bytes else ""
        text = (
            f"{access.kind.replace('_', ' ')} {access.count}{size}{' in a loop' * access.in_loop}"
        )
        by_line[access.file, access.line].append([(text, "orange")])
    for buffer in facts.shared:
        by_line[buffer.file, buffer.line].append(
            [(f"{units.size(buffer.size_bytes)} shared", "violet")]
        )
    return by_line


def _layouts(linked: Linked, listing: Listing, index: int) -> list[Layout]:
    """The layouts that a TTGIR row names, its result's first. A source row uses its match."""
    ttgir = linked.compiled.get("ttgir")
    if not ttgir or not linked.facts or listing.stage not in ("source", "ttgir"):
        return []
    at = index if listing is ttgir else linked.partner(listing, index, ttgir)
    text = "" if at is None else ttgir.rows[at].text
    places = {}
    for layout in linked.facts.layouts:
        if uses := list(re.finditer(re.escape(layout.name) + r"(?![\w.])", text)):
            # A definition starts with its own name, and an operation ends with its result's.
            places[layout] = uses[0].start() if text.startswith("#") else -uses[-1].end()
    return sorted(places, key=lambda layout: ("shared" in layout.text, places[layout]))


@functools.lru_cache(maxsize=8)
def _about_kernel(linked: Linked, width: int) -> list[Line]:
    if not linked.build or not linked.facts:
        return []
    return [
        [*fit([(f" {name}" * (at == 0), "muted")], _LABEL_CELLS), *line]
        for name, texts in details(linked.build, linked.facts, linked.calling_lines).items()
        if name != "layouts"
        for at, line in enumerate(wrap("\n".join(texts), width - _LABEL_CELLS))
    ]


@functools.lru_cache(maxsize=64)
def _layout_lines(layout: Layout, width: int) -> list[Line]:
    """A TTGIR layout in words, over a picture of which thread holds which element."""
    lines = wrap(f"`{layout.name}` {layout.words}", width, "", " ")
    for text in list(render_layout(layout).split("\n"))[1:]:
        roles = [_ROLES.get(str(text.style), "")] * len(text)
        for start, end, style in text.spans:
            roles[start:end] = [_ROLES.get(str(style), "")] * (end - start)
        lines.append([(" ", ""), *runs(text.plain, roles)])
    return lines
