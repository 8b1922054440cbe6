"""Gives the area of each block of the core, and its longest paths: `make synthesis`.

All PEs are the same, so one is synthesised. The gates are mapped twice: block by block for area,
and then with the blocks flattened together for speed, since paths run through several. SRAMs
have no area, and are registers to timing. There are no wires and no clock tree.
"""

import argparse
import json
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from tools import TimingPath, ToolError, Tools

MOST_FO4 = 80
PRODUCTS_OF_A_PE = 16
SHOWN_PATHS = 12
# Their size goes with the number of rows.
ROW_BLOCKS = ("load_engine", "store_engine", "ocm")


def elaborate(tools: Tools, sources: list[Path], top: str, parameters: list[str]) -> list[str]:
    """Returns the modules, which are one for each instance and are called TYPE$PATH."""
    copies = tools.folder / "sources"
    copies.mkdir(exist_ok=True)
    for source in sources:
        shutil.copyfile(source, copies / source.name)
    tools.yosys(
        "elaborate",
        f"""read_slang --best-effort-hierarchy --relax-enum-conversions --top {top} \
            --blackboxed-module sram_1p --blackboxed-module sram_2p \
            {" ".join(f"-G {each}" for each in parameters)} \
            {" ".join(f"sources/{source.name}" for source in sources)}
        tee -o modules.txt ls; write_rtlil elaborated.il""",
    )
    return re.findall(r"^  (\S+)$", (tools.folder / "modules.txt").read_text(), re.MULTILINE)


def name_blocks(modules: list[str], top: str) -> dict[str, str]:
    """Plain names for the modules directly within the core, for one PE and for those within it."""
    pe = next((module for module in modules if module.startswith("pe$")), None)
    names = {pe: "pe"} if pe else {}
    for module in modules:
        owner, _, instance = module.partition("$")[2].rpartition(".")
        if owner == top:
            names[module] = instance
        elif pe and owner == pe.partition("$")[2]:
            names[module] = f"pe.{instance}"
    return names


def make_gates(tools: Tools, blocks: dict[str, str], top: str) -> None:
    renames = "\n".join(
        f"rename {module} {name}; chtype -map {module} {name}; setattr -mod -set keep_hierarchy 1 {name}"
        for module, name in blocks.items()
    )
    tools.yosys(
        "gates",
        f"""read_rtlil elaborated.il
        {renames}
        chtype -set pe t:pe$*
        synth -top {top} -flatten -noabc -noshare -nofsm -run :fine
        opt -fast -full; memory_map; opt_expr -mux_undef; opt_clean
        techmap -map +/techmap.v -map +/choices/sklansky.v
        # One round: ABC does the rest, and much sooner.
        opt_expr; opt_merge; opt_dff; opt_clean
        write_rtlil gates.il""",
    )


def map_for_area(tools: Tools) -> dict[str, float]:
    tools.yosys(
        "area",
        """read_rtlil gates.il; read_liberty -lib cells.lib; dfflibmap -liberty cells.lib
        abc -liberty cells.lib -script area.abc; opt_clean
        tee -o area.json stat -json -liberty cells.lib""",
    )
    return tools.areas("area.json")


def buffer_broadcasts(array: dict[str, Any]) -> None:
    """ABC sees only the pins in one module. A buffer before each PE makes it build the trees."""
    pins = [
        bits
        for cell in array["cells"].values()
        if cell["type"] == "pe"
        for port, bits in cell["connections"].items()
        if port != "clock" and cell["port_directions"][port] == "input"
    ]
    nets = (net for wire in array["netnames"].values() for net in wire["bits"])
    last_net = max(net for net in nets if isinstance(net, int))
    for bits in pins:
        for place, net in enumerate(bits):
            if isinstance(net, int):
                last_net = bits[place] = last_net + 1
                connections = {"A": [net], "Y": [last_net]}
                array["cells"][f"$buffer{last_net}"] = {
                    "type": "$_BUF_",
                    "connections": connections,
                }


