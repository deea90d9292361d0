import { drawBoxes, hasCamera, newestFrame, startCamera, stopCamera } from "./camera.js";

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const SLIDER_PAUSE_MS = 120;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ARROW_STEP = 0.02;
const NO_CAMERA = "The camera cannot be used. Check that there is one, and that this page may use it.";

let model = null; // What /health says.
let photo = null; // { file, preview, points }. A new photo replaces all three.
let threshold = null; // The slider's value, or null for the model's own thresholds.
let sliderStart = null; // The step that stands for the model's threshold, which may lie between two.
let seed = -1;
let cursor = [0.5, 0.5]; // Where the next point goes, as shares of the image's width and height.
let latest = new AbortController();
let live = null; // Stops the camera, while that is on.

const takes = (option) => model.options.includes(option);

// Requests

class Refusal extends Error {
  constructor(status, body = "") {
    super(body);
    this.status = status;
  }
}

async function request(address, options) {
  const response = await fetch(address, options);
  const body = await response.text();
  options?.signal.throwIfAborted();
  if (!response.ok) throw new Refusal(response.status, body);
  return JSON.parse(body);
}

function query(overlay = true) {
  const pairs = [["overlay", overlay], ["compact", true]];
  if (takes("seed")) pairs.push(["seed", seed]);
  if (threshold !== null) {
    pairs.push(isUniform() ? ["threshold", threshold] : ["threshold_shift", shift().toFixed(6)]);
  }
  for (const { x, y, isExcluded } of photo?.points ?? []) {
    pairs.push([isExcluded ? "exclude" : "point", `${x},${y}`]);
  }
  return new URLSearchParams(pairs);
}

// Brings the page up to date. Each call aborts the one before it, so no late response is shown.
async function update(pause = 0) {
  latest.abort();
  const { signal } = (latest = new AbortController());
  showControls();
  if (!photo && seed < 0) return;
  const post = (address) => request(address, { method: "POST", body: photo?.file, signal });
  try {
    if (photo && !photo.preview) {
      say(`Opening ${photo.file.name}…`);
      if (photo.file.size > model.max_bytes) throw new Refusal(413);
      photo.preview = await post("preview");
      showPhoto();
    }
    if (takes("point") && !photo.points.length) {
      showPhoto();
      return say("Click on an object.");
    }
    // While there is something to click on, each status fits one line, so the image stays in place.
    say(photo?.points.length === 1 ? "Studying the image…" : "Predicting…");
    byId("frame").ariaBusy = true;
    await new Promise((resolve) => setTimeout(resolve, pause));
    showPrediction(await post(`predict?${query()}`));
  } catch (error) {
    if (!signal.aborted) showError(error);
  }
}

// Predicts one frame after another. The server draws only what a browser cannot, such as masks.
async function watch() {
  const { signal } = (live = new AbortController());
  const video = byId("video");
  const drawsHere = ["detection", "classification"].includes(model.task) && !model.has_masks;
  photo = null;
  update();
  showPhoto();
  byId("camera").textContent = "Stop the camera";
  say("Waiting for the camera…");
  try {
    await startCamera(video);
    signal.throwIfAborted();
    byId("overlay").hidden = drawsHere;
    video.hidden = false;
    byId("boxes").hidden = !drawsHere;
    for (;;) {
      const began = performance.now();
      const options = { method: "POST", body: await newestFrame(video), signal };
      const prediction = await request(`predict?${query(!drawsHere)}`, options);
      if (drawsHere) drawBoxes(byId("boxes"), prediction);
      showPicture(prediction.overlay ?? "", prediction, "The model's prediction");
      showScores(prediction);
      say(`${summary(prediction)} (${Math.round(performance.now() - began)} ms)`);
    }
  } catch (error) {
    if (!signal.aborted || !live) stopWatching();
    if (signal.aborted) return;
    if (error instanceof DOMException && error.name !== "AbortError") say(NO_CAMERA, true);
    else showError(error);
  }
}

function stopWatching() {
  live = null;
  stopCamera(byId("video"));
  byId("video").hidden = byId("boxes").hidden = true;
  byId("overlay").hidden = false;
  byId("camera").textContent = "Use the camera";
  showPhoto();
}

// Thresholds

const isUniform = () => !takes("threshold_shift") || byId("uniform").checked;
const shift = () => (threshold ?? model.threshold) - model.threshold;

