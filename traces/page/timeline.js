// The timeline: for each core, a lane of regions, one of the pipeline and one for each DMA engine.
// A run may have thousands of transfers, so it is drawn on a canvas. An item of a lane has a start,
// an end, a description, and layers of [colour, share of the lane's height], from the bottom up.

const ENGINES = { load: "OCM → LRM", store: "LRM → OCM", read: "ext. → OCM", write: "OCM → ext." };

// Without recorded transfers, an engine's lane shows how busy it was over each region.
function timelineLanes(core, spans, transfers, regions) {
    const own = spans.filter((span) => span.core === core);
    const lane = (name, height, items, make) =>
        ({ name, height, items: items.map((item) => ({ ...item, ...make(item, regions.get(item.region_index)) })) });
    const countersOf = (region) => region.cores.find((row) => row.core === core);
    const during = (item) => `cycles ${count(item.start_cycle)} to ${count(item.end_cycle)}`;

    const engineLane = (engine) => {
        if (!transfers.length)
            return lane(ENGINES[engine], 18, own, (span, region) => {
                const busy = Math.min(countersOf(region)[engine + "_busy"] / countersOf(region).total, 1);
                return {
                    layers: [["solid", busy]],
                    describe: () => `${region.region}\nbusy for ${percent(100 * busy)} of the region`,
                };
            });
        const stall = engine === "load" || engine === "store" ? "data_ocm" : "data_external";
        const items = transfers.filter((row) => row.core === core && row.engine === engine);
        return lane(ENGINES[engine], 18, items, (item, region) => {
            const waited = Math.min(item.wait_cycles / (item.end_cycle - item.start_cycle), 1) || 0;
            return {
                layers: [[stall, waited], ["solid", 1 - waited]],
                describe: () => `${region.region}\n${bytes(item.bytes)} in ${count(item.count)} ` +
                    `transfer${item.count > 1 ? "s" : ""}\n${during(item)}\n` +
                    `the pipeline waited ${count(item.wait_cycles)} cycles`,
            };
        });
    };
    return [
        lane(`core ${core}`, 20, own, (span, region) => ({
            label: region.region,
            layers: [["line", 1]],
            describe: () => `${region.region}\n${during(span)}`,
        })),
        lane("pipeline", 48, own, (span, region) => ({
            layers: CATEGORIES.map((name) => [name, countersOf(region)[name] / countersOf(region).total]),
            describe: () => describeRegion({ ...countersOf(region), region: region.region }),
        })),
        ...Object.keys(ENGINES).map(engineLane),
    ];
}

class Timeline {
    static LEFT = 84;
    static AXIS = 22;

    constructor(lanes, totalCycles) {
        let top = Timeline.AXIS;
        for (const lane of lanes) {
            lane.top = top + (lane.name.startsWith("core") ? 6 : 0);
            top = lane.top + lane.height + 3;
        }
        Object.assign(this, { lanes, totalCycles, height: top, from: 0, to: totalCycles });
        this.canvas = html("canvas", {
            style: `height: ${top}px`,
            onpointerdown: (event) => this.beginDrag(event),
            onpointermove: (event) => this.drag && this.continueDrag(event),
            onpointerup: () => this.endDrag(),
            ondblclick: () => this.show(0, totalCycles),
        });
        attachTooltip(this.canvas, (event) => this.itemAt(event)?.describe());
        // The observer first reports with a frame, which a page that is not shown may never get.
        // The canvas has its width as soon as the running script has put it in the page.
        queueMicrotask(() => this.draw());
        new ResizeObserver(() => this.draw()).observe(this.canvas);
        matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
    }

    get cyclesPerPixel() {
        return (this.to - this.from) / Math.max(this.canvas.clientWidth - Timeline.LEFT, 1);
    }
    xOf(cycle) {
        const x = Timeline.LEFT + (cycle - this.from) / this.cyclesPerPixel;
        return Math.min(Math.max(x, Timeline.LEFT), this.canvas.clientWidth);
    }
    cycleAt(event) {
        const cycle = this.from + (event.offsetX - Timeline.LEFT) * this.cyclesPerPixel;
        return Math.min(Math.max(cycle, this.from), this.to);
    }
    itemAt(event) {
        const lane = this.lanes.findLast((candidate) => candidate.top <= event.offsetY);
        const cycle = this.cycleAt(event);
        return lane?.items.find((item) =>
            item.start_cycle <= cycle && cycle <= item.end_cycle + this.cyclesPerPixel / 2);
    }

    beginDrag(event) {
        this.canvas.setPointerCapture(event.pointerId);
        this.drag = [this.cycleAt(event), this.cycleAt(event)];
    }
    continueDrag(event) {
        this.drag[1] = this.cycleAt(event);
        this.draw();
    }
    endDrag() {
        const [from, to] = (this.drag ?? [0, 0]).sort((a, b) => a - b);
        this.drag = null;
        if (to - from > Math.max(4 * this.cyclesPerPixel, 8)) this.show(from, to);
        else this.draw();
    }
    show(from, to) {
        Object.assign(this, { from, to });
        this.draw();
    }

    draw() {
        this.canvas.width = this.canvas.clientWidth * devicePixelRatio;
        this.canvas.height = this.height * devicePixelRatio;
        const pen = this.canvas.getContext("2d");
        const style = getComputedStyle(this.canvas);
        const colours = Object.fromEntries([...CATEGORIES, "solid", "line", "faint", "ink", "page"]
            .map((name) => [name, style.getPropertyValue("--" + name)]));
        pen.scale(devicePixelRatio, devicePixelRatio);
        pen.font = "11px system-ui, sans-serif";
        pen.textBaseline = "middle";
        pen.fillStyle = colours.faint;
        for (const tick of roundTicks(this.from, this.to, this.canvas.clientWidth / 110)) {
            if (!Number.isInteger(tick)) continue;
            pen.fillRect(this.xOf(tick), 4, 1, Timeline.AXIS);
            pen.fillText(count(tick), this.xOf(tick) + 4, 10);
        }
        for (const lane of this.lanes) this.drawLane(pen, lane, colours);
        if (this.drag) {
            pen.globalAlpha = 0.2;
            pen.fillStyle = colours.ink;
            const [from, to] = this.drag.map((cycle) => this.xOf(cycle));
            pen.fillRect(from, 0, to - from, this.height);
        }
    }

    drawLane(pen, lane, colours) {
        pen.fillStyle = colours.faint;
        pen.fillText(lane.name, 0, lane.top + lane.height / 2);
        pen.fillStyle = colours.page;
        pen.fillRect(Timeline.LEFT, lane.top, this.canvas.clientWidth, lane.height);
        for (const item of lane.items) {
            if (item.end_cycle < this.from || item.start_cycle > this.to) continue;
            const x = this.xOf(item.start_cycle);
            const whole = this.xOf(item.end_cycle) - x;
            const width = whole > 4 ? whole - 1 : Math.max(whole, 0.3);
            let y = lane.top + lane.height;
            for (const [colour, share] of item.layers) {
                y -= share * lane.height;
                pen.fillStyle = colours[colour];
                pen.fillRect(x, y, width, share * lane.height);
            }
            if (item.label && width > 24) {
                pen.save();
                pen.beginPath();
                pen.rect(x, lane.top, width - 3, lane.height);
                pen.clip();
                pen.fillStyle = colours.ink;
                pen.fillText(item.label, x + 4, lane.top + lane.height / 2);
                pen.restore();
            }
        }
    }
}
