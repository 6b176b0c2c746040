// Draws a job's operators on the status page, in layers from top to bottom. It is served inside the page's script.

const BOX_WIDTH = 204, PADDING = 10, LINE_HEIGHT = 17, GAP = 20, LAYER_GAP = 36, SWEEPS = 8, LEAST_SCALE = 0.8;
const mean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;
const isStateful = (operator) => operator.entries != null || operator.late != null;

// An edge that skips layers gets a node of no width in each, so that it passes between the boxes there.
function toLayers(operators) {
  const boxes = new Map(), layers = [], edges = [];
  for (const operator of operators) {
    const level = Math.max(-1, ...operator.parents.map((name) => boxes.get(name).level)) + 1;
    const height = PADDING + LINE_HEIGHT * (isStateful(operator) ? 4 : 3);
    boxes.set(operator.name, { operator, level, width: BOX_WIDTH, height, above: [], below: [] });
  }
  // A branch that joins late starts late.
  for (const box of [...boxes.values()].reverse()) {
    const children = [...boxes.values()].filter(({ operator }) => operator.parents.includes(box.operator.name));
    if (children.length < Math.max(1, box.operator.parents.length)) continue;
    box.level = Math.min(...children.map(({ level }) => level)) - 1;
  }
  const place = (node) => (layers[node.level] ??= []).push(node);
  for (const box of boxes.values()) {
    place(box);
    for (const name of box.operator.parents) {
      const route = [boxes.get(name)];
      while (route.at(-1) !== box) {
        const last = route.at(-1), level = last.level + 1;
        const next = level === box.level ? box : { level, width: 0, height: 0, above: [], below: [] };
        if (next !== box) place(next);
        last.below.push(next);
        next.above.push(last);
        route.push(next);
      }
      edges.push(route);
    }
  }
  return { boxes: [...boxes.values()], layers: layers.filter(Boolean), edges };
}

// Puts each node as near to its `wanted` x as their order allows: neighbours that would overlap move as one.
function spread(layer) {
  const groups = [];
  let offset = 0;
  for (const node of layer) {
    node.offset = offset + node.width / 2;
    offset += node.width + GAP;
    let group = { nodes: [node], shift: node.wanted - node.offset };
    while (groups.at(-1)?.shift > group.shift) {
      const nodes = [...groups.pop().nodes, ...group.nodes];
      group = { nodes, shift: mean(nodes.map((each) => each.wanted - each.offset)) };
    }
    groups.push(group);
  }
  for (const { nodes, shift } of groups) for (const node of nodes) node.x = node.offset + shift;
}

// Moves each node to the middle of its neighbours on one side: those above in even turns, and else those below.
function sweep(layers, turn, mayPass) {
  const [side, order] = turn % 2 ? ["below", [...layers].reverse()] : ["above", layers];
  for (const layer of order) {
    for (const node of layer) node.wanted = node[side].length ? mean(node[side].map(({ x }) => x)) : node.x ?? 0;
    if (mayPass) layer.sort((a, b) => a.wanted - b.wanted);
    spread(layer);
  }
}

function countCrossings(layers) {
  let count = 0;
  for (const layer of layers) {
    const ends = layer.flatMap((node) => node.below.map(({ x }) => x).sort((a, b) => a - b));
    ends.forEach((x, i) => { count += ends.slice(i).filter((later) => later < x).length; });
  }
  return count;
}

// Gives each node its place, in the order that had the fewest crossings.
function arrange(unordered) {
  let layers, fewest = Infinity;
  for (let turn = 0; turn <= SWEEPS; turn++) {
    sweep(unordered, turn, true);
    const crossings = countCrossings(unordered);
    if (crossings < fewest) [layers, fewest] = [unordered.map((layer) => [...layer]), crossings];
  }
  for (let turn = 0; turn <= SWEEPS; turn++) sweep(layers, turn, false);
  const nodes = layers.flat(), left = Math.min(...nodes.map(({ x, width }) => x - width / 2)) - 2;
  let top = 2;
  for (const layer of layers) {
    const bottom = top + Math.max(...layer.map(({ height }) => height));
    for (const node of layer) Object.assign(node, { x: node.x - left, top, bottom });
    top = bottom + LAYER_GAP;
  }
  return { width: Math.max(...nodes.map(({ x, width }) => x + width / 2)) + 2, height: top - LAYER_GAP + 2 };
}

