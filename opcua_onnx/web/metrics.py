"""/metrics, in Prometheus's text format. Nothing is counted here: a scrape reads what is already kept."""

import asyncio
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from opcua_onnx import __version__
from opcua_onnx.access.certificates import thumbprint
from opcua_onnx.core.quality import BAD, ErrorCode
from opcua_onnx.web.activity import BOUNDS, ModelActivity, RecentActivity
from opcua_onnx.web.views import ServerView

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MODELS_AT_ONCE = 4  # then the event loop gets its turn

_EDGES = [*(repr(bound / 1e9) for bound in BOUNDS), "+Inf"]


@dataclass
class _Ready(Collector):
    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]


async def scrape(history: RecentActivity, server: ServerView) -> bytes:
    """The format wants each family in one piece, under one HELP and one TYPE line."""
    texts: dict[str, list[bytes]] = {}
    models = list(history.models.values())
    for start in range(0, len(models), MODELS_AT_ONCE):
        for family in _of_models(models[start : start + MODELS_AT_ONCE]):
            text = generate_latest(_Ready(family))
            texts.setdefault(family.name, []).append(text.split(b"\n", 2)[2] if start else text)
        await asyncio.sleep(0)
    rest = [generate_latest(_Ready(family)) for family in _of_server(history, server)]
    return b"".join(itertools.chain(*texts.values(), rest))


def _of_models(models: Sequence[ModelActivity]) -> list[Metric]:
    def counter(name: str, text: str) -> CounterMetricFamily:
        return CounterMetricFamily(f"opcua_onnx_{name}", text, labels=["model"])

    def gauge(name: str, text: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"opcua_onnx_{name}", text, labels=["model"])

    quality = gauge("quality", "192 is Good, 64 Uncertain and 0 Bad.")
    error_code = gauge("error_code", "The ErrorCode tag; 0 is none.")
    warning = gauge("warning", "1 while the Warning tag says that something needs attention.")
    novelty = gauge("novelty", "Health.Novelty, unless the outputs are bad.")
    unfamiliar = gauge("unfamiliar", "Health.Unfamiliar, unless the outputs are bad.")
    runs = counter("runs", "Runs that gave values.")
    errors = counter("errors", "Error events. Timed runs leave out repeats of one code.")
    collects = counter("collects", "Collects that stored a sample.")
    missed = counter("missed_collects", "Ticks of the collect timer that came too late.")
    superseded = counter("superseded_runs", "Waiting runs that a newer one replaced.")
    times = HistogramMetricFamily("opcua_onnx_run_duration_seconds", "The time of an inference.", labels=["model"])
    versions = InfoMetricFamily("opcua_onnx_model", "The version being served.", labels=["model"])
    outputs = GaugeMetricFamily("opcua_onnx_output", "A scalar output, unless it is bad.", labels=["model", "output"])
    for model in models:
        runner, labels = model.runner, [model.runner.name]
        quality.add_metric(labels, runner.publisher.quality.value)
        error_code.add_metric(labels, runner.publisher.error_code.value)
        warning.add_metric(labels, bool(runner.warnings.tag.value))
        for output in runner.publisher.outputs:
            if isinstance(output.value, int | float) and _is_usable(output.status_code):
                outputs.add_metric([runner.name, output.plan.name], float(output.value))
        if (health := runner.model.health) and _is_usable(health.novelty.status_code):
            novelty.add_metric(labels, health.novelty.value)
            unfamiliar.add_metric(labels, health.unfamiliar.value)
        runs.add_metric(labels, model.runs)
        errors.add_metric(labels, model.errors)
        collects.add_metric(labels, model.collects.read())
        missed.add_metric(labels, model.missed.read())
        superseded.add_metric(labels, model.superseded.read())
        times.add_metric(
            labels, list(zip(_EDGES, itertools.accumulate(model.buckets), strict=True)), model.nanoseconds / 1e9
        )
        tags = {"digest": runner.info.digest, "version": runner.info.version, "provider": runner.info.provider}
        versions.add_metric(labels, {label: tag.value for label, tag in tags.items()})
    return [
        outputs,
        quality,
        error_code,
        warning,
        novelty,
        unfamiliar,
        *_of_candidates(models),
        runs,
        errors,
        collects,
        missed,
        superseded,
        times,
        versions,
        *_of_alarms(models),
        *_of_corrections(models),
    ]


