"""Runs Yosys and OpenSTA on one cell library, and measures that library's own two yardsticks."""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Restructuring for depth would shorten a PE's path by a twentieth, and take eight times as long.
FOR_SPEED = "strash; &get -n; &b; &nf; &put; topo; buffer -p -N 6; upsize; dnsize"
FOR_AREA = "strash; amap -m"

YARDSTICKS = """\
module inverter (input a, output y); assign y = ~a; endmodule
module nand2 (input a, b, output y); assign y = ~(a & b); endmodule
"""

# Any period does, since a path is the period less its slack.
PERIOD = 1000
LIST_PATHS = """\
foreach path [find_timing_paths -path_delay max -group_count 20000 -sort_by_slack] {
    puts "path [get_property $path slack] [get_full_name [get_property $path startpoint]]\
 [get_full_name [[$path vertex] pin]]"
}
report_checks -path_delay max -digits 3 -fields {fanout}
"""


class ToolError(Exception):
    pass


@dataclass
class TimingPath:
    delay: float  # in the library's unit, with the clock-to-output and set-up times
    start: str
    end: str


class Tools:
    """Works in one folder, where it leaves every script and log. Names in scripts are relative."""

    def __init__(self, yosys: str, sta: str, liberty: Path, folder: Path) -> None:
        self.programs = {"yosys": yosys, "sta": sta}
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(liberty, folder / "cells.lib")
        self.write("speed.abc", FOR_SPEED)
        self.write("area.abc", FOR_AREA)
        self.write("yardsticks.v", YARDSTICKS)
        self.yosys(
            "yardsticks",
            """read_liberty -lib cells.lib; read_verilog yardsticks.v; techmap
            abc -liberty cells.lib -script +strash;map,-a; opt_clean
            tee -o yardsticks.json stat -json -liberty cells.lib; json -o inverter.json inverter""",
        )
        self.nand2_area = self.areas("yardsticks.json")["nand2"]
        (self.inverter,) = self.read("inverter.json")["modules"]["inverter"]["cells"].values()
        self.fo4_delay = (self.chain_delay(12) - self.chain_delay(4)) / 8

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text + "\n")

    def read(self, name: str) -> Any:
        return json.loads((self.folder / name).read_text())

    def run(self, tool: str, step: str, *arguments: str) -> str:
        program = shutil.which(self.programs[tool])
        if not program:
            raise ToolError(f"there is no {self.programs[tool]}; run ./bootstrap synthesis")
        log = self.folder / f"{step}.log"
        with log.open("w") as file:
            command = [str(Path(program).absolute()), *arguments]
            done = subprocess.run(command, cwd=self.folder, stdout=file, stderr=file, check=False)
        text = log.read_text(errors="replace")
        # OpenSTA goes on past a cell that it lacks, and would leave out the paths through it.
        cause = re.search(
            r"^.*(\berror:|black box|does not match).*", text, re.IGNORECASE | re.MULTILINE
        )
        if done.returncode or (cause and tool == "sta"):
            raise ToolError(f"{tool} failed; see {log}\n{cause[0] if cause else ''}")
        return text

    def yosys(self, step: str, script: str) -> None:
        self.write(f"{step}.ys", script)
        self.run("yosys", step, "-s", f"{step}.ys")

    def areas(self, statistics: str) -> dict[str, float]:
        """Each module's area, with its submodules', from what `stat -json` wrote."""
        modules = self.read(statistics)["modules"]
        return {name.lstrip("\\"): each.get("area", 0.0) for name, each in modules.items()}

    def paths(self, step: str, netlist: str, top: str) -> list[TimingPath]:
        """The longest path to each register and output, the longest of all first."""
        self.write(
            f"{step}.tcl",
            f"""read_liberty cells.lib; read_verilog {netlist}; link_design {top}
create_clock -name clock -period {PERIOD} [get_ports clock]
set_input_delay 0 -clock clock [delete_from_list [all_inputs] [get_ports clock]]
set_output_delay 0 -clock clock [all_outputs]
{LIST_PATHS}""",
        )
        log = self.run("sta", step, "-no_splash", "-exit", f"{step}.tcl")
        found = re.findall(r"^path (\S+) (\S+) (\S+)$", log, re.MULTILINE)
        if not found:
            raise ToolError(f"sta found no path; see {self.folder / step}.log")
        return [TimingPath(PERIOD - float(slack), start, end) for slack, start, end in found]

    def chain_delay(self, stages: int) -> float:
        """Of so many inverters in a row, each of which drives four."""
        pins = {way: pin for pin, way in self.inverter["port_directions"].items()}
        lines = [f"module chain (clock, n0, n{stages}); input clock, n0; output n{stages};"]
        for stage in range(stages):
            for copy, output in enumerate([f"n{stage + 1}", "", "", ""]):
                lines.append(
                    f"{self.inverter['type']} i{stage}_{copy}"
                    f" (.{pins['input']}(n{stage}), .{pins['output']}({output}));"
                )
        self.write("chain.v", "\n".join([*lines, "endmodule"]))
        return self.paths("chain", "chain.v", "chain")[0].delay
