"""Defects, findings, benchmarks and counters, each with a link to its line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from kprof.analyse.checked import Checked
from kprof.analyse.code import line_text
from kprof.capture.capture import Capture
from kprof.records.build import Location, without_unset
from kprof.records.finding import Finding
from kprof.records.profile import Profile
from kprof.views import defects as defect_text
from kprof.views import profiles, timings, tunings, units
from kprof.views.findings import saving
from kprof.views.html.code import CodeSection
from kprof.views.html.markup import Html, join, number, pairs, prose, share, table, tag
from kprof.views.openings import launch_figures
from kprof.views.text import place
from kprof.views.totals import build_labels

_HOT_LINES = 12
_MOST_PROFILES = 200  # in detail, each with thousands of metrics; the table has them all
_STANDINGS = {"faster": "good", "slower": "bad"}


def _line(code: CodeSection, key: object, file: str | None, line: int | None) -> Html:
    return code.link(place(file, line), key, Location(file, line) if file and line else None)


def tuned(capture: Capture) -> Html:
    parts = []
    for heading, *rest in map(tunings.lines, capture.tunings):
        parts.append(tag("article", tag("h3", heading), *(tag("p", prose(line)) for line in rest)))
    configs = "\n".join(tunings.config_lines(capture.tunings))
    return join([*parts, *[tag("pre", configs)] * bool(configs)])


def defects(capture: Capture, code: CodeSection) -> Html:
    parts = []
    for defect in capture.defects:
        where = _line(code, defect.build, defect.file, defect.line)
        title = tag(
            "h3", defect.kind, " ", where, " ", tag("small", code.kernel_name(defect.kernel or ""))
        )
        said = list(defect_text.details(defect))
        source = [tag("pre", said.pop(0))] if defect.source else []
        paragraphs = (tag("p", prose(text)) for text in said)
        parts.append(tag("article", title, *source, *paragraphs, class_="bad"))
    if capture.coverage:
        rows = (
            [
                " ".join(filter(None, [row.variant, row.kernel])),
                row.tool,
                ": ".join(filter(None, [row.status, row.reason])),
                number(units.count(row.launches), row.launches),
                number(units.count(row.programs_run), row.programs_run),
                number(units.count(row.programs), row.programs),
            ]
            for row in capture.coverage
        )
        headers = ("kernel", "tool", "status", ">launches", ">programs run", ">of")
        parts += [tag("h3", "Coverage"), table(headers, rows)]
    if capture.noise:
        rows = (
            [noise.reason, number(units.count(noise.count), noise.count), noise.message]
            for noise in capture.noise
        )
        parts += [tag("h3", "Set apart"), table(("why", ">count", "what"), rows)]
    return join(parts)


def findings(capture: Capture, rows: Sequence[Finding], code: CodeSection) -> Html:
    parts, labels = [], build_labels(capture.builds)
    openings = launch_figures(capture) if rows else {}
    for finding in rows:
        where = _line(code, finding.build, finding.file, finding.line)
        about = tag(
            "small",
            code.kernel_name(finding.kernel or ""),
            " ",
            labels.get(finding.build or "", ""),
        )
        title = tag("h3", finding.rule, " ", where, " ", about)
        fix = finding.fix and f"Fix{' (verified)' * finding.verified}: {finding.fix}"
        opening = openings.pop(finding.build, None)
        tried = finding.tried and f"Tried {finding.tried}."
        said = (
            tag("p", prose(text))
            for text in (opening, finding.message, finding.cause, tried, saving(finding), fix)
            if text
        )
        parts.append(
            tag("article", title, *said, class_="warn" if finding.level == "warning" else None)
        )
    return join(parts)


def what_was_covered(checked: Checked) -> Html:
    """Say what the rules checked and what they could not, in green only if all is clear."""
    if checked.is_clear:
        scope = tag("p", prose(f"Nothing to fix. {checked.scope}"), class_="notice good")
    else:
        scope = tag("p", prose(checked.scope), class_="notice")
    return join([scope, *(tag("p", prose(gap), class_="notice warn") for gap in checked.gaps)])


def benchmarks(capture: Capture) -> Html:
    if not capture.timings:
        return Html()
    from kprof.views import plots

    # Inside HTML an SVG needs no namespaces, and without them the page names no address at all.
    drawn = (
        re.sub(r' xmlns(:\w+)?="[^"]*"', "", plots.svg(f))
        for f in plots.figures(capture.timings).values()
    )
    rows = (
        [
            tag("span", f"{row.op} {row.dtype}", class_="whole"),
            units.shape(row.shape),
            timings.label(row),
            number(units.duration(row.median_ns) + "*" * (not row.graphed), row.median_ns),
            number(timings.rate(row), row.ceiling_share),
            share(row.ceiling_share),
            number(
                f"{row.speedup:.2f}x" if row.speedup else "",
                row.speedup,
                _STANDINGS.get(row.standing or ""),
            ),
            number(
                units.UNKNOWN if row.max_error is None else f"{row.max_error:.1e}", row.max_error
            ),
            f"{row.status}: {row.error}" if row.error else "",
        ]
        for row in capture.timings
    )
    headers = (
        "op",
        "shape",
        "variant",
        ">time",
        ">rate",
        ">of ceiling",
        ">vs best peer",
        ">error",
        "",
    )
    note = "* It cannot run in a CUDA graph, so its time may include waits for Python."
    notes = [tag("p", note, class_="muted")] * any(not row.graphed for row in capture.timings)
    return join(
        [
            tag("div", *(tag("figure", Html(svg)) for svg in drawn), class_="plots"),
            table(headers, rows),
            *notes,
        ]
    )


def counters(capture: Capture, code: CodeSection) -> Html:
    if not capture.profiles:
        return Html()

    def row(profile: Profile) -> list[str]:
        shares = (profile.compute_throughput, profile.memory_throughput, profile.achieved_occupancy)
        return [
            code.kernel_name(profile.kernel),
            without_unset(profile.config or ""),
            number(units.duration(profile.duration_ns), profile.duration_ns),
            *map(share, shares),
            number(units.count(profile.registers), profile.registers),
        ]

    headers = (
        "kernel",
        "config",
        ">duration",
        ">compute",
        ">memory",
        ">achieved occupancy",
        ">registers",
    )
    launches = profiles.users_first(capture.profiles)
    parts = [table(headers, map(row, launches))]
    built = {build.id for build in capture.builds}
    for at, profile in enumerate(launches[:_MOST_PROFILES]):
        title = tag(
            "summary", code.kernel_name(profile.kernel), "  ", without_unset(profile.config or "")
        )
        key = profile.build if profile.build in built else capture.profiles.index(profile)
        parts.append(tag("details", title, *_profile(capture, profile, code, key), open=at == 0))
    return join(parts)


def _profile(capture: Capture, profile: Profile, code: CodeSection, key: object) -> Iterator[Html]:
    yield pairs(profiles.figures(profile).items())
    total = sum(row.samples for row in profile.instructions or profile.lines)
    rows = []
    for line in profile.lines[:_HOT_LINES] if total else ():
        rows.append(
            [
                _line(code, key, line.file, line.line),
                share(line.samples / total),
                ", ".join(list(line.stalls)[:2]),
                tag("code", line_text(capture, line.file, line.line)),
            ]
        )
    if rows:
        yield table(("line", ">stall samples", "mostly", "source"), rows)
    if advice := [rule for rule in profile.advice if rule.warning]:
        said = (tag("p", tag("b", f"{rule.rule}: "), rule.message) for rule in advice)
        yield tag("details", tag("summary", "NVIDIA's rules"), *said)
    metrics = ([name, _metric(value)] for name, value in profile.metrics.items())
    yield tag("details", tag("summary", "All metrics"), table(("metric", ">value"), metrics))


def _metric(value: float | str | None) -> Html:
    if isinstance(value, (int, float)):
        return number(f"{value:,.2f}".removesuffix(".00"), value)
    return number(value or units.UNKNOWN, None)