def map_for_speed(tools: Tools, top: str, has_array: bool) -> dict[str, float]:
    """Writes timed.v. Timing all PEs would only repeat the paths, so it has three."""
    tools.yosys(
        "flatten",
        f"""read_rtlil gates.il; read_liberty -lib cells.lib
        setattr -mod -unset keep_hierarchy; setattr -mod -set keep_hierarchy 1 pe array
        flatten; opt_expr; opt_clean; hierarchy -top {top}; rename -wire -suffix _reg t:$_*DFF*
        dfflibmap -liberty cells.lib; write_rtlil flat.il; json -o array.json array""",
    )
    buffered = spare = ""
    if has_array:
        design = tools.read("array.json")
        array = design["modules"]["array"]
        buffer_broadcasts(array)
        tools.write("array.json", json.dumps(design))
        pes = sorted(name for name, cell in array["cells"].items() if cell["type"] == "pe")
        buffered = "delete array; read_json array.json"
        spare = "\n".join(f"delete array/c:{re.sub(r'[][]', '?', pe)}" for pe in pes[2:-1])
    shutil.copyfile(Path(__file__).with_name("srams.v"), tools.folder / "srams.v")
    tools.write("speed.constraints", f"set_driving_cell {tools.inverter['type']}")
    tools.yosys(
        "speed",
        f"""read_rtlil flat.il; {buffered}
        abc -liberty cells.lib -constr speed.constraints -script speed.abc; opt_clean -purge
        tee -o speed.json stat -json -liberty cells.lib
        techmap -autoproc -map srams.v t:sram_*; dfflibmap -liberty cells.lib
        splitnets; opt_clean -purge
        {spare}
        write_verilog -noattr -noexpr -nohex -nodec -simple-lhs timed.v""",
    )
    return tools.areas("speed.json")


def print_areas(small: dict[str, float], fast: dict[str, float], top: str) -> None:
    print(f"\n{'Block':<24}{'NAND2 equivalents':>18}")
    for name in sorted(small, key=lambda name: (name == top, name.startswith("pe"), name)):
        print(f"{name:<24}{small[name]:>18,.0f}")
    for name in dict.fromkeys(("pe", top)):
        if name in fast:
            print(f"{name + ', for speed':<24}{fast[name]:>18,.0f}")


def print_technology(small: dict[str, float], fast: dict[str, float], rows: int, pes: int) -> None:
    """The mapping for speed is shared out in the proportions of the one for area."""
    macs = fast["pe"] * small["pe.mac"] / small["pe"]
    rest = fast["gpnpu_core"] - fast["array"]
    lanes = rest * sum(small[name] for name in ROW_BLOCKS) / (small["gpnpu_core"] - small["array"])
    print("\nFor a technology file:")
    print(f"pe_gates = {fast['array'] / pes - macs:.0f}")
    print(f"mac_gates = {macs / PRODUCTS_OF_A_PE:.0f}")
    print(f"row_gates = {lanes / rows:.0f}")
    print(f"control_gates = {rest - lanes:.0f}")


def register_of(pin: str) -> str:
    """Without the indices, so that a register's bits and a block's copies count once."""
    return re.sub(r"\\|_reg\b|\[\d+\\?\]|/\w+$", "", pin)


def print_paths(tools: Tools, top: str) -> float:
    longest: dict[str, TimingPath] = {}
    for path in tools.paths("timing", "timed.v", top):
        longest.setdefault(register_of(path.end), path)
    print(f"\n{'FO4':>5}  Longest paths; {tools.folder / 'timing.log'} ends with the first in full")
    for end, path in list(longest.items())[:SHOWN_PATHS]:
        print(f"{path.delay / tools.fo4_delay:>5.1f}  {register_of(path.start)} -> {end}")
    return next(iter(longest.values())).delay / tools.fo4_delay


def synthesise(given: argparse.Namespace) -> float:
    tools = Tools(given.yosys, given.sta, given.liberty, given.folder)
    print(f"{given.liberty.name}: NAND2 area {tools.nand2_area:g}, FO4 delay {tools.fo4_delay:.4g}")
    sys.stdout.flush()
    is_core = given.top == "gpnpu_core"
    sources = [given.package, *(given.files.parent / n for n in given.files.read_text().split())]
    modules = elaborate(tools, sources, given.top, given.G if is_core else [])
    make_gates(tools, name_blocks(modules, given.top), given.top)
    small, fast = (
        {name: area / tools.nand2_area for name, area in areas.items()}
        for areas in (map_for_area(tools), map_for_speed(tools, given.top, is_core))
    )
    print_areas(small, fast, given.top)
    if is_core:
        shape = dict(each.split("=") for each in given.G)
        print_technology(
            small, fast, int(shape["ROWS"]), int(shape["ROWS"]) * int(shape["COLUMNS"])
        )
    return print_paths(tools, given.top)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path, help="the generated isa_pkg.sv")
    parser.add_argument("files", type=Path, help="the list of the core's sources")
    parser.add_argument("-G", action="append", default=[], help="a parameter of the core")
    parser.add_argument("--top", default="gpnpu_core", help="a module to synthesise alone")
    parser.add_argument("--liberty", type=Path, required=True)
    parser.add_argument("--folder", type=Path, required=True, help="for scripts, logs and netlists")
    parser.add_argument("--yosys", default="yosys")
    parser.add_argument("--sta", default="sta")
    try:
        longest = synthesise(parser.parse_args())
    except (ToolError, OSError) as error:
        sys.exit(f"synthesis: {error}")
    if longest > MOST_FO4:
        sys.exit(f"synthesis: the longest path is {longest:.1f} FO4, over the {MOST_FO4} allowed")


if __name__ == "__main__":
    main()
