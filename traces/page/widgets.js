// The parts that the report is built from: numbers, elements, tooltips, sortable tables and charts.
// Text only ever enters the page as a text node, so a name can never become markup.

const CATEGORIES = ["compute", "mac", "data_array", "data_ocm", "data_external"];

const count = (value) => (value == null ? "" : Math.round(value).toLocaleString("en-US"));
const percent = (value) => (value == null || !isFinite(value) ? "" : value.toFixed(1) + "%");
const precise = (value) => (value == null ? "" : String(Number(value.toPrecision(4))));
const sum = (rows, column) => rows.reduce((total, row) => total + row[column], 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), -Infinity);
const smallest = (values) => values.reduce((least, value) => Math.min(least, value), Infinity);

function scaled(value, step, units) {
    let unit = 0;
    for (; value >= step - 0.5 && unit < units.length - 1; unit++) value /= step;
    return Number(value.toPrecision(3)) + units[unit];
}
const short = (value) => scaled(value, 1000, ["", "k", "M", "G", "T"]);
const bytes = (value) => scaled(value, 1024, [" B", " kB", " MB", " GB"]);

function fill(node, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) {
        if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
        else if (name === "tip") attachTooltip(node, () => value);
        else node.setAttribute(name, value);
    }
    for (const child of children.flat(Infinity)) if (child != null && child !== false) node.append(child);
    return node;
}
const html = (tag, attributes = {}, ...children) =>
    fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
    fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const section = (id, title, explanation, ...children) =>
    html("section", { id }, html("h2", {}, title), html("p", {}, explanation), ...children);

// Each figure is [label, value, note].
const figures = (list) =>
    html("div", { class: "figures" }, list.filter(Boolean).map(([label, value, note]) =>
        html("div", { class: "figure" },
            html("span", {}, label), html("b", {}, value), html("small", {}, note))));

// `describe` gives the text for a pointer event, or nothing.
function attachTooltip(node, describe) {
    const tooltip = document.getElementById("tooltip");
    node.addEventListener("pointerleave", () => (tooltip.hidden = true));
    node.addEventListener("pointermove", (event) => {
        const text = describe(event);
        tooltip.hidden = !text;
        tooltip.textContent = text;
        const left = Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 24);
        const top = Math.min(event.clientY + 14, innerHeight - tooltip.offsetHeight - 8);
        tooltip.style.left = Math.max(left, 0) + "px";
        tooltip.style.top = top + "px";
    });
}

// Each column is [heading, key, format]; one with a format is a number. Where `open` is given, a
// row opens into what it returns.
function table(columns, rows, open) {
    const groups = rows.map((row) => ({ row, body: tableRow(columns, row, open) }));
    const headings = columns.map(([heading, key, format]) => {
        const sort = () => {
            const was = cell.getAttribute("aria-sort");
            const descending = was ? was === "ascending" : Boolean(format);
            for (const other of headings) other.removeAttribute("aria-sort");
            cell.setAttribute("aria-sort", descending ? "descending" : "ascending");
            const compare = format
                ? (a, b) => (a ?? -Infinity) - (b ?? -Infinity)
                : (a, b) => String(a ?? "").localeCompare(b ?? "", "en", { numeric: true });
            groups.sort((a, b) => (descending ? -1 : 1) * compare(a.row[key], b.row[key]));
            for (const group of groups) node.append(group.body);
        };
        const cell = html("th", { class: format ? "number" : "", ...pressable(sort) }, heading);
        return cell;
    });
    const node = html("table", {}, html("thead", {}, html("tr", {}, headings)),
        groups.map((group) => group.body));
    return html("div", { class: "scroll" }, node);
}

const pressable = (action) => ({
    tabindex: 0,
    onclick: action,
    onkeydown: (event) => event.key === "Enter" && action(),
});

function tableRow(columns, row, open) {
    const cells = columns.map(([, key, format], index) =>
        format
            ? html("td", { class: "number" }, format(row[key]))
            : html("td", index ? {} : { class: "name", title: row[key] ?? "" }, row[key]));
    const line = html("tr", {}, cells);
    const body = html("tbody", {}, line);
    const toggle = () => {
        const wasOpen = body.children.length > 1;
        line.setAttribute("aria-expanded", !wasOpen);
        if (wasOpen) body.lastChild.remove();
        else body.append(html("tr", { class: "detail" },
            html("td", { colspan: columns.length }, open(row))));
    };
    if (open) {
        fill(line, { class: "region", "aria-expanded": false, ...pressable(toggle) }, []);
        row.line = line;
    }
    return body;
}

function roundTicks(low, high, wanted) {
    const rough = (high - low) / wanted;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    const ticks = [];
    for (let i = Math.ceil(low / step); i * step <= high; i++) ticks.push(i * step);
    return ticks;
}

// An axis maps a value to a fraction of its length.
const linearAxis = (label, high, format, ticks = roundTicks(0, high, 5)) =>
    ({ label, format, ticks, place: (value) => value / high });

function logAxis(label, low, high, format, base = 10) {
    const first = Math.floor(Math.log(low) / Math.log(base));
    const steps = Math.max(Math.ceil(Math.log(high) / Math.log(base)) - first, 1);
    const ticks = Array.from({ length: steps + 1 }, (_, i) => base ** (first + i));
    const place = (value) => (Math.log(value) / Math.log(base) - first) / steps;
    return { label, format, ticks, place };
}

// `draw` gets the functions from values to coordinates, and returns the marks.
function chart(xAxis, yAxis, draw, width = 560, height = 300) {
    const [left, right, top, bottom] = [52, width - 16, 24, height - 36];
    const x = (value) => left + xAxis.place(value) * (right - left);
    const y = (value) => bottom - yAxis.place(value) * (bottom - top);
    return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" },
        xAxis.ticks.map((tick) => [
            svg("line", { class: "grid", x1: x(tick), x2: x(tick), y1: top, y2: bottom }),
            svg("text", { x: x(tick), y: bottom + 15, "text-anchor": "middle" }, xAxis.format(tick)),
        ]),
        yAxis.ticks.map((tick) => [
            svg("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
            svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, yAxis.format(tick)),
        ]),
        svg("text", { x: right, y: height - 3, "text-anchor": "end" }, xAxis.label),
        svg("text", { x: 0, y: 11 }, yAxis.label),
        draw(x, y));
}
