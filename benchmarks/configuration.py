"""CPU time and memory to load and cross-check the configuration of a fleet, without its model files.

Run it with another checkout on PYTHONPATH for a baseline: python benchmarks/configuration.py [MODELS...]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path
from string import Template

from opcua_onnx.config.loader import load_config
from opcua_onnx.config.wiring import check_wiring

TAGS = [f"Signal{number}" for number in range(16)]
MODEL = (
    "    file: pump.onnx\n    collect: {every: 100ms}\n    run: {everyCollects: 1}\n"
    "    outputs: [{name: Score, index: 0}]\n    inputs:\n      - dataPoints:\n"
) + "".join(f"          - {{name: {tag}, unit: bar}}\n" for tag in TAGS)
PLC = (
    "plcs:\n  Plc:\n    endpoint: opc.tcp://127.0.0.1:4841\n    security: {mode: None}\n"
    "    heartbeat: {node: ns=3;i=1}\n"
)
READ = {f"Inputs.{tag}": f'\'nsu=urn:plc;s="DB_Pump$id"."{tag}"\'' for tag in TAGS}
WRITE = {tag: f'\'nsu=urn:plc;s="DB_Pump$id"."{tag}"\'' for tag in ("Outputs.Score", "Quality", "RunCount")}


def lines(addresses: dict[str, str], prefix: str = "") -> str:
    return "".join(f"        {prefix}{path}: {address}\n" for path, address in addresses.items())


def written_out(count: int) -> str:
    def each(text: str) -> str:
        return "".join(Template(text).substitute(id=number) for number in range(count))

    read, write = each(lines(READ, "Pump$id.")), each(lines(WRITE, "Pump$id."))
    return "models:\n" + each("  Pump$id:\n" + MODEL) + f"{PLC}    read:\n{read}    write:\n{write}"


def with_for_each(_: int) -> str:
    link = f"    link:\n      plc: Plc\n      read:\n{lines(READ)}      write:\n{lines(WRITE)}"
    return f"models:\n  Pump$id:\n    forEach: pumps.csv\n{MODEL}{link}{PLC}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config.yaml")
        for count in map(int, sys.argv[1:] or (1000, 5000)):
            for form in (written_out, with_for_each):
                path.write_text(form(count))
                path.with_name("pumps.csv").write_text("\n".join(["id", *map(str, range(count))]))
                start = time.process_time()
                config = load_config(path)
                loaded = time.process_time()
                check_wiring(config)
                checked = time.process_time()
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
                figures = f"load {loaded - start:.2f} s, check {checked - loaded:.2f} s, peak so far {peak} MB"
                print(f"{count} models, {form.__name__}: {'refused' if config.report.faults else figures}")
                del config


if __name__ == "__main__":
    main()
