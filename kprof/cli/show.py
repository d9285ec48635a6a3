from __future__ import annotations

import sys

import click

from kprof.capture.capture import Capture
from kprof.capture.output import write_file
from kprof.capture.selection import matching
from kprof.cli import options, output
from kprof.cli.large_files import reading_large_files
from kprof.commands.load import load
from kprof.errors import InputError
from kprof.importers.timeline import totals_only
from kprof.records.build import STAGES
from kprof.views.text import literal


@click.command("show")
@click.argument("source", metavar="CAPTURE|FILE...", nargs=-1, required=True)
@options.kernel
@click.option("--stage", type=click.Choice(STAGES[:-1]), help="Print this stage of each build.")
@click.option("--html", metavar="FILE", help="Also write one self-contained page.")
@click.option("--trace", metavar="FILE", help="Also write the timeline as Chrome trace JSON.")
@options.out
@options.format
def command(
    source: tuple[str, ...],
    kernel: str | None,
    stage: str | None,
    html: str | None,
    trace: str | None,
    out: str | None,
    format: str,
) -> None:
    """Print a capture, or a file from a profiler, Compute Sanitizer or a compiler.

    `latest` is the newest capture, CAPTURE:ID is one build in it, and examples/NAME is one of
    the captures that come with kprof. Several traces, or their folder, open as one job.
    """
    if stage and format != "text":
        raise InputError(f"`--stage` prints text, so it does not go with `--{format}`.")
    with reading_large_files(), output.status():
        with totals_only(not (kernel or html or trace)):
            capture = load(source, out=out)
        capture = matching(capture, kernel) if kernel else capture
        if html:
            from kprof.views.html import page

            write_file(html, page(capture))
        if trace:
            from kprof.views.chrome_trace import write_chrome_trace

            write_chrome_trace(capture, trace)
    if stage:
        _print_stage(capture, stage)
    else:
        output.print_capture(capture, format)
    for file in filter(None, (html, trace)):
        print(f"Wrote {literal(file)}", file=sys.stderr)
    if capture.manifest.error:
        print(f"Partial: {literal(capture.manifest.error, lines=True)}", file=sys.stderr)


def _print_stage(capture: Capture, stage: str) -> None:
    from kprof.views.listing import render_stage

    builds = [build for build in capture.builds if stage in build.files]
    if not builds:
        raise InputError(f"No build in {capture.name} has {stage}.")
    for build in builds:
        output.print_text(render_stage(capture, build, stage))
