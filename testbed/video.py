"""Playing a video in Chromium, and what must be true for the playback to count."""

import dataclasses
import os
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from hosts import browser
from hosts.content import video
from quiclab import units
from quiclab.errors import BadInput, LabError, TrialFailed, Unsupported
from quiclab.experiment import Factor, Metric
from quiclab.programs import Program
from quiclab.trial import Cell, Cost, Options, Trial
from testbed import handover, planning
from testbed.browsing import Browsing, timed
from testbed.evidence import verify_browser_protocols, verify_tcp_cc, verify_tunnels
from testbed.lab import Lab
from testbed.playback import Playback, Sample

_MOST_POINTS = 600
_LONGEST_BUFFER_S = 120  # hls.js takes up to 60 MB


def _source(text: str) -> str:
    if text.strip().lower() == video.PADDED:
        return video.PADDED
    if not os.path.exists(text.strip()):  # noqa: PTH110 (never raises)
        raise ValueError("there is no such file or folder")
    return text.strip()


def length_s(text: str) -> float:
    if not 1 <= (length := units.seconds(text)) <= 7200:
        raise ValueError("give 1s to 2h")
    return length


def _segment_s(text: str) -> float:
    if (length := length_s(text)) != int(length):
        raise ValueError("give whole seconds")
    return length


PLAYING = [
    Factor.among("player", ("dash", "hls"), "dash", "dash.js or hls.js"),
    Factor.among(
        "abr",
        ("dynamic", "throughput", "bola"),
        "dynamic",
        "dash.js's rule for choosing a rung",
        applies=lambda cell: cell["player"] == "dash",
    ),
    Factor("video", "video", _source, video.PADDED, "a file to encode, or a DASH or HLS folder"),
    Factor(
        "segment",
        "segment_s",
        _segment_s,
        "2",
        "seconds in a segment",
        applies=lambda cell: not video.is_ready_made(cell["video"]),
    ),
    Factor("duration", "duration_s", length_s, "60", "seconds of video to play, at most"),
    Factor(
        "player-buffer", "player_buffer_s", length_s, None, "seconds, instead of the player's own"
    ),
]

MOVING = [
    Factor.among("handover", ("none", "break"), None, "with break the player has to ask again"),
    Factor(
        "move-at",
        "move_at_s",
        length_s,
        "15",
        "seconds",
        applies=lambda cell: cell["handover"] == "break",
    ),
    handover.OUTAGE,
    *handover.NEXT_LINK,
]

METRICS = [
    Metric("bitrate_mbit", "Mean bitrate shown (Mbit/s)"),
    Metric("startup_s", "Time until it plays (s)"),
    Metric("switches", "Changes of rung"),
    Metric("rebuffers", "Stalls"),
    Metric("rebuffer_s", "Time in stalls (s)"),
    Metric("buffer_median_s", "Median buffer (s)"),
    Metric("buffer_q1_s", "Lower-quartile buffer (s)"),
    Metric("top_bitrate_mbit", "Highest rung shown (Mbit/s)"),
    Metric("connections", "Connections"),
    Metric("outage_s", "Time with no link (s)"),
    Metric("sender_cc", "Sender's congestion control"),
]


def find(cell: Cell) -> video.Video:
    # A flow that shares a link has to go on fetching to the end, however far ahead its player is.
    ahead_s = (cell["player_buffer_s"] or _LONGEST_BUFFER_S) + 10 if "flows" in cell else 0
    return video.find(
        cell["video"], cell["player"], cell["segment_s"], cell["duration_s"] + ahead_s
    )


def start_player(
    lab: Lab, protocol: str, server: str, host: str = "client", **more: Any
) -> Browsing:
    cell, shown = lab.trial.cell, find(lab.trial.cell)
    flags = browser.flags(protocol, {server: lab.network.addresses[server]}, lab.certificates)
    flags += ["--disable-web-security", "--autoplay-policy=no-user-gesture-required"]
    job = {
        "timed": True,
        "url": f"https://{server}/{quote(shown.manifest)}",
        "length_s": min(shown.length_s, cell["duration_s"]),
        "player": cell["player"],
        "abr": cell["abr"],
        "buffer_s": cell["player_buffer_s"],
    }
    return Browsing(lab, "video.mjs", flags, job | more, host, host)