function thresholdOf(name) {
  const isOwn = !isUniform() && Object.hasOwn(model.class_thresholds, name);
  return clamp((isOwn ? model.class_thresholds[name] : model.threshold) + shift(), 0, 1);
}

function meaningOfThreshold() {
  if (isUniform()) return `Shows what scores above ${(threshold ?? model.threshold).toFixed(2)}.`;
  const names = Object.keys(model.class_thresholds);
  const first = names.slice(0, 5).map((name) => `${name} ${thresholdOf(name).toFixed(2)}`);
  const own = first.join(", ") + (names.length > 5 ? `, and ${names.length - 5} more` : "");
  return `Classes with a threshold of their own: ${own}. The slider moves all by the same amount.`;
}

// What the page shows

function say(text, isError = false) {
  byId("status").textContent = text;
  byId("status").className = isError ? "error" : "";
  byId("retry").hidden = true;
}

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function place(marker, [x, y]) {
  Object.assign(marker.style, { left: `${100 * x}%`, top: `${100 * y}%` });
  return marker;
}

function showControls() {
  if (takes("threshold")) {
    const value = threshold ?? model.threshold;
    byId("threshold").value = value;
    byId("value").textContent = value.toFixed(2);
    byId("meaning").textContent = meaningOfThreshold();
    byId("reset").disabled = threshold === null;
  }
  const points = photo?.points ?? [];
  if (!points.length) byId("include").checked = true;
  byId("undo").disabled = byId("restart").disabled = byId("exclude").disabled = !points.length;
  byId("points").replaceChildren(...points.map(({ x, y, isExcluded }) => {
    const marker = element("div", isExcluded ? "−" : "+");
    marker.classList.toggle("excluded", isExcluded);
    return place(marker, [(x + 0.5) / photo.preview.width, (y + 0.5) / photo.preview.height]);
  }));
}

function showPicture(address, { width, height }, description) {
  Object.assign(byId("overlay"), { src: address, alt: description });
  byId("frame").style.setProperty("--aspect", width / height);
  byId("frame").style.setProperty("--width", width);
  Object.assign(byId("frame"), { hidden: false, ariaBusy: false });
}

// Shows the photo without a prediction, or nothing if it has not been opened.
function showPhoto() {
  for (const id of ["frame", "input", "scores", "details"]) byId(id).hidden = true;
  if (photo?.preview) showPicture(photo.preview.preview, photo.preview, photo.file.name);
}

function showPrediction({ overlay, ...prediction }) {
  showPicture(overlay, prediction, "The model's prediction");
  showScores(prediction);
  showResponse(JSON.stringify(prediction));
  if (model.task === "gan" && photo) { // Its picture takes the photo's place.
    byId("original").src = photo.preview.preview;
    byId("input").hidden = false;
  }
  say(summary(prediction));
}

function summary({ names, probabilities, present }) {
  if (takes("point")) return "Click again to refine it.";
  if (probabilities && !present) return names[0]; // The other names are a classifier's runners-up.
  const counts = new Map();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  const found = [...counts].map(([name, count]) => (count > 1 ? `${count} ${name}` : name));
  if (found.length) return found.join(", ");
  if (model.task === "gan") return "Generated by the model.";
  return takes("threshold") ? "Nothing found. Try a lower threshold." : "No objects found.";
}

function showScores({ names, scores, probabilities, present }) {
  // A multi-label classifier names every class that is present, the likeliest first.
  if (present) scores = probabilities.filter((_, label) => present[label]).sort((a, b) => b - a);
  byId("scores").hidden = !(scores && names.length);
  if (!scores) return;
  byId("rows").replaceChildren(...names.map((name, index) => {
    const numbers = [scores[index], ...(takes("threshold") ? [thresholdOf(name)] : [])];
    const row = element("tr", "");
    row.append(element("td", name), ...numbers.map((each) => element("td", each.toFixed(2))));
    return row;
  }));
}

function showResponse(text) {
  byId("json").textContent = text;
  byId("details").hidden = !text;
}

function showError(error) {
  showPhoto();
  say(explanation(error), true);
  showResponse(error instanceof Refusal ? error.message : "");
  byId("retry").hidden = [400, 413].includes(error.status);
}

