"use strict";
// Every picture is the input at each pixel, over some greys. A volume's pictures are cut anew at each move.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const volume = data.volume;
const PLANES = [[1, 2], [0, 2], [0, 1]]; // the axes that run across and up each cut
const NO_VALUE = -32768;
const state = { layer: null, threshold: 0, point: [0, 0, 0], picked: null };
const views = [];

async function unpack(text, Type) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Type(await new Response(stream).arrayBuffer());
}

const apply = (matrix, p) => matrix.map((row) => row[0] * p[0] + row[1] * p[1] + row[2] * p[2] + row[3]);
const number = (value) => String(Number(value.toPrecision(3))).replace("-", "−");
const millimetres = (value) => Number(value.toFixed(volume.step < 1 ? 3 : 1));
const toWorld = (point) => apply(volume.frame, point);
const fromWorld = (p) => [0, 1, 2].map((k) => volume.frame.reduce((sum, row, axis) => sum + row[k] * p[axis], 0));

function cell(grid, i, j, k, outside) {
  const [width, depth, height] = grid.shape;
  const inside = i >= 0 && j >= 0 && k >= 0 && i < width && j < depth && k < height;
  return inside ? grid.values[(i * depth + j) * height + k] : outside;
}

function interpolated(grid, x, y, z) {
  const i = Math.floor(x), j = Math.floor(y), k = Math.floor(z);
  let sum = 0;
  for (let corner = 0; corner < 8; corner++) {
    const a = corner & 1, b = (corner >> 1) & 1, c = corner >> 2;
    const weight = (a ? x - i : 1 - x + i) * (b ? y - j : 1 - y + j) * (c ? z - k : 1 - z + k);
    if (weight) sum += weight * cell(grid, i + a, j + b, k + c, 0);
  }
  return sum;
}

const inputAt = (point) => cell(volume.inputs, ...apply(volume.inputs.fromDrawn, point).map(Math.round), -1);

function valueOf(input) {
  const code = input < 0 ? NO_VALUE : state.layer.codes[input];
  return code === NO_VALUE ? NaN : code * state.layer.unit;
}

// As in the report: with a threshold, each half of the colours runs from it to the map's largest size.
function colourOf(value) {
  const { low, high, stops, unit } = state.layer, least = state.threshold, signed = low === -high;
  if (!((signed ? Math.abs(value) : value) >= least - unit / 2)) return null;
  let place = (value - low) / (high - low);
  if (state.layer.threshold) {
    if (!value) return null;
    const gap = 1 / (stops.length - 1), beyond = (Math.abs(value) - least) / (high - least || 1);
    place = 0.5 + Math.sign(value) * (gap + (0.5 - gap) * Math.max(beyond, 0));
  }
  place = Math.min(Math.max(place, 0), 1) * (stops.length - 1);
  const below = Math.min(Math.floor(place), stops.length - 2);
  return stops[below].map((part, k) => part + (place - below) * (stops[below + 1][k] - part));
}

// The place at a share of a plane's width from its left, and of its height from its top.
function placeIn(view, x, y) {
  const point = [...state.point], [across, up] = PLANES[view.cut];
  point[across] = (volume.box[0][across] + volume.box[1][across]) / 2 + (x - 0.5) * volume.window[0];
  point[up] = (volume.box[0][up] + volume.box[1][up]) / 2 - (y - 0.5) * volume.window[1];
  return point;
}

function cut(view) {
  const [rows, columns] = view.shape, corner = placeIn(view, 0, 0), end = placeIn(view, 1, 1);
  view.cross = PLANES[view.cut].map((axis) => (state.point[axis] - corner[axis]) / (end[axis] - corner[axis]));
  view.caption.textContent = `${"xyz"[view.cut]} = ${millimetres(toWorld(state.point)[view.cut])}`.replace("-", "−");
  if (view.at === state.point[view.cut]) return;
  view.at = state.point[view.cut];
  for (let row = 0; row < rows; row++) {
    const ends = [0, 1].map((x) => placeIn(view, x, (row + 0.5) / rows));
    const [a, b] = ends.map((point) => apply(volume.inputs.fromDrawn, point));
    const [c, d] = ends.map((point) => apply(volume.anatomy.fromDrawn, point));
    for (let column = 0; column < columns; column++) {
      const t = (column + 0.5) / columns, pixel = row * columns + column;
      const nearest = (k) => Math.round(a[k] + t * (b[k] - a[k])), exact = (k) => c[k] + t * (d[k] - c[k]);
      view.inputs[pixel] = cell(volume.inputs, nearest(0), nearest(1), nearest(2), -1);
      view.greys[pixel] = 0.85 * interpolated(volume.anatomy, exact(0), exact(1), exact(2));
    }
  }
}

function draw() {
  for (const view of views) {
    if (volume) cut(view);
    const picture = new ImageData(view.shape[1], view.shape[0]);
    view.inputs.forEach((input, pixel) => {
      const colour = colourOf(valueOf(input)), grey = view.greys ? view.greys[pixel] : 225;
      const light = view.light ? view.light[pixel] / 255 : 1;
      for (let k = 0; k < 3; k++) picture.data[4 * pixel + k] = light * (colour ? colour[k] : grey);
      picture.data[4 * pixel + 3] = 255;
    });
    view.canvas.getContext("2d").putImageData(picture, 0, 0);
    view.mark.hidden = !view.cross;
    if (view.cross) view.mark.style.cssText = `--x:${100 * view.cross[0]}%;--y:${100 * view.cross[1]}%`;
  }
  const { low, high } = state.layer;
  const bar = Array.from({ length: 129 }, (_, k) => `rgb(${colourOf(low + (k * (high - low)) / 128) ?? [140, 140, 140]})`);
  byId("bar").style.background = `linear-gradient(90deg,${bar})`;
  [byId("low").textContent, byId("high").textContent] = [low, high].map(number);
  if (volume) {
    const world = toWorld(state.point).map(millimetres);
    world.forEach((value, axis) => (byId("xyz"[axis]).value = value));
    state.picked = { input: inputAt(state.point), name: `${world.join(", ").replaceAll("-", "−")} mm` };
  }
  const value = state.picked && valueOf(state.picked.input);
  byId("readout").textContent = state.picked ? `${state.picked.name}: ${isNaN(value) ? "not in this map" : number(value)}` : "";
}

