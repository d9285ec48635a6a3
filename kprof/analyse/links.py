"""Every stage of a build as listings that lead to one another, with their gutters filled."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kprof.analyse.code import calling_lines, code_of
from kprof.analyse.facts import is_decoded
from kprof.analyse.line_results import LineResults, line_results
from kprof.analyse.listing import Listing
from kprof.records.build import Build, Location
from kprof.records.code import Facts, Row
from kprof.records.profile import InstructionSamples, Profile

if TYPE_CHECKING:
    from kprof.capture.capture import Capture

_STACK_ACCESS = re.compile(r"\b(?:STL|LDL)\b")
# The work that a line stands for, most telling first. The rest of its rows are set-up.
_WORK = (
    re.compile(
        r"\b(?:LDG|STG|ATOM|REDG?\b|UTMA|\w+MMA)|\b[a-z.]+\.global\b|mma|\w\.\w*(?:load|store|dot|copy)"
    ),
    re.compile(r"MUFU|SHFL|shfl|ex2|\.(?:reduce|scan)|math\."),
)
_MOST_SEARCHED = 500  # rows of one source line
_HOT_SHARE = 0.02  # of the stall samples
_HOT_ROWS = 5  # the highest are hot even where none has that share


@dataclass(eq=False)
class Linked:
    """A build's listings, with what is known of their lines."""

    sources: dict[str, Listing]  # by file; the kernel's own comes first
    compiled: dict[str, Listing]  # by stage
    evidence: LineResults
    build: Build | None
    facts: Facts | None = None
    samples: int = 0
    sass_of_ptx: dict[int, int] = field(default_factory=dict)  # the first row of each
    calling_lines: dict[Location, str] = field(default_factory=dict)

    @property
    def stages(self) -> list[str]:
        return ["source"] * bool(self.sources) + list(self.compiled)

    def partner(self, leader: Listing, index: int, other: Listing) -> int | None:
        """Return the row of `other` that best matches a row of `leader`."""
        row = leader.rows[index]
        if (leader.stage, other.stage) == ("sass", "ptx") and row.ptx_row is not None:
            return row.ptx_row
        if (leader.stage, other.stage) == ("ptx", "sass") and index in self.sass_of_ptx:
            return self.sass_of_ptx[index]
        rows = other.by_origin.get(row.origin) if row.origin else None
        if not rows:
            return None
        if leader.stage != "source":
            rows = [
                at for at in rows[:_MOST_SEARCHED] if other.rows[at].frames == row.frames
            ] or rows
        elif self.samples:
            for at in other.hot[:_MOST_SEARCHED]:
                if other.rows[at].origin == row.origin:
                    return at
        return _main_row(other, rows)


def _main_row(listing: Listing, rows: Sequence[int]) -> int:
    """Return the row that does a line's main work, such as its load, or else its first."""
    matches = (
        at for work in _WORK for at in rows[:_MOST_SEARCHED] if work.search(listing.rows[at].text)
    )
    return next(matches, rows[0])


def link(
    capture: Capture,
    build: Build | None,
    others: Iterable[Capture] = (),
    *,
    profile: Profile | None = None,
    file: str | None = None,
) -> Linked:
    """Return a build's listings with their marks.

    Without a build, they are a profile's SASS and the source in `file`.
    """
    evidence = line_results(capture, build, others, profile)
    linked = Linked({}, {}, evidence, build)
    own: Sequence[Row] = ()
    if build:
        code = code_of(capture, build)
        linked.compiled = {s: Listing(s, code.rows(s)) for s in code.stages if s != "source"}
        linked.facts, own = code.facts, code.rows("source")
        linked.calling_lines = calling_lines(capture, build)
        if sass := linked.compiled.get("sass"):
            live = code.live_registers if is_decoded(build.arch) else {}
            sass.live = {
                at: live[row.offset] for at, row in enumerate(sass.rows) if row.offset in live
            }
    elif profile and profile.instructions:
        linked.compiled["sass"] = Listing(
            "sass", [_profiled_row(sampled) for sampled in profile.instructions]
        )
    named = (place.file for listing in linked.compiled.values() for place in listing.by_origin)
    profiled = (line.file for line in profile.lines) if profile else ()
    for name in dict.fromkeys([build.file if build else None, file, *named, *profiled]):
        if name and (text := capture.source(name)) is not None:
            lines = enumerate(text.removesuffix("\n").split("\n"), 1)
            linked.sources[name] = Listing(
                "source", [Row(t, Location(name, n)) for n, t in lines], name
            )
        elif own and build and name == build.file:
            linked.sources[name or ""] = Listing("source", own, name)
    _mark_machine_code(linked)
    _mark_lines(linked)
    for listing in (*linked.sources.values(), *linked.compiled.values()):
        listing.hot = _hot(listing, linked)
    return linked


