// The report's sections, top to bottom, from the document that traces/html.c gathers.

const { run, study, tables: packed } = JSON.parse(document.getElementById("data").textContent);
const tables = Object.fromEntries(Object.entries(packed).map(([name, { columns, rows }]) =>
    [name, rows.map((row) => Object.fromEntries(columns.map((column, i) => [column, row[i]])))]));
const [machine] = tables.machine;
const programName = run.program?.split("/").at(-1) ?? "A program";

const regions = new Map(run.regions.map((region) => [region.region_index, region]));
for (const region of run.regions) Object.assign(region, { cores: [], instructions: [], plan: {} });
for (const row of tables.counters) regions.get(row.region_index).cores.push(row);
// A warm step passes over some of its program's regions.
for (const row of tables.plans) if (regions.has(row.region_index)) regions.get(row.region_index).plan = row;
for (const row of tables.instructions) regions.get(row.region_index).instructions.push(row);
for (const region of run.regions) {
    region.share = (100 * region.total) / run.total_cycles;
    region.excess = region.total - region.lower_bound;
}

const LIMITS = { mac: "MAC", alu: "ALU", ocm: "OCM bandwidth", external: "external bandwidth" };
const STALLS = {
    stall_result: "a result", stall_branch: "a branch", stall_scalar_load: "a scalar load",
    stall_bus: "the bus", stall_array_dma: "array DMA", stall_external_dma: "external DMA",
    stall_fetch: "instruction fetch", stall_barrier: "a barrier",
};
const ENERGIES = ["arithmetic", "control", "register", "lrm", "ocm", "external", "leakage"];
const MIX = ["scalar", "control", "dma", "mac", "alu", "lrm", "neighbour"];

function describeRegion(region) {
    const lines = CATEGORIES.filter((name) => region[name])
        .map((name) => `${name}: ${count(region[name])} (${percent((100 * region[name]) / region.total)})`);
    if (region.limited_by)
        lines.push(`lower bound: ${count(region.lower_bound)}, by ${LIMITS[region.limited_by]}`);
    return [region.region, ...lines].join("\n");
}

function openRegion(region) {
    if (region.line.getAttribute("aria-expanded") === "false") region.line.click();
    region.line.scrollIntoView({ behavior: "smooth", block: "center" });
}

function headline() {
    const cores = run.cores > 1 ? `, ${run.cores} cores` : "";
    return [
        html("header", {},
            html("h1", {}, `${programName} on ${run.machine}${cores}`),
            html("p", {}, [`Run ${run.id}`, run.input, `program ${run.program_hash.slice(0, 12)}`]
                .filter(Boolean).join(" · ")),
            !run.calibrated &&
                html("p", { class: "warning" }, "Compiled without calibration: it has cycles, but no outputs.")),
        figures([
            [run.warm ? "Warm cycles" : "Cycles", count(run.total_cycles), `${precise(run.latency_ms)} ms at ${machine.clock_freq_ghz} GHz`],
            ["Runs a second", count(run.runs_a_second),
                run.inferences > 1 ? `of ${run.inferences} inputs each` : `${short(run.instructions)} instructions each`],
            ["MAC utilisation", percent(run.utilisation_percent), `${short(run.useful_macs)} useful MACs`],
            run.limited_by && ["Lower bound", count(run.lower_bound), `set by ${LIMITS[run.limited_by]}`],
            ["External traffic", bytes(run.external_read_bytes + run.external_write_bytes),
                `${bytes(run.external_write_bytes)} of it written`],
            run.technology
                ? ["Energy, roughly", `${precise(run.energy_uj)} µJ`,
                    `${precise(run.power_mw)} mW on ${precise(run.area_mm2)} mm², ${run.technology}`]
                : ["Energy", short(run.energy), "relative, of moving data"],
        ]),
    ];
}

const stepsSection = () => run.steps &&
    section("steps", "Cold and warm steps",
        `The rest of this page is about step ${run.step} of its stream, which is ${run.warm ? "warm" : "cold"}.`,
        table([["start", "start"], ["steps", "steps", count], ["least cycles", "least_cycles", count],
            ["mean", "mean_cycles", count], ["most", "most_cycles", count], ["ms", "latency_ms", precise],
            ["µJ", "energy_uj", precise], ["latest run", "run_id", count]],
            run.steps.map((row) => ({ ...row, start: row.warm ? "warm" : "cold" }))));

const stack = (row, full) => CATEGORIES.map((name) =>
    html("div", { style: `width: ${(100 * row[name]) / full}%; background: var(--${name})` }));

