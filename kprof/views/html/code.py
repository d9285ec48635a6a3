"""Each build's stages in panes whose rows are linked by their source line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kprof.analyse.links import Linked, link
from kprof.analyse.listing import Listing
from kprof.analyse.text_diff import quiet
from kprof.capture.capture import Capture
from kprof.records.build import Build, Location, config_text
from kprof.records.defect import Defect
from kprof.records.finding import Finding
from kprof.records.profile import Profile
from kprof.views import units
from kprof.views.builds import measured_times, shape_of, target_text
from kprof.views.estimate import time_details
from kprof.views.facts import details
from kprof.views.html.builds import occupancy_curves
from kprof.views.html.markup import Html, escaped, join, pairs, prose, tag
from kprof.views.names import short_names
from kprof.views.syntax import STAGE_TITLES, displayed, language_of, long_tokens, tokens
from kprof.views.text import place

_MOST_ROWS = 120_000  # about 20 MB, which a mail server still takes and a browser still opens
_MOST_BLOCKS = 64
_FIRST_STAGES = ("source", "ttgir", "sass")


@dataclass(frozen=True)
class _CodeBlock:
    id: str  # of its element; never text from the capture
    title: str
    linked: Linked


class CodeSection:
    """The page's code, and the links that lead into it from the other sections."""

    def __init__(self, capture: Capture, findings: Sequence[Finding]) -> None:
        self._measured_ns = measured_times(capture)
        self._capture = capture
        self._results: list[Defect | Finding] = [*capture.defects, *findings]
        kernels = [build.kernel for build in capture.builds] + [row.name for row in capture.kernels]
        kernels += [profile.kernel for profile in capture.profiles]
        self._names = short_names([*kernels, *(row.kernel or "" for row in self._results)], 72)
        self._blocks: dict[object, _CodeBlock] = {}
        self._places: dict[Location, int] = {}
        self._left_out = rows = 0
        for key, title, build, profile, file in self._wanted():
            if rows > _MOST_ROWS or len(self._blocks) == _MOST_BLOCKS:
                self._left_out += 1
            elif (linked := link(capture, build, profile=profile, file=file)).stages:
                self._blocks[key] = _CodeBlock(f"code-{len(self._blocks)}", title, linked)
                rows += sum(len(listing.rows) for listing in _listings(linked))

    def kernel_name(self, name: str) -> Html:
        short = self._names.get(name, name)
        return tag("span", short, title=name if short != name else None)

    def link(self, text: str, key: object, at: Location | None = None) -> Html:
        """Return a link to a build by its id, or to a profile.

        It is plain text if the code is left out.
        """
        block = self._blocks.get(key) or self._blocks.get(at.file if at else None)
        if block is None:
            return tag("span", text)
        return tag("a", text, href=f"#{block.id}", data_line=self._place(at))

    def markup(self) -> Html:
        parts = [self._block(block, at == 0) for at, block in enumerate(self._blocks.values())]
        if self._left_out:
            said = f"The code of {self._left_out:,} more is left out, to keep this page small. "
            said += "`kprof show CAPTURE:ID --html FILE` writes one build."
            parts.append(tag("p", prose(said), class_="notice warn"))
        hint = tag(
            "p", "Click a line, or use the arrow keys in a pane: the others follow.", class_="muted"
        )
        several = any(len(block.linked.stages) > 1 for block in self._blocks.values())
        return join([*[hint] * several, *parts]) if parts else Html()

    def _wanted(self) -> Iterator[tuple[object, str, Build | None, Profile | None, str | None]]:
        """Yield what to show, those with a result first, in case that not all fit."""
        capture, results = self._capture, self._results
        named = {result.build for result in results} | {
            profile.build for profile in capture.profiles
        }
        builds = {build.id: build for build in capture.builds if not build.error}
        for build in sorted(builds.values(), key=lambda build: build.id not in named):
            words = (
                self._names[build.kernel],
                config_text(build.params),
                target_text(build),
                shape_of(build),
                build.id,
            )
            yield build.id, "  ".join(filter(None, words)), build, None, None
        for at, profile in enumerate(capture.profiles):
            if profile.build not in builds:
                yield at, self._names[profile.kernel], None, profile, None
        for file in dict.fromkeys(
            row.file for row in results if row.file and row.build not in builds
        ):
            yield file, place(file, None), None, None, file

    def _place(self, at: Location | None) -> int | None:
        return self._places.setdefault(at, len(self._places)) if at else None

    def _block(self, block: _CodeBlock, is_open: bool) -> Html:
        linked = block.linked
        shown = [stage for stage in _FIRST_STAGES if stage in linked.stages]
        shown += [stage for stage in linked.stages[::-1] if stage not in shown][: 3 - len(shown)]
        buttons = (
            tag(
                "button",
                STAGE_TITLES[stage],
                data_stage=stage,
                aria_pressed=str(stage in shown).lower(),
            )
            for stage in linked.stages
        )
        panes = (
            self._pane(linked, listing, listing.stage in shown) for listing in _listings(linked)
        )
        about = Html()
        if linked.build and linked.facts:
            sections = time_details(linked.build, self._measured_ns.get(linked.build.id))
            sections |= details(linked.build, linked.facts, linked.calling_lines)
            facts = ((name, "\n".join(said)) for name, said in sections.items())
            about = tag("div", pairs(facts), occupancy_curves(linked.build), class_="about")
        stages, code = tag("div", *buttons, class_="stages"), tag("div", *panes, class_="panes")
        return tag(
            "details",
            tag("summary", block.title),
            stages,
            code,
            about,
            id=block.id,
            open=is_open,
            class_="unit",
            data_selected=self._place(_hottest(linked)),
        )

    def _pane(self, linked: Linked, listing: Listing, shown: bool) -> Html:
        text = "\n".join(row.text for row in listing.rows)
        language = language_of(listing.stage, listing.file)
        long = long_tokens(text, language)
        # Location tables and debug sections are most of a stage's text, and name private folders.
        kept = range(len(listing.rows))
        indexes = (
            kept if listing.stage == "source" else [at for at, _ in quiet(text, listing.stage)]
        )
        sampled = any(mark.samples for mark in listing.marks.values())
        rows = []
        for index in indexes:
            row = listing.rows[index]
            line = displayed(row.text, listing.stage)
            pieces = [(line, long[index])] if index in long else tokens(line, language)
            code = "".join(
                f'<b class="t-{kind}">{escaped(piece)}</b>' if kind else escaped(piece)
                for piece, kind in pieces
            )
            gutter = _gutter(linked, listing, index, sampled)
            rows.append(tag("div", gutter, Html(code), data_line=self._place(row.origin)))
        title = tag("h3", STAGE_TITLES[listing.stage], " ", tag("small", place(listing.file, None)))
        body = tag("div", tag("div", *rows), class_="rows", tabindex=0)
        return tag("div", title, body, class_="pane", data_stage=listing.stage, hidden=not shown)


