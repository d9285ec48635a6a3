"""NVTX ranges and strings in the SQLite export of Nsight Systems."""

from __future__ import annotations

import re

import numpy as np

from kprof.read.sqlite_columns import Database, Number, Text
from kprof.read.tracing import PREFIX, Names, range_kind
from kprof.records.timeline import DOMAIN, NONE, OP, USER, Column, Table, distinct, pairs, take

_EVENTS = "NVTX_EVENTS"
_RANGE_TYPES = (59, 60, 70, 71)  # push/pop and start/end, each also from a text file
_DOMAIN_CREATED = 75
# A global id packs the machine, the process and the thread into 16, 24 and 24 bits.
PROCESS_BITS, _THREAD_BITS = (24, 24), (0, 24)
THREAD_COLUMNS = {
    "process": Number("globalTid", 0, "<i4", PROCESS_BITS),
    "thread": Number("globalTid", 0, "<i4", _THREAD_BITS),
}
_OPEN = -(1 << 62)
# PyTorch numbers every range that it makes: `aten::mm, seq = 7, op_id = 12, sizes = [...]`.
_SEQUENCE = re.compile(r", (?:seq|stashed seq) = \d.*", re.S | re.A)
_OP_ID = re.compile(r", op_id = \d.*", re.S | re.A)
_COUNTERS = (b", seq = ", b", op_id = ")
_IN_GRAPH, _RECORDED = "\x01", "\x02"  # what those two become
_OP_NAME = re.compile(
    r"[\w:]+::[\w:]+(: .*)?|record_param_comms|detach_?|Python(DispatchMode|Subclass)"
    r"|Torch-Compiled Region.*|TorchDynamo .*|Pregraph bytecode|AOTDispatcher .*|## Call .*"
)


def strings(database: Database, ids: Column) -> dict[int, str]:
    """Return only the strings that are asked for: the others include the environment."""
    wanted = ",".join(map(str, distinct(ids).tolist()))
    rows = database.rows("StringIds", "id", "value", where=f"id IN ({wanted})")
    return {id: str(value) for id, value in rows}


def read_ranges(database: Database, names: Names, last_ns: int) -> Table:
    texts = Names()

    def number(labels: list[str]) -> Column:
        return np.fromiter((texts[_unnumbered(label)] for label in labels), "<i4", len(labels))

    rows = database.read(
        _EVENTS,
        {
            "start_ns": Number("start"),
            "end_ns": Number("end", _OPEN),
            "type": Number("eventType", dtype="<i4"),
            **THREAD_COLUMNS,
            "last_thread": Number("endGlobalTid", 0, "<i4", _THREAD_BITS),
            "domain": Number("domainId", 0, "<i4"),
            "registered": Number("textId", NONE, "<i4"),
        },
        Text("text", number, _COUNTERS),
    )
    if not len(rows["start_ns"]):
        return {"start_ns": rows["start_ns"]}
    last_thread = rows.pop("last_thread")
    rows["thread"][(last_thread != 0) & (last_thread != rows["thread"])] = NONE
    rows["text"][rows["text"] == NONE] = texts[""]
    registered = rows["registered"] != NONE
    ids = rows.pop("registered")[registered]

    def plain(known: Column) -> dict[int, str]:
        return {id: _unnumbered(text) for id, text in strings(database, known).items()}

    rows["text"][registered] = texts.numbered(ids, plain, "range")
    created = take(rows, rows["type"] == _DOMAIN_CREATED)
    rows = take(rows, np.isin(rows.pop("type"), _RANGE_TYPES))

    # A range that was still open when recording stopped lasts until then.
    is_open = rows["end_ns"] == _OPEN
    rows["end_ns"][is_open] = max(
        last_ns, *(rows[e].max(initial=0) for e in ("start_ns", "end_ns"))
    )
    _name(rows, created, list(texts), names)
    return rows


def _unnumbered(text: str) -> str:
    return _OP_ID.sub(_RECORDED, _SEQUENCE.sub(_IN_GRAPH, text)) if " = " in text else text


def _name(rows: Table, created: Table, texts: list[str], names: Names) -> None:
    keys = pairs(created["process"], created["domain"]).tolist()
    domains = {key: texts[text] for key, text in zip(keys, created["text"].tolist(), strict=True)}
    in_process = pairs(rows["process"], rows["domain"])
    for key in distinct(in_process).tolist():
        domains.setdefault(key, f"domain {key & 0xFFFFFFFF}")
    default = rows["domain"] == 0
    rows["domain"][default] = NONE
    rows["domain"][~default] = names.numbered(in_process[~default], domains, "")

    text = rows.pop("text")
    plain = [PREFIX.sub("", label.rstrip(_IN_GRAPH + _RECORDED)) for label in texts]
    rows["name"] = names.numbered(text, dict(enumerate(plain)), "")
    if any(prefixed := [bool(PREFIX.match(label)) for label in texts]):
        rows["domain"][np.array(prefixed)[text]] = names[DOMAIN]
    kinds = np.array([OP if _is_op(label) else USER for label in texts], "<i1")[text]
    if DOMAIN in names:
        ours = rows["domain"] == names[DOMAIN]
        kinds[ours] = np.array([range_kind(label, DOMAIN) for label in plain], "<i1")[text[ours]]
    rows["kind"] = kinds


def _is_op(text: str) -> bool:
    """Whether a range is a torch op. `record_function`'s have an id too, but are the user's."""
    return text.endswith(_IN_GRAPH) or (
        text.endswith(_RECORDED) and _OP_NAME.fullmatch(text[:-1]) is not None
    )
