// The sections for a study: a detector's evaluation, a classifier's, or a sweep.

const rate = (value) => (value == null ? "" : (100 * value).toFixed(2) + "%");
const cost = (value) => (value == null ? "" : value.toFixed(4));
const shareOf = (label, part, whole, note) => part != null && whole > 0 &&
    [label, rate(part / whole), note ?? `${count(part)} of ${count(whole)}`];
const listed = (title, total, columns, rows) => total > 0 && [
    html("h3", {}, `${title}: ${count(total)}` + (rows.length < total ? `, of which the first ${rows.length}` : "")),
    table(columns, rows),
];

const exceptions = (study) => [
    listed("Saturated, but counted", study.saturated, [["name", "name"], ["tensor", "tensor"]], study.saturations),
    listed("Failed", study.failed, [["name", "name"], ["reason", "failure"]], study.failures),
];

// The inverse of the normal distribution function, within 0.0005 (Abramowitz and Stegun, 26.2.23).
function probit(share) {
    const t = Math.sqrt(-2 * Math.log(Math.min(share, 1 - share)));
    const tail = t - (2.515517 + 0.802853 * t + 0.010328 * t * t) /
        (1 + 1.432788 * t + 0.189269 * t * t + 0.001308 * t ** 3);
    return share < 0.5 ? -tail : tail;
}

// On this scale, scores with normal distributions give a straight line.
function probitAxis(label, ticks) {
    const [low, high] = [ticks[0], ticks.at(-1)];
    const place = (share) =>
        (probit(Math.min(Math.max(share, low), high)) - probit(low)) / (probit(high) - probit(low));
    return { label, ticks, place, format: (share) => `${precise(100 * share)}%` };
}

const legend = (entries) => html("div", { class: "legend" }, entries.filter(Boolean).map(([name, colour]) =>
    html("span", {}, html("i", { style: `background: var(--${colour})` }), name)));

function detChart(scores) {
    const finest = Math.min(1 / Math.max(scores.bonafide, scores.spoofs), 0.01);
    const all = [0.0001, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, ...(scores.eer > 0.3 ? [0.95, 0.99] : [])];
    const ticks = all.slice(Math.max(all.findLastIndex((tick) => tick <= finest), 0));
    const line = (x, y, points, style) => points && svg("path", { class: style,
        d: points.map(([alarms, misses], i) => `${i ? "L" : "M"}${x(alarms)} ${y(misses)}`).join(" ") });
    return html("div", { id: "det" }, html("h3", {}, "DET curve"),
        chart(probitAxis("spoofs accepted", ticks), probitAxis("bona fide trials rejected", ticks), (x, y) => [
            line(x, y, [[0, 0], [1, 1]], "limit"),
            line(x, y, scores.float_curve, "curve float"),
            line(x, y, scores.curve, "curve"),
            svg("circle", { cx: x(scores.eer), cy: y(scores.eer), r: 5, tip: `EER ${rate(scores.eer)}` }),
        ], 560, 380),
        scores.float_curve && legend([["device", "accent"], ["float", "solid"]]));
}

function histogramChart(scores) {
    const { low, bins } = scores.histogram;
    const high = scores.histogram.high > low ? scores.histogram.high : low + 1;
    const edge = (i) => low + ((high - low) * i) / bins.length;
    const kinds = { spoofs: "spoofs", bonafide: "bona fide trials" };
    const top = largest(Object.keys(kinds).flatMap((kind) => bins.map((bin) => bin[kind] / scores[kind])));
    const xAxis = { label: "score", format: precise, ticks: roundTicks(low, high, 6),
        place: (score) => (score - low) / (high - low) };
    const yAxis = linearAxis("share of its kind", 1.05 * top, (share) => `${precise(100 * share)}%`);
    return html("div", { id: "histogram" }, html("h3", {}, "Scores"),
        chart(xAxis, yAxis, (x, y) => [
            ...Object.entries(kinds).flatMap(([kind, name]) => bins.map((bin, i) => bin[kind] > 0 &&
                svg("rect", { class: kind, x: x(edge(i)), width: x(edge(i + 1)) - x(edge(i)),
                    y: y(bin[kind] / scores[kind]), height: y(0) - y(bin[kind] / scores[kind]),
                    tip: `${count(bin[kind])} ${name}\nfrom ${precise(edge(i))} to ${precise(edge(i + 1))}` }))),
            scores.threshold > low && scores.threshold < high && svg("line", { class: "limit",
                x1: x(scores.threshold), x2: x(scores.threshold), y1: y(0), y2: y(1.05 * top) }),
        ], 560, 380),
        legend([["bona fide", "accent"], ["spoof", "solid"]]));
}

