"""What Health finds on the public turbine and well data, through `learn` and `replay`, and what it adds to a run."""

import argparse
import csv
import json
import tempfile
import timeit
from collections import Counter
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from opcua_onnx.app import assemble
from opcua_onnx.cli import main as command
from opcua_onnx.config.loader import load_config
from opcua_onnx.core.quality import GOOD
from opcua_onnx.core.run import Request
from opcua_onnx.loading.models import load_models
from tests.support import graphs
from tests.support.servers import write_config

SENSORS = ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP"]
WELL = ["P-PDG", "P-TPT", "T-TPT"]
WEEK = 168  # rows


class Model:
    """Health depends on the inputs alone, so the network just gives them back."""

    def __init__(self, folder, names, baseline=True):
        self.folder, self.names = folder, names
        model = {"file": graphs.identity(folder / "m.onnx", str(len(names))), "inputs": [{"dataPoints": names}]}
        model |= {"outputs": [{"name": "Y", "index": 0}]} | ({"baseline": {"file": "b.json"}} if baseline else {})
        self.config, _ = write_config(folder, {"M": model})

    def run(self, name, rows, out):
        np.savetxt(self.folder / "data.csv", rows, "%.9g", ",", header=",".join(self.names), comments="")
        arguments = [name, self.folder / "data.csv", "-c", self.config, "--out", self.folder / out, "--json"]
        result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def learn(self, rows):
        return self.run("learn", rows, "b.json")

    def replay(self, rows):
        """Whether each row is Unfamiliar, and the Suspects."""
        self.run("replay", rows, "out.csv")
        with (self.folder / "out.csv").open() as file:
            found = [(row["health.unfamiliar"] == "1", row["health.suspect"]) for row in csv.DictReader(file)]
        return np.array([each for each, _ in found]), Counter(name for _, name in found if name)


def read(path, names):
    with path.open(encoding="utf-8-sig") as file:
        return np.array([[float(row[name] or "nan") for name in names] for row in csv.DictReader(file)])


def turbine(corpus, folder):
    years = {year: read(corpus / f"data/gas_turbine/gt_{year}.csv", SENSORS) for year in range(2011, 2016)}
    early, model = np.concatenate([years[year] for year in (2011, 2012, 2013)]), Model(folder, SENSORS)
    held_out = np.arange(len(early)) // WEEK % 3 == 2
    model.learn(early[~held_out])
    for label, rows in (("the other weeks", early[held_out]), ("2014", years[2014]), ("2015", years[2015])):
        print(f"turbine, {label}: Unfamiliar on {model.replay(rows)[0].mean():.1%} of {len(rows):,} rows")
    for column, name in enumerate(SENSORS):
        rows = early[held_out]
        rows[:, column] += early[~held_out, column].std()
        unfamiliar, suspects = model.replay(rows)
        named = suspects[name] / max(suspects.total(), 1)
        print(f"turbine, {name} + 1 deviation: Unfamiliar on {unfamiliar.mean():.1%}; {named:.1%} of Suspects name it")


def wells(corpus, folder):
    """Each recording is learnt from the first half of its own normal rows."""
    model = Model(folder, WELL)
    for path in sorted(corpus.glob("data/3w_dhsv/*.csv")):
        table = read(path, [*WELL, "class"])
        rows, onset = table[:, :-1], int(np.argmax(table[:, -1] > 0))
        if (half := int((table[:onset, -1] == 0).sum()) // 2) < 200:
            print(f"{path.stem}: only {half} rows to learn from")
            continue
        model.learn(rows[:half])
        unfamiliar, _ = model.replay(rows[half:])
        normal, fault = unfamiliar[table[half:, -1] == 0], unfamiliar[onset - half :]
        found = f"{np.argmax(fault)} s after the onset" if fault.any() else "never"
        print(f"{path.stem}: learnt {half:,} rows; Unfamiliar on {normal.mean():.0%} of other normal rows, and {found}")


def cost(folder):
    names, random, models = [f"s{n}" for n in range(16)], np.random.default_rng(0), {}
    Model(folder, names).learn(random.normal(size=(400, 16)))
    for label, baseline, value in (("none", False, 0.5), ("familiar", True, 0.5), ("novel", True, 9.0)):
        config = load_config(Model(folder, names, baseline).config)
        runner = assemble(config, load_models(config)).plant.runners["M"]
        runner.inference.workers[0].expect(0)
        for point in runner.model.inputs.datapoints.values():
            point.write(value, GOOD, 0, 0, 0)
        runner.control.collect()
        models[label] = runner.model
    best = dict.fromkeys(models, 1.0)
    for _ in range(200):
        for label, model in models.items():
            best[label] = min(best[label], timeit.timeit(lambda model=model: run(model), number=20) / 20)
    for label in ("familiar", "novel"):
        print(
            f"Health adds {(best[label] - best['none']) * 1e6:.1f} µs to a {label} run of {best['none'] * 1e6:.1f} µs"
        )


def run(model):
    model._executor.workers[0].expect(0)  # on this thread, even after a pause of the machine
    model.run(Request())
    assert model.publisher.quality.value


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, nargs="?", help="the folder of public data; without it, only the cost")
    corpus = parser.parse_args().corpus
    with tempfile.TemporaryDirectory() as name:
        cost(Path(name))
        for part in (turbine, wells) if corpus else ():
            part(corpus, Path(name))