function moveTo(point) {
  const voxel = apply(volume.inputs.fromDrawn, point).map(Math.round);
  if (volume.planes.length === 1) voxel.forEach((k, axis) => (voxel[axis] = Math.min(Math.max(k, 0), volume.inputs.shape[axis] - 1)));
  state.point = apply(volume.inputs.toDrawn, voxel);
  draw();
}

function pick(view, event) {
  const box = view.canvas.getBoundingClientRect(), within = (share) => Math.min(Math.max(share, 0), 0.9999);
  const x = within((event.clientX - box.left) / box.width), y = within((event.clientY - box.top) / box.height);
  if (volume) return moveTo(placeIn(view, x, y));
  const row = Math.floor(y * view.shape[0]), column = Math.floor(x * view.shape[1]);
  const input = view.inputs[row * view.shape[1] + column];
  const name = data.nodes ? data.nodes[row] + data.link + data.nodes[column] : view.label;
  state.picked = { input, name: data.places && input >= 0 ? `${name}, location ${data.places[input]}` : name };
  views.forEach((other) => (other.cross = other === view ? [x, y] : null));
  draw();
}

function addView(view) {
  const add = (parent, tag, fields) => parent.appendChild(Object.assign(document.createElement(tag), fields));
  const holder = add(byId("pictures"), "div", { className: "cell" }), frame = add(holder, "div", { className: "frame" });
  view.canvas = add(frame, "canvas", { width: view.shape[1], height: view.shape[0], className: data.nodes ? "cells" : "" });
  view.mark = add(frame, "u", {});
  view.sides.forEach((side) => add(frame, "b", { textContent: side }));
  view.caption = add(holder, "span", { textContent: view.label ?? "" });
  view.canvas.onpointerdown = view.canvas.onpointermove = (event) => event.buttons && pick(view, event);
  views.push(view);
}

function setThreshold(value) {
  state.threshold = byId("slider").value = value;
  byId("threshold").value = Number(value.toPrecision(3));
}

async function choose(index) {
  const layer = data.layers[index];
  if (typeof layer.codes === "string") layer.codes = await unpack(layer.codes, Int16Array);
  layer.stops = layer.colours.map((colour) => [1, 3, 5].map((k) => parseInt(colour.slice(k, k + 2), 16)));
  state.layer = layer;
  byId("layer").value = index;
  Object.assign(byId("slider"), { min: layer.low === -layer.high ? 0 : layer.low, max: layer.high });
  setThreshold(layer.threshold || Number(byId("slider").min));
}

function strongestPlace() {
  const { codes, low, high } = state.layer, size = (k) => (low === -high && codes[k] !== NO_VALUE ? Math.abs(codes[k]) : codes[k]);
  const voxel = volume.inputs.values.indexOf(codes.reduce((best, _, k) => (size(k) > size(best) ? k : best), 0));
  const [, depth, height] = volume.inputs.shape;
  return apply(volume.inputs.toDrawn, [Math.floor(voxel / height / depth), Math.floor(voxel / height) % depth, voxel % height]);
}

async function startVolume() {
  let count = 0;
  volume.anatomy.values = await unpack(volume.anatomy.values, Uint8Array);
  volume.inputs.values = Int32Array.from(await unpack(volume.inputs.values, Uint8Array), (kept) => (kept ? count++ : -1));
  const shape = [1 / volume.aspect, volume.aspect].map((share) => Math.round(400 * Math.min(share, 1)));
  for (const plane of volume.planes) {
    addView({ ...plane, shape, inputs: new Int32Array(shape[0] * shape[1]), greys: new Uint8Array(shape[0] * shape[1]) });
  }
  for (const axis of "xyz") byId(axis).onchange = () => moveTo(fromWorld([..."xyz"].map((id) => Number(byId(id).value))));
  for (const peak of data.peaks) {
    const button = byId("peaks").appendChild(document.createElement("button"));
    button.textContent = peak.label;
    button.onclick = async () => {
      if (state.layer.output !== peak.output) await choose(Math.max(0, data.layers.findIndex((layer) => layer.output === peak.output)));
      moveTo(fromWorld(peak.place));
    };
  }
  state.point = strongestPlace();
}

async function startPlates() {
  if (data.places) data.places = await unpack(data.places, Int32Array);
  for (const plate of data.plates) {
    plate.inputs = await unpack(plate.inputs, Int32Array);
    for (const name of ["greys", "light"]) plate[name] &&= await unpack(plate[name], Uint8Array);
    addView(plate);
  }
}

async function start() {
  data.layers.forEach((layer, index) => byId("layer").add(new Option(layer.title, index)));
  await choose(0);
  await (volume ? startVolume() : startPlates());
  byId("pictures").append(byId("bar").parentNode);
  byId("pictures").classList.toggle("one", views.length === 1);
  byId("layer").onchange = (event) => choose(event.target.value).then(draw);
  byId("slider").oninput = byId("threshold").onchange = (event) => {
    setThreshold(Number(event.target.value));
    draw();
  };
  draw();
}

start().catch((error) => (byId("readout").textContent = `This browser cannot show the maps (${error}).`));