const costFigures = (scores) => [
    scores.eer != null && ["Equal error rate", rate(scores.eer),
        scores.float_eer != null ? `float: ${rate(scores.float_eer)}` : "over all attacks"],
    scores.min_tdcf != null && ["min t-DCF", cost(scores.min_tdcf), "with the speaker verifier"],
    scores.min_dcf != null && ["minDCF", cost(scores.min_dcf),
        `actDCF ${cost(scores.act_dcf)}, Cllr ${cost(scores.cllr)}`],
];

function scoreDetails(scores) {
    const columns = [["spoofs", "spoofs", count], ["accepted", "accepted", count], ["EER", "eer", rate],
        ["float EER", "float_eer", rate], ["min t-DCF", "min_tdcf", cost], ["minDCF", "min_dcf", cost],
        ["actDCF", "act_dcf", cost], ["Cllr", "cllr", cost]].filter(([, key]) => scores[key] != null);
    return scores.eer != null && [
        html("div", { class: "columns" }, detChart(scores), histogramChart(scores)),
        scores.attacks.length > 0 &&
            [html("h3", {}, "By attack"), table([["attack", "attack"], ...columns], scores.attacks)],
        scores.codecs.length > 0 && [html("h3", {}, "By codec"),
            table([["codec", "codec"], ["bona fide", "bonafide", count], ...columns], scores.codecs)],
    ];
}

const evaluationSection = (study) =>
    section("study", `Evaluation of ${study.name}`,
        `${count(study.done)} of ${count(study.item_count)} trials, scored by ${study.score_output}.` +
            (study.subset ? ` The figures are those of the subset ${study.subset}.` : ""),
        figures([
            shareOf("Accuracy", study.correct, study.keyed),
            ...costFigures(study),
            shareOf("Agreement with float", study.agreeing, study.compared,
                `mean error ${precise(study.mean_error)}, worst ${precise(study.worst_error)}`),
        ]),
        scoreDetails(study), exceptions(study));

const classificationSection = (study) =>
    section("study", `Classification of ${study.name}`,
        `${count(study.done)} of ${count(study.item_count)} inputs, classified by ${study.score_output}.`,
        figures([
            shareOf("Top-1", study.correct, study.scored),
            shareOf("Top-5", study.in_top5, study.scored),
            shareOf("Float top-1", study.float_correct, study.compared),
            shareOf("Float top-5", study.float_in_top5, study.compared),
            shareOf("Agreement with float", study.agreeing, study.compared),
        ]),
        listed("Flipped", study.compared - study.agreeing, [["input", "input"], ["label", "label"],
            ["class", "class", String], ["float", "float_predicted", String], ["device", "predicted", String]],
            study.flipped),
        exceptions(study));

function frontChart(study, against, label, format) {
    const front = study.fronts.filter((point) => point.against === against);
    const onFront = new Set(front.map((point) => point.position));
    const axis = (name, key, show) =>
        linearAxis(name, 1.05 * largest(study.points.map((point) => point[key])) || 1, show);
    return front.length > 0 && chart(axis(label, against, format), axis("latency, ms", "latency_ms", precise), (x, y) => [
        svg("path", { class: "roof", d: front.map((point, i) =>
            (i ? `H${x(point.cost)} V` : `M${x(point.cost)} `) + y(point.latency_ms)).join(" ") }),
        ...study.points.map((point) => svg("circle", {
            class: onFront.has(point.position) ? "" : "beaten", r: onFront.has(point.position) ? 6 : 4,
            cx: x(point[against]), cy: y(point.latency_ms),
            tip: `${point.settings}\n${precise(point.latency_ms)} ms\n${label}: ${format(point[against])}`,
        })),
    ], 380, 260);
}

const sweepSection = (study) =>
    section("study", `Sweep of ${study.name}`,
        `${count(study.done)} of ${count(study.item_count)} points. The line joins those that no other beats on both axes.`,
        html("div", { class: "columns" }, frontChart(study, "area_mm2", "area, mm²", precise),
            frontChart(study, "energy_uj", "energy, µJ", precise), frontChart(study, "peak_macs", "MACs a cycle", short),
            frontChart(study, "memory_bytes", "LRM and OCM, bytes", short), frontChart(study, "energy", "relative energy", short)),
        html("h3", {}, "How much each parameter matters: slowest over fastest, all else equal"),
        table([["parameter", "key"], ["mean", "mean_ratio", precise], ["largest", "largest_ratio", precise]],
            study.effects),
        html("h3", {}, "Points"),
        table([["run", "run_id", count], ["settings", "settings"], ["cycles", "total_cycles", count],
            ["latency, ms", "latency_ms", precise], ["MACs", "peak_macs", count],
            ["memory", "memory_bytes", bytes], ["relative energy", "energy", short],
            ["mm²", "area_mm2", precise], ["µJ", "energy_uj", precise], ["mW", "power_mw", count]], study.points),
        exceptions(study));

const studySection = (study) =>
    ({ evaluation: evaluationSection, classification: classificationSection, sweep: sweepSection })[study.kind](study);
