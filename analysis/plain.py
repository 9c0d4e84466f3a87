"""Words for a reader who knows neither the lab nor its columns."""

from collections.abc import Iterable, Sequence
from typing import Any

from analysis.labels import format_number, format_value, name_of, unit_of
from analysis.results import CellResult, ExperimentResult
from analysis.stats.medians import Summary
from quiclab.trial import Cell

PROTOCOLS = {"h1": "HTTP/1.1", "h2": "HTTP/2", "h3": "HTTP/3"}
_NAMES: dict[str, dict[Any, str]] = {
    "protocol": PROTOCOLS,
    "topology": {"baseline": "no proxy", "proxy": "a proxy", "masque": "a tunnel"},
    "mode": {"none": "no tunnel", "datagram": "a datagram tunnel", "stream": "a stream tunnel"},
    "stack": {
        "matched": "like-for-like settings",
        "shipped": "default settings",
        "published": "a study's settings",
    },
    "handover": {
        "none": "no move",
        "break": "a sudden move",
        "make": "a move with both links up",
        "rebind": "a change of port",
    },
    "network": {"3g": "3G", "4g": "4G", "5g": "5G", "dsl": "DSL", "wifi": "Wi-Fi"}
    | {"starlink": "Starlink", "leo": "low-orbit satellite", "geo": "geostationary satellite"},
    "loss_pct": {0: "no packet loss"},
    "mptcp": {True: "Multipath TCP"},
}
_PHRASES = {
    **dict.fromkeys(("client", "browser", "server", "network"), "{}"),
    "size_bytes": "size {}",
    "rate_mbit": "a {} link",
    "loss_pct": "{} packet loss",
    "loss_down_pct": "{} packet loss towards the client",
    "loss_up_pct": "{} packet loss from the client",
    "delay_ms": "{} delay each way",
    "delay_down_ms": "{} delay towards the client",
    "delay_up_ms": "{} delay from the client",
    "rate_down_mbit": "{} towards the client",
    "rate_up_mbit": "{} from the client",
    "cc": "{} congestion control",
    "ip": "IPv{}",
}


def _flows(text: str) -> str:
    named = []
    for protocol, *more in (each.split(":") for each in text.split("+")):
        named.append(PROTOCOLS.get(protocol, protocol) + (f" ({', '.join(more)})" if more else ""))
    return f"{named[0]} beside {listed(named[1:])}" if named[1:] else named[0]


def setting(column: str, value: Any, experiment: ExperimentResult | None = None) -> str:
    """As it stands after "with". A workload brings the words for its own factors."""
    if value is None:
        return f"no {name_of(column)} set"
    if column == "flows" and isinstance(value, str):
        return _flows(value)
    own = experiment.description["wording"].get(column) if experiment else None
    if own and (words := own if isinstance(own, str) else own.get(value)):
        return str(words).replace("{}", format_value(column, value))
    phrase = _PHRASES.get(column, name_of(column).replace("{", "{{").replace("}", "}}") + " {}")
    return _NAMES.get(column, {}).get(value) or phrase.format(format_value(column, value))


def settings(experiment: ExperimentResult, cell: Cell, columns: Iterable[str]) -> list[str]:
    return [setting(each, cell[each], experiment) for each in columns if cell.get(each) is not None]


def case(experiment: ExperimentResult, cell: CellResult) -> str:
    """What tells this cell from the others."""
    return ", ".join(settings(experiment, cell.factors, experiment.columns))


def listed(words: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if words[1:] else "".join(words)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def measure(experiment: ExperimentResult, metric: str) -> str:
    """As in "the time from first packet to last byte"."""
    label = experiment.metrics[metric].label.partition(" (")[0] or name_of(metric)
    if label.startswith("Flow 1's"):
        return label.replace("Flow 1's", "the first flow's")
    first, second, *_ = *label.split(), ""
    if "'s" in first + second:
        return label.lower() if first in ("Flow", "All") else label
    is_name = second[:1].isupper() or first[1:2].isupper()
    return f"the {label if is_name else label[:1].lower() + label[1:]}"


def amount(metric: str, value: float) -> str:
    return format_number(float(f"{value:.3g}")) + unit_of(metric)


def median(metric: str, summary: Summary, at_least: str = "at least") -> str:
    text = amount(metric, summary.median)
    return f"{at_least} {text}" if summary.median_is_bound else text


def percent(share: float) -> str:
    """Without its sign."""
    size = 100 * abs(share)
    return f"{size:,.{0 if size >= 9.95 else 1}f}"