def _of_alarms(models: Sequence[ModelActivity]) -> Iterator[Metric]:
    """`output` is empty for a model's own alarm."""
    for state in ("active", "unacknowledged", "enabled"):
        text = f"1 while the alarm is {state}."
        family = GaugeMetricFamily(f"opcua_onnx_alarm_{state}", text, labels=["model", "output"])
        for runner in (model.runner for model in models):
            for alarm in runner.alarms:
                family.add_metric([runner.name, alarm.plan.output], getattr(alarm, f"is_{state}"))
        yield family


def _of_candidates(models: Sequence[ModelActivity]) -> list[Metric]:
    prefix = "opcua_onnx_candidate"
    versions = InfoMetricFamily(prefix, "The version that is staged.", labels=["model"])
    quality = GaugeMetricFamily(f"{prefix}_quality", "Candidate.Quality.", labels=["model"])
    differences = GaugeMetricFamily(f"{prefix}_difference", "Candidate.Differences.", labels=["model", "output"])
    for runner in (model.runner for model in models):
        if (shadow := runner.shadow) and shadow.version.value:
            versions.add_metric([runner.name], {"version": shadow.version.value})
            quality.add_metric([runner.name], shadow.publisher.quality.value)
            for name, difference in shadow.differences.items():
                if difference.value is not None:
                    differences.add_metric([runner.name, name], difference.value)
    return [versions, quality, differences]


def _of_corrections(models: Sequence[ModelActivity]) -> list[Metric]:
    labels = ["model", "output"]
    biases = GaugeMetricFamily("opcua_onnx_bias", "What `correct` adds to an output.", labels=labels)
    samples = CounterMetricFamily("opcua_onnx_lab_samples", "Lab samples, by outcome.", labels=[*labels, "outcome"])
    for runner in (model.runner for model in models):
        for output, correction in runner.model.corrections.items():
            assert runner.lab
            if _is_usable(correction.bias.status_code):
                biases.add_metric([runner.name, output], correction.bias.value)
            for outcome, accepted in (("accepted", True), ("refused", False)):
                samples.add_metric([runner.name, output, outcome], runner.lab.counts[output, accepted])
    return [biases, samples]


def _is_usable(status_code: int) -> bool:
    """An Overdue output keeps its value with an Uncertain status, but its Quality is bad."""
    return status_code < BAD and status_code != ErrorCode.OVERDUE.status_code


def _of_server(history: RecentActivity, server: ServerView) -> Iterator[Metric]:
    connected = GaugeMetricFamily("opcua_onnx_link_connected", "1 while the PLC link is up.", labels=["plc"])
    reconnects = CounterMetricFamily("opcua_onnx_link_reconnects", "Times that the link came back.", labels=["plc"])
    for each in history.links:
        connected.add_metric([each.link.name], each.link.connected.value)
        reconnects.add_metric([each.link.name], each.reconnects.read())
    yield from (connected, reconnects)
    yield GaugeMetricFamily("opcua_onnx_clients", "Connected OPC UA sessions.", len(server.clients()))
    if server.trust:
        name, text = "opcua_onnx_certificate_expiry_timestamp_seconds", "When a certificate that is relied on ends."
        ends = GaugeMetricFamily(name, text, labels=["subject", "thumbprint"])
        for certificate in server.trust.relied_on():
            labels = [certificate.subject.rfc4514_string()[:200], thumbprint(certificate)]
            ends.add_metric(labels, certificate.not_valid_after_utc.timestamp())
        yield ends
    yield InfoMetricFamily("opcua_onnx_build", "The server's version.", {"version": __version__})
    yield from ProcessCollector(registry=None).collect()  # empty but on Linux