def verify_responses(result: Mapping[str, Any]) -> None:
    for request in result["requests"]:
        if request.get("status", 200) not in (200, 206):
            raise TrialFailed(f"{request['url'][:100]} was answered with {request['status']}")


def play(trial: Trial) -> None:
    """Records METRICS. The trial's time limit counts on top of the video's length."""
    cell = trial.cell

    def move(started_at: float) -> None:
        if cell["handover"] == "break":
            time.sleep(max(0, started_at + cell["move_at_s"] - time.monotonic()))
            trial.note(events={"move": cell["move_at_s"]})
            trial.record(outage_s=handover.change_link(lab))

    with Lab(trial, folder=find(cell).folder) as lab:
        player = start_player(lab, cell["protocol"], lab.scenario.front_name)
        result, probe = timed(lab, player, extra_s=cell["duration_s"], during=move)
        verify_responses(result)
        verify_browser_protocols(lab, result["requests"], {cell["protocol"]})
        verify_tcp_cc(lab, [each for each in probe.connections if each.sender_cc])
        verify_tunnels(lab, probe)
    samples = [Sample(*each) for each in result["samples"]]
    if (playback := Playback.of(samples, result["segments"])) is None:
        raise TrialFailed("the player showed nothing")
    if playback.outran_s > 0.5:
        raise LabError(f"the video's clock ran {playback.outran_s:.1f} s past what had been loaded")
    trial.record(
        **playback.metrics,
        connections=len(probe.connections),
        sender_cc=lab.scenario.sender_cc(cell["protocol"]),
    )
    trial.add_series("bitrate", playback.bitrates)
    every = -(-len(samples) // _MOST_POINTS)
    trial.add_series("buffer", ((each.at_s, each.buffer_s) for each in samples[::every]))
    trial.attach("stalls", [[round(each, 3) for each in stall] for stall in playback.stalls])
    trial.attach("rungs", [[rung, round(s, 3)] for rung, s in playback.seconds_by_rung.items()])
    trial.attach("segments", result["segments"])


def check_playing(cell: Cell) -> None:
    if video.is_ready_made(cell["video"]):
        find(cell)
    elif cell["segment_s"] > cell["duration_s"]:
        raise BadInput(
            f"--segment {cell['segment_s']:g}: longer than the {cell['duration_s']:g} s video"
        )


def check(cell: Cell, options: Options) -> None:
    check_playing(cell)
    if (cell["move_at_s"] or 0) >= cell["duration_s"]:
        raise BadInput(f"--move-at {cell['move_at_s']:g}: the video is over by then")
    if cell["server"] == "aioquic" and video.is_ready_made(cell["video"]):
        raise Unsupported("the aioquic server has neither subfolders nor ranges")
    planning.check_network({**cell, "client": "chromium"})
    planning.check_sender(cell)


def prepare(cell: Cell) -> dict[str, str]:
    given = [cell[column] for column in ("video", "player", "segment_s", "duration_s")]
    return {"video " + " ".join(map(str, filter(None, given))): find(cell).digest}


def player_programs(cell: Cell) -> list[Program]:
    encoder = [] if video.is_ready_made(cell["video"]) else [video.FFMPEG]
    return [browser.CHROMIUM, browser.NODE, *encoder]


def programs(cell: Cell) -> list[Program]:
    return [*planning.network_programs(cell), *player_programs(cell)]


def cost(cell: Cell) -> Cost:
    size_bytes = cell["duration_s"] * min(cell["rate_mbit"] or 4.2, 4.2) * 125_000
    transfer = planning.download_cost({**cell, "client": "chromium", "size_bytes": size_bytes})
    playing_s = cell["duration_s"] * (0.08 if cell["video"] == video.PADDED else 0.3)
    return dataclasses.replace(
        transfer,
        measured_s=cell["duration_s"] + 1,
        measured_cpu_s=transfer.measured_cpu_s * 0.5 + playing_s,
        setup_cpu_s=transfer.setup_cpu_s + 1,
    )