function explanation({ status }) {
  const name = photo?.file.name;
  if (status === 400 && photo && !photo.preview) {
    return `${name} is damaged, or is not an image that this model can read. Choose another.`;
  }
  if (status === 413 && photo) {
    const limits = `${model.max_bytes / 2 ** 20} MB and ${model.max_pixels / 1e6} megapixels`;
    return `${name} is too large. Choose a smaller copy, of up to ${limits}.`;
  }
  if (status === 403) {
    const flag = `--allowed_hosts=${location.hostname}`;
    return `The server does not know this address. Whoever runs it can allow it with ${flag}.`;
  }
  if (status === 408) return "The image took too long to send. Check your connection.";
  if (status === 503) return "The server is busy. Wait a moment.";
  if (status) return "Something went wrong on the server.";
  return "The server cannot be reached. Check your connection, and that it is still running.";
}

// What the user does

function choose(file) {
  if (!file || !model || takes("seed")) return;
  endCamera();
  photo = { file, preview: null, points: [] };
  showPhoto();
  update();
}

function endCamera() {
  live?.abort();
  stopWatching();
  say("");
}

function moveCursor(shares) {
  cursor = shares.map((each) => clamp(each, 0, 1));
  place(byId("cursor"), cursor);
}

function addPoint(isShifted) {
  const [x, y] = cursor;
  const { width, height } = photo.preview;
  photo.points.push({
    x: Math.min(Math.floor(x * width), width - 1),
    y: Math.min(Math.floor(y * height), height - 1),
    isExcluded: photo.points.length > 0 && (isShifted || byId("exclude").checked),
  });
  update();
}

function listenForPoints(frame) {
  Object.assign(frame, { tabIndex: 0, role: "application", ariaLabel: "The image to click on" });
  frame.setAttribute("aria-describedby", "keys");
  moveCursor(cursor);
  frame.onclick = ({ clientX, clientY, shiftKey }) => {
    const { left, top, width, height } = frame.getBoundingClientRect();
    moveCursor([(clientX - left) / width, (clientY - top) / height]);
    addPoint(shiftKey);
  };
  frame.onkeydown = (event) => {
    if (event.key in ARROWS) {
      moveCursor(cursor.map((each, axis) => each + ARROW_STEP * ARROWS[event.key][axis]));
    } else if (event.key === "Enter" || event.key === " ") {
      addPoint(event.shiftKey);
    } else {
      return;
    }
    event.preventDefault();
  };
}

byId("file").onchange = ({ target }) => {
  choose(target.files[0]);
  target.value = ""; // Otherwise choosing the same file again would be no change.
};
document.onpaste = (event) => choose(event.clipboardData.files[0]);
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") choose(event.dataTransfer.files[0]);
};
byId("threshold").oninput = byId("uniform").onchange = () => {
  const value = byId("threshold").valueAsNumber;
  threshold = value === sliderStart ? model.threshold : value;
  update(SLIDER_PAUSE_MS);
};
byId("reset").onclick = () => {
  threshold = null;
  byId("uniform").checked = false;
  update();
};
byId("undo").onclick = () => {
  photo.points.pop();
  update();
};
byId("restart").onclick = () => {
  photo.points = [];
  update();
};
byId("camera").onclick = () => (live ? endCamera() : watch());
byId("sample").onclick = () => {
  seed += 1;
  update();
};
byId("retry").onclick = () => (model ? update() : location.reload());

try {
  model = await request("health");
  document.title = byId("model").textContent = model.model;
  const count = model.class_names.length;
  const classes = count ? `, ${count} ${count > 1 ? "classes" : "class"}` : "";
  byId("about").textContent = takes("point") ? "Outlines what you click on" : model.task + classes;
  byId("drop").hidden = takes("seed");
  byId("camera").hidden = !hasCamera() || takes("seed") || takes("point");
  byId("sample").hidden = !takes("seed");
  byId("thresholds").hidden = byId("threshold-heading").hidden = !takes("threshold");
  byId("uniform-choice").hidden = !takes("threshold_shift");
  byId("uniform").checked = false; // A browser may restore it on a reload.
  byId("prompts").hidden = !takes("point");
  if (takes("point")) listenForPoints(byId("frame"));
  showControls();
  sliderStart = byId("threshold").valueAsNumber;
} catch (error) {
  showError(error);
}