function draw(parent, tag, attributes) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

// Cuts out the middle, as long ids often differ only at one end.
function fitText(element, text) {
  const letters = [...text];
  element.textContent = text;
  for (let kept = letters.length; kept > 2 && element.getComputedTextLength() > BOX_WIDTH - 2 * PADDING;) {
    kept = Math.floor(kept * 0.95);
    element.textContent = `${letters.slice(0, Math.ceil(kept / 2)).join("")}…${letters.slice(-Math.floor(kept / 2)).join("")}`;
  }
}

// Edges meet a box side by side, in the order of where they come from.
function drawEdge(svg, route, edges) {
  const [from, to] = [route[0], route.at(-1)];
  const arriving = edges.filter((other) => other.at(-1) === to).sort((a, b) => a.at(-2).x - b.at(-2).x);
  const port = to.x + BOX_WIDTH * ((arriving.indexOf(route) + 1) / (arriving.length + 1) - 0.5);
  let path = `M${from.x},${from.top + from.height}`;
  for (let i = 1; i < route.length; i++) {
    const [last, next] = [route[i - 1], route[i]], x = next === to ? port : next.x, middle = last.bottom + LAYER_GAP / 2;
    path += `V${last.bottom}C${last.x},${middle} ${x},${middle - 6} ${x},${next.top - 6}`;
  }
  return draw(svg, "path", { class: "edge", d: `${path}m-4,-1l4,6l4,-6z` });
}

function drawBox(svg, { operator, x, top, height }) {
  const group = draw(svg, "g", { class: "operator", role: "listitem", transform: `translate(${x - BOX_WIDTH / 2},${top})` });
  const isEnd = ["input", "send_to", "sink"].includes(operator.kind);
  const title = draw(group, "title", {});
  draw(group, "rect", { width: BOX_WIDTH, height, rx: 6, class: isEnd ? "end" : "" });
  const text = (line, name, at = PADDING) => draw(group, "text", { class: name, x: at, y: LINE_HEIGHT * line + 1 });
  fitText(text(1, "name"), operator.name);
  fitText(text(2, "where"), `${operator.kind} · ${operator.where.split("/").at(-1)}`);
  return {
    title, counts: text(3, "counts"), rate: text(3, "rate", BOX_WIDTH - PADDING),
    entries: text(4, "entries"), late: text(4, "late", BOX_WIDTH - PADDING),
  };
}

function drawGraph(svg, operators) {
  const { boxes, layers, edges } = toLayers(operators), { width, height } = arrange(layers);
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  Object.assign(svg.style, { maxWidth: `${width}px`, minWidth: `${width * LEAST_SCALE}px` });
  const paths = edges.map((route) => ({ from: route[0], path: drawEdge(svg, route, edges) }));
  return boxes.map((box) => ({
    ...drawBox(svg, box), paths: paths.filter(({ from }) => from === box).map(({ path }) => path),
  }));
}

let drawnShape = "", drawnBoxes = [];

// `earlier` are the operators of a status from `seconds` ago.
function showGraph(operators, earlier, seconds) {
  byId("graph-section").hidden = operators.length === 0;
  if (operators.length === 0) return;
  const shape = JSON.stringify(operators.map((each) => [each.name, each.kind, each.where, each.parents, isStateful(each)]));
  if (shape !== drawnShape) [drawnShape, drawnBoxes] = [shape, drawGraph(byId("graph"), operators)];
  const counted = (number, what, format) => (number == null ? "" : `${format(number)} ${what}`);
  operators.forEach((operator, i) => {
    const box = drawnBoxes[i], before = earlier.find(({ name }) => name === operator.name);
    const rate = before && operator.out > before.out ? (operator.out - before.out) / seconds : 0;
    const [shortly, exactly] = [brief.format, whole].map((format) => [
      `${format(operator.in)} in, ${format(operator.out)} out`,
      counted(operator.entries, "stored", format), counted(operator.late, "late", format),
    ]);
    write(box.title, [operator.name, `${operator.kind} at ${operator.where}`, ...exactly].filter(Boolean).join("\n"));
    [box.counts, box.entries, box.late].forEach((element, line) => write(element, shortly[line]));
    write(box.rate, rate ? `${brief.format(rate)}/s` : "");
    box.late.classList.toggle("some", operator.late > 0);
    for (const path of box.paths) path.classList.toggle("flowing", rate > 0);
  });
}
