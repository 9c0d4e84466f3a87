"""Writes estimates down as a sweep file, a file for `advise`, and any traces."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from campaigns.fit.estimates import Estimate

_HEAD = "# Made by `quiclab fit`. Rates are in Mbit/s, delays in ms one way, and losses in %."
_RUNS = 5
_USUAL_MBIT, _USUAL_SIZE = 100, "5MB"


@dataclass(frozen=True)
class Case:
    network: Mapping[str, Estimate]
    transfer: Mapping[str, Estimate]  # empty without a capture
    is_upload: bool
    server: str


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_HEAD)) == _HEAD.encode()


def texts(case: Case, sweep: Path) -> dict[Path, str]:
    """The sweep file comes first, and the one for `advise` second."""
    network, traces = [], {}
    for each in case.network.values():
        if each.trace:
            flag = each.flag.replace("rate", "trace")
            path = sweep.resolve().with_name(f"{sweep.stem}-{flag}.csv")
            rows = (f"{at_s:.4f},{rate_mbit:.4f}\n" for at_s, rate_mbit in each.trace)
            traces[path] = "time_s,mbit\n" + "".join(rows)
            network.append(
                _line(flag, str(path), f"a mean of {each.value:g} Mbit/s; {each.remark}")
            )
        else:
            network.append(_line(each.flag, each.value, each.remark))
    if traces:
        network.append(_line("trace-rates", "after"))
    assumed = list(_assumed(case.network))
    own = [_line(each.flag, each.value, each.remark) for each in case.transfer.values()]
    experiment = "upload" if case.is_upload else "single_stream"
    table = [_line("experiment", experiment), _line("server", case.server), *own]
    table += [] if own else [_line("size", _USUAL_SIZE, "not known")]
    head = [_HEAD]
    size = case.transfer["size"].value if own else _USUAL_SIZE
    brief = [_line("upload" if case.is_upload else "download", size), _line("server", case.server)]
    brief += (
        _line(e, case.transfer[e].value)
        for e in ("think", "certificate-size", "server-directives")
        if e in case.transfer
    )
    segment = [_line("name", "the measured network"), _line("share", 1), *network, *assumed]
    return {
        sweep: _text([*head, *network, _line("runs", _RUNS), "", "[[sweep]]", *table, *assumed]),
        sweep.with_stem(f"{sweep.stem}-remedies"): _text(
            [*head, *brief, _line("budget", "5m"), "", "[[segment]]", *segment]
        ),
        **traces,
    }


def _assumed(network: Mapping[str, Estimate]) -> Iterator[str]:
    """For what the files don't show, and the lab's presets would otherwise decide."""
    rates = [network[each].value for each in ("rate-down", "rate-up") if each in network]
    if len(rates) < 2:
        note = "not known for the other way, so taken to be the same" if rates else "not known"
        yield _line("rate", rates[0] if rates else _USUAL_MBIT, note)
    if "delay" not in network:
        yield _line("delay", 25, "not known; ping would tell")
    if not {"loss-down", "loss-up"} <= network.keys():
        yield _line("loss", 0, "where it is not known")


def _line(key: str, value: float | str, remark: str = "") -> str:
    return f"{key} = {json.dumps(value, ensure_ascii=False)}" + (f"  # {remark}" if remark else "")


def _text(lines: Iterable[str]) -> str:
    return "".join(f"{each}\n" for each in lines)