def _profiled_row(sampled: InstructionSamples) -> Row:
    origin = Location(sampled.file, sampled.line) if sampled.file and sampled.line else None
    return Row(" ".join(sampled.text.split()), origin, offset=sampled.offset)


def _source_row(linked: Linked, place: Location | None) -> tuple[Listing, int] | None:
    listing = linked.sources.get(place.file) if place else None
    if listing and place and 0 < place.line <= len(listing.rows):
        return listing, place.line - 1
    return None


def _by_row(
    samples: Iterable[InstructionSamples], sass: Listing
) -> dict[int, list[InstructionSamples]]:
    """Group samples by their row of SASS.

    A warp that drains its stores is sampled past EXIT, on padding: those go to the last row.
    """
    rows = [(row.offset, at) for at, row in enumerate(sass.rows) if row.offset is not None]
    by_row: dict[int, list[InstructionSamples]] = {}
    for sampled in samples:
        if sampled.samples and (
            after := bisect.bisect_right(rows, sampled.offset, key=lambda row: row[0])
        ):
            by_row.setdefault(rows[after - 1][1], []).append(sampled)
    return by_row


def _mark_machine_code(linked: Linked) -> None:
    """Put samples, spills and live registers on each instruction and on the rows it came from."""
    sass, ptx = linked.compiled.get("sass"), linked.compiled.get("ptx")
    profile = linked.evidence.profile
    sampled = _by_row(profile.instructions, sass) if profile and sass else {}
    spills = linked.facts.spills if linked.facts else None
    spilling = {(use.file, use.line) for use in spills or ()}
    for index, row in enumerate(sass.rows if sass else ()):
        assert sass is not None
        places = [(sass, index)]
        if ptx and row.ptx_row is not None:
            linked.sass_of_ptx.setdefault(row.ptx_row, index)
            places.append((ptx, row.ptx_row))
        if source := _source_row(linked, row.origin):
            places.append(source)
            if index in sass.live:
                source[0].live[source[1]] = max(source[0].live.get(source[1], 0), sass.live[index])
        for instruction in sampled.get(index, ()):
            linked.samples += instruction.samples
            for listing, at in places:
                listing.mark(at).add_samples(instruction.samples, instruction.stalls)
        place = (row.origin.file, row.origin.line) if row.origin else (None, None)
        if place in spilling and _STACK_ACCESS.search(row.text):
            for listing, at in places:
                listing.mark(at).spill = True
    for line in profile.lines if profile and not sampled else ():
        linked.samples += line.samples
        if source := _source_row(linked, Location(line.file, line.line)):
            source[0].mark(source[1]).add_samples(line.samples, line.stalls)


def _mark_lines(linked: Linked) -> None:
    """Put each defect and finding on one row of its source line, in every stage."""
    evidence = linked.evidence
    for listing in (*linked.sources.values(), *linked.compiled.values()):
        for place in {*evidence.defects, *evidence.findings} & listing.by_origin.keys():
            mark = listing.mark(_main_row(listing, listing.by_origin[place]))
            mark.defects = evidence.defects.get(place, ())
            mark.findings = [f for f in evidence.findings.get(place, ()) if f.level == "warning"]


def _hot(listing: Listing, linked: Linked) -> list[int]:
    """Return the rows worth a look: defects, findings, stalls and spills, else the most live."""
    marks = listing.marks
    sampled = sorted((at for at in marks if marks[at].samples), key=lambda at: -marks[at].samples)
    heavy = [at for at in sampled if marks[at].samples >= _HOT_SHARE * linked.samples]
    hot = [
        *sorted(at for at in marks if marks[at].defects),
        *sorted(at for at in marks if marks[at].findings),
        *(heavy or sampled[:_HOT_ROWS]),
        *sorted(at for at in marks if marks[at].spill),
    ]
    if not hot and listing.live:
        return [max(listing.live, key=listing.live.__getitem__)]
    if listing.stage != "source" and not sampled:
        # This stage has no samples of its own, so it takes after the source.
        lines = (source.rows[at].origin for source in linked.sources.values() for at in source.hot)
        hot += [
            _main_row(listing, listing.by_origin[at]) for at in lines if at in listing.by_origin
        ]
    return list(dict.fromkeys(hot))