function cyclesSection() {
    const full = largest(run.regions.map((region) => Math.max(region.total, region.lower_bound)));
    const slivers = run.regions.filter((region) => region.total < full / 100);
    const hidden = new Set(slivers.length > 3 ? slivers : []);
    const bar = (region) =>
        html("div", { class: hidden.has(region) ? "bar sliver" : "bar", tip: describeRegion(region),
            onclick: () => openRegion(region) },
            html("span", { class: "name" }, region.region),
            html("div", { class: "stack" }, stack(region, full), region.lower_bound > 0 &&
                html("div", { class: "bound", style: `left: ${(100 * region.lower_bound) / full}%` })),
            html("span", { class: "number" }, count(region.total)));
    return section("cycles", "Where the cycles went",
        "The whole run, then each region in the order in which it ran. The tick marks a region's lower bound." +
            (run.cores > 1 ? " Cycles are those of the mean core." : ""),
        html("div", { class: "stack tall" }, stack(run, run.total_cycles)),
        html("div", { class: "legend" }, CATEGORIES.map((name) =>
            html("span", {}, html("i", { style: `background: var(--${name})` }), `${name} `,
                html("span", {}, `${count(run[name])} · ${percent((100 * run[name]) / run.total_cycles)}`)))),
        html("div", { class: "bars" }, run.regions.map(bar)),
        hidden.size > 0 && html("label", {}, html("input", { type: "checkbox" }),
            ` Show ${hidden.size} short regions too, ${percent(sum(slivers, "share"))} of the run in all`));
}

function operatorsSection() {
    const full = largest(tables.operators.map((row) => row.total));
    const bar = (row) =>
        html("div", { class: "bar", tip: `${row.operator}\n${percent(row.percent)} of the run, ` +
            `${count(row.excess_cycles)} cycles above its lower bounds` },
            html("span", { class: "name" }, `${count(row.regions)} × ${row.operator}`),
            html("div", { class: "stack" }, stack(row, full), row.total > row.excess_cycles &&
                html("div", { class: "bound", style: `left: ${(100 * (row.total - row.excess_cycles)) / full}%` })),
            html("span", { class: "number" }, count(row.total)));
    return tables.operators.length < run.regions.length &&
        section("operators", "By kind of operator",
            "Many short regions can outweigh the longest. A layer includes what is fused with it.",
            html("div", { class: "bars" }, tables.operators.slice(0, 12).map(bar)));
}

// What a region spends its cycles on, besides the work that its bound allows for.
function mainCause(region) {
    const beyond = (name, limit) => region[name] - (region.limited_by === limit ? region.lower_bound : 0);
    const causes = [
        [beyond("mac", "mac"), "MACs on padding or repeated work"],
        [beyond("compute", "alu"), "ALU and scalar work"],
        [region.data_array, "LRM loads, stores and neighbour moves"],
        [beyond("data_ocm", "ocm"), "waiting for OCM"],
        [beyond("data_external", "external"), "waiting for external memory"],
    ];
    return causes.sort((a, b) => b[0] - a[0])[0][1];
}

const headroomSection = () => run.limited_by &&
    section("headroom", "Most to gain", "The regions that are furthest above their lower bounds.",
        html("div", { class: "figures" }, [...run.regions].sort((a, b) => b.excess - a.excess)
            .filter((region) => region.excess > 0).slice(0, 3).map((region) =>
                html("div", { class: "figure link", ...pressable(() => openRegion(region)) },
                    html("div", { class: "name" }, region.region),
                    html("b", {}, `${count(region.excess)} cycles`),
                    html("small", {}, `${percent((100 * region.excess) / run.total_cycles)} of the run, ` +
                        `most of all in ${mainCause(region)}`)))));

function timelineSection() {
    const cores = [...new Set(tables.spans.map((span) => span.core))];
    const lanes = cores.flatMap((core) => timelineLanes(core, tables.spans, tables.transfers, regions));
    const engines = tables.transfers.length
        ? "Each transfer is coloured by the share of it for which the pipeline waited."
        : "The DMA lanes show how busy each engine was over a region; a run with --detail shows every transfer.";
    return section("timeline", "Timeline",
        `The pipeline lane shows each region's mix of categories. ${engines} Drag to zoom, double-click to go back.`,
        new Timeline(lanes, run.total_cycles).canvas);
}