def _hottest(linked: Linked) -> Location | None:
    return next(
        (listing.rows[listing.hot[0]].origin for listing in linked.sources.values() if listing.hot),
        None,
    )


def _listings(linked: Linked) -> list[Listing]:
    return [*linked.sources.values(), *linked.compiled.values()]


def _gutter(linked: Linked, listing: Listing, index: int, sampled: bool) -> Html:
    row, mark = listing.rows[index], listing.marks.get(index)
    number = (
        str(index + 1)
        if listing.stage != "sass"
        else ""
        if row.offset is None
        else f"{row.offset:04x}"
    )
    parts = [tag("u", number)]
    if listing.live:
        live = listing.live.get(index)
        parts.append(tag("u", "" if live is None else f"{live}r", class_="live"))
    if sampled:
        share = mark.samples / linked.samples if mark else 0
        stalls = ", ".join(f"{why} {n:,}" for why, n in mark.stalls.items()) if mark else None
        parts.append(tag("u", units.percent(share) if share else "", class_="stalls", title=stalls))
    if mark:
        parts += [tag("em", "✗", title=result.message, class_="bad") for result in mark.defects]
        parts += [tag("em", "!", title=result.message, class_="warn") for result in mark.findings]
        parts += [tag("em", "S", title="spill", class_="bad")] * mark.spill
    return join(parts)
