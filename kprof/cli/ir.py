from __future__ import annotations

from typing import Any

import click

from kprof.capture.capture import Capture
from kprof.cli import options, output
from kprof.commands.ir import ir_for_stage
from kprof.errors import InputError
from kprof.records.build import STAGES, title
from kprof.views.text import literal


@click.command("ir")
@options.target
@options.compiling
@click.option("--stage", type=click.Choice(STAGES), help="Print one stage in place of the table.")
@click.option("--run", is_flag=True, help="Run on the real GPU, and record what is launched.")
@options.format
def command(stage: str | None, format: str, **given: Any) -> None:
    """Compile TARGET with no GPU, save every stage, and print its resources.

    TARGET is an op (softmax, gemm/cuda), a Python script or `-m module`, a .cu, .ttir, .ttgir,
    .ptx or .cubin file, a compile_commands.json, a library or executable, or a Triton cache folder.
    With `--` after a .cu file, its `main` is run to find its launches. With --run, TARGET
    may be any command.
    """
    if stage and format != "text":
        raise click.UsageError(f"--stage prints text; with --{format}, `files` has its path.")
    if stage == "cubin":
        raise click.UsageError("A cubin is not text: use --stage sass, or its path from --json.")

    def show(capture: Capture) -> None:
        if stage is None:
            output.print_capture(capture, format)
        else:
            _print_stage(capture, stage)

    def build() -> Capture:
        capture, note = ir_for_stage(stage, **given)
        if note:
            click.echo(f"Note: {note}", err=True)
        return capture

    output.run_and_print(build, show)


def _print_stage(capture: Capture, stage: str) -> None:
    from kprof.views.listing import render_stage

    built = [build for build in capture.builds if not build.error]
    if built and not any(stage in build.files for build in built):
        has = ", ".join(name for name in STAGES if name in built[0].files)
        raise InputError(f"{capture.manifest.target} has no {stage}.", f"It has {has}.")
    for build in capture.builds:
        name = literal(title(build))
        if stage not in build.files:
            if built:
                why = literal(build.error or f"It has no {stage}.", lines=True)
                click.echo(f"{name}: {why}", err=True)
            continue
        if len(capture.builds) > 1:
            output.print_text(
                f"{'#' if stage == 'source' else ';' if stage == 'llir' else '//'} {name}"
            )
        output.print_text(render_stage(capture, build, stage))
    for note in capture.manifest.notes:
        click.echo(f"Note: {literal(note, lines=True)}", err=True)