// A roofline against the traffic that feeds the array from OCM: array DMA and the broadcast bus.
function rooflineSection() {
    const busWidth = Number(tables.parameters.find((row) => row.key === "bus_width").value);
    const rate = 2 * machine.array_dma_rate + machine.cores * busWidth;
    const ridge = machine.peak_macs / rate;
    const points = run.regions.filter((region) => region.useful_macs && region.total).map((region) => {
        const traffic = ["load_bytes", "store_bytes", "bus_bytes"].map((key) => sum(region.cores, key));
        return {
            region,
            intensity: region.useful_macs / Math.max(traffic[0] + traffic[1] + traffic[2], 1),
            speed: region.useful_macs / region.total,
        };
    });
    const intensities = [ridge / 2, ridge * 2, ...points.map((point) => point.intensity)];
    const speeds = [machine.peak_macs / 16, machine.peak_macs * 1.01, ...points.map((point) => point.speed)];
    const xAxis = logAxis("useful MACs for each byte between OCM and the array",
        smallest(intensities), largest(intensities), short);
    const yAxis = logAxis("useful MACs a cycle", smallest(speeds), largest(speeds), precise, 4);
    const start = Math.max(xAxis.ticks[0], yAxis.ticks[0] / rate);
    return section("roofline", "Roofline",
        "Each region that multiplies, sized by its cycles, under the limits of the MACs and of OCM's bandwidth.",
        chart(xAxis, yAxis, (x, y) => [
            svg("path", { class: "roof", d: `M${x(start)} ${y(start * rate)} L${x(ridge)} ` +
                `${y(machine.peak_macs)} H${x(xAxis.ticks.at(-1))}` }),
            svg("text", { x: x(ridge) - 8, y: y(machine.peak_macs) - 2, "text-anchor": "end" },
                `peak ${count(machine.peak_macs)}`),
            ...points.map(({ region, intensity, speed }) => svg("circle", {
                cx: x(intensity), cy: y(speed), r: 3.5 + 1.6 * Math.sqrt(region.share),
                tip: `${region.region}\n${precise(speed)} MACs a cycle\n${precise(intensity)} MACs a byte`,
                onclick: () => openRegion(region),
            })),
        ]));
}

// Unlike the roofline, this has the regions that do not multiply too.
function boundsSection() {
    const bounded = run.regions.filter((region) => region.lower_bound > 0 && region.total > 0);
    if (bounded.length === 0) return false;
    const all = bounded.flatMap((region) => [region.lower_bound, region.total]);
    const [xAxis, yAxis] = ["lower bound", "cycles"].map((title) =>
        logAxis(title, smallest(all), largest(all) * 1.01, short));
    const [first, last] = [xAxis.ticks[0], xAxis.ticks.at(-1)];
    return section("bounds", "Cycles against bounds",
        "Every region that has a bound, whatever sets it. The higher above the line, the more there is to gain.",
        chart(xAxis, yAxis, (x, y) => [
            svg("path", { class: "roof", d: `M${x(first)} ${y(first)} L${x(last)} ${y(last)}` }),
            ...bounded.map((region) => svg("circle", {
                cx: x(region.lower_bound), cy: y(region.total), r: 3.5 + 1.6 * Math.sqrt(region.share),
                tip: describeRegion(region), onclick: () => openRegion(region),
            })),
        ]));
}

function memorySection() {
    const used = (span) => regions.get(span.region_index).cores[0].peak_ocm_bytes;
    const spans = tables.spans.filter((span) => span.core === 0);
    const peak = Math.max(largest(spans.map(used)), 0);
    const top = 2 ** Math.ceil(Math.log2(Math.max(peak, 1024)));
    const yAxis = linearAxis("OCM in use, in one core", top, bytes, [0, 1, 2, 3, 4].map((i) => (top * i) / 4));
    return section("memory", "OCM over time",
        `What the compiler's plan holds in each region: at most ${bytes(peak)} of ${bytes(machine.ocm_size)}.`,
        chart(linearAxis("cycle", run.total_cycles, short), yAxis, (x, y) =>
            spans.map((span) => svg("rect", {
                class: "area", x: x(span.start_cycle), width: x(span.end_cycle) - x(span.start_cycle),
                y: y(used(span)), height: y(0) - y(used(span)),
                tip: `${regions.get(span.region_index).region}\n${bytes(used(span))}`,
            }))));
}

// "a result 1,200, the bus 64", largest first.
const listCounts = (entries) => entries.filter(([, value]) => value).sort((a, b) => b[1] - a[1])
    .map(([name, value]) => `${name} ${count(value)}`).join(", ");
const listStalls = (rows) =>
    listCounts(Object.entries(STALLS).map(([key, name]) => [name, sum(rows, key)]));

function regionDetail(region) {
    const all = sum(region.cores, "total");
    const facts = [
        ["Operators", region.operator],
        ["Nodes", region.nodes],
        ["Kernel", region.kernel],
        ["Operands", region.plan.operands],
        ["Plan", region.plan.dataflow && `${region.plan.dataflow}, ${region.plan.tile}` +
            (region.plan.plan_cycles ? `: ${region.plan.plan_cycles}` : "")],
        ["Runners-up", region.plan.runners_up],
        ["Buffers in LRM", region.plan.buffers],
        ["Predicted cycles", region.plan.predicted_cycles > 0 && count(region.plan.predicted_cycles)],
        ["Cycles waiting for", listStalls(region.cores)],
        ["Bank conflicts", region.bank_wait_cycles > 0 && `${count(region.bank_wait_cycles)} cycles added to transfers and accesses`],
        ["Energy", run.technology && ENERGIES.map((name) =>
            `${name} ${precise(sum(region.cores, name + "_uj"))} µJ`).join(", ")],
        ["Instructions", listCounts(MIX.map((name) => [name, sum(region.cores, name + "_count")]))],
        ["DMA", Object.keys(ENGINES).filter((engine) => sum(region.cores, engine + "_bytes")).map((engine) =>
            `${ENGINES[engine]} ${bytes(sum(region.cores, engine + "_bytes"))} in ` +
            `${count(sum(region.cores, engine + "_busy"))} cycles`).join(", ")],
        ["Memory in use", `LRM ${bytes(region.cores[0].peak_lrm_bytes)}, OCM ${bytes(region.cores[0].peak_ocm_bytes)}`],
    ];
    const instructions = region.instructions.map((row) =>
        ({ ...row, share: (100 * row.total) / all, stalls: listStalls([row]) }));
    return [
        facts.filter(([, text]) => text).map(([name, text]) => html("div", {}, html("b", {}, name + ": "), text)),
        region.plan.tile_ir && html("details", { class: "tile-ir" }, html("summary", {}, "Tile IR"),
            html("pre", { class: "code" }, region.plan.tile_ir)),
        html("h3", {}, "Hottest instructions"),
        instructions.length
            ? html("div", { class: "code" }, table([
                ["address", "address"], ["instruction", "instruction"], ["executions", "executions", count],
                ["cycles", "total", count], ["of region", "share", percent], ["waiting for", "stalls"],
            ], instructions))
            : html("p", {}, "Not recorded. Run with --detail to see them."),
    ];
}

const regionsSection = () =>
    section("regions", "Regions", "Click a heading to sort, and a region to see its plan, stalls and hottest instructions.",
        table([
            ["region", "region"], ["cycles", "total", count], ["share", "share", percent],
            ...CATEGORIES.map((name) => [name, name, count]),
            ["MAC use", "utilisation_percent", percent], ["bound", "lower_bound", count],
            ["by", "limited_by"], ["excess", "excess", count],
            ["µJ", "energy_uj", precise], ["mW", "power_mw", count],
        ], run.regions, regionDetail));

const SATURATION_COLUMNS = [["tensor", "tensor"], ["region", "region"], ["values", "saturated_values", count],
    ["SNR left to the outputs", "noise", (noise) => (noise > 0 ? `${count(-10 * Math.log10(noise))} dB` : "")]];

const saturationSection = () => run.saturated > 0 &&
    html("section", { id: "saturation" }, html("h2", { class: "warning" }, "This run saturated"),
        html("p", {}, "Its outputs cannot be trusted. Calibrate on inputs like this one."),
        table(SATURATION_COLUMNS, run.saturations));

const appendix = (title, columns, rows) => rows.length > 0 &&
    html("section", {}, html("details", {}, html("summary", {}, title), table(columns, rows)));

document.title = `${programName}: ${count(run.total_cycles)} ${run.warm ? "warm " : ""}cycles`;
fill(document.querySelector("main"), {}, [
    headline(),
    saturationSection(),
    stepsSection(),
    study && studySection(study),
    cyclesSection(),
    operatorsSection(),
    headroomSection(),
    timelineSection(),
    html("div", { class: "columns" }, rooflineSection(), boundsSection(), memorySection()),
    regionsSection(),
    run.calibrated > 0 && appendix("Outputs", [["output", "output"], ["shape", "shape"], ["minimum", "minimum", precise],
        ["mean", "mean", precise], ["maximum", "maximum", precise]], tables.outputs),
    appendix("Tensors and their formats", [["tensor", "tensor"], ["shape", "shape"], ["type", "type"],
        ["scale", "scale", precise], ["lowest", "range_low", precise], ["highest", "range_high", precise],
        ["of format", "range_percent", percent], ["why this width", "width_reason"]], tables.tensors),
    appendix("Parts of inputs and outputs", [["tensor", "tensor"], ["axis", "axis", count],
        ["from", "first_index", count], ["indices", "index_count", count], ["scale", "scale", precise],
        ["lowest", "format_low", precise], ["highest", "format_high", precise]], tables.parts),
    !run.saturated && appendix("Saturation, too slight to matter", SATURATION_COLUMNS, run.saturations),
    appendix("The machine", [["key", "key"], ["value", "as_typed"]], tables.parameters),
]);
