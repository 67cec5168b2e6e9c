const element = (id) => document.getElementById(id);
const health = fetch("health").then((response) => response.json());
health.then(({ needs_token }) => { element("token-row").hidden = !needs_token; });
let stopRecording = null;

function say(message, isError = false) {
  element("status").textContent = message;
  element("status").className = isError ? "error" : "";
}

function begin(message) {
  element("finals").replaceChildren();
  element("partial").textContent = "";
  say(message);
}

function showFinal({ text, words }) {
  const line = Object.assign(document.createElement("p"), { dir: "auto" });
  let position = 0;
  for (const { word, start, confidence } of words) {
    const at = text.indexOf(word, position);
    const span = Object.assign(document.createElement("span"), {
      textContent: word,
      className: confidence < 0.5 ? "doubtful" : "",
      title: `${start.toFixed(2)} s, confidence ${Math.round(100 * confidence)}%`,
    });
    line.append(text.slice(position, at), span);
    position = at + word.length;
  }
  element("finals").append(line);
  element("partial").textContent = "";
}

const finish = () => say(element("finals").textContent ? "Done." : "No words were heard.");

async function upload(file) {
  begin("Transcribing…");
  const body = new FormData();
  body.append("file", file, "recording");
  body.append("response_format", "verbose_json");
  try {
    const headers = { Authorization: `Bearer ${element("token").value}` };
    const result = await (await fetch("v1/audio/transcriptions", { method: "POST", body, headers })).json();
    if (result.error) return say(result.error.message, true);
    showFinal(result);
    finish();
  } catch (error) {
    say(`The server did not answer: ${error.message}`, true);
  }
}

function wav(pieces, rate) {
  const bytes = pieces.reduce((sum, piece) => sum + piece.byteLength, 0);
  const numbers = (...values) => Uint32Array.from(values);
  const monoPcm = 0x00010001, sixteenBits = 0x00100002;
  const format = numbers(16, monoPcm, rate, 2 * rate, sixteenBits);
  return new Blob(["RIFF", numbers(36 + bytes), "WAVEfmt ", format, "data", numbers(bytes), ...pieces]);
}

// A model that cannot stream gets the whole recording at the end.
function collector(rate) {
  const pieces = [];
  return { send: (samples) => pieces.push(samples), end: () => upload(wav(pieces, rate)) };
}

async function liveStream(rate) {
  const url = new URL("v1/stream", location.href.replace(/^http/, "ws"));
  url.search = new URLSearchParams({ sample_rate: rate, token: element("token").value });
  const socket = new WebSocket(url);
  await new Promise((resolve, reject) => {
    socket.onopen = resolve;
    socket.onerror = () => reject(new Error("the server is busy, or the token is wrong"));
  });
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.type === "partial") element("partial").textContent = event.text;
    if (event.type === "final") showFinal(event);
    if (event.type === "done") finish();
    if (event.type === "error") say(event.message, true);
  };
  socket.onclose = ({ wasClean }) => {
    stopRecording?.();
    if (!wasClean) say("The connection was lost.", true);
  };
  const send = (data) => socket.readyState === WebSocket.OPEN && socket.send(data);
  return { send, end: () => send(JSON.stringify({ type: "end" })) };
}

async function record() {
  if (!navigator.mediaDevices) throw new Error("browsers allow the microphone only on localhost or over HTTPS");
  const context = new AudioContext();
  let media;
  const release = () => {
    media?.getTracks().forEach((track) => track.stop());
    context.close();
  };
  try {
    await context.audioWorklet.addModule("microphone.js");
    const sink = await ((await health).can_stream ? liveStream : collector)(context.sampleRate);
    // The model was trained on unprocessed recordings.
    const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
    media = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => { sink.end(); throw error; });
    const options = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
    const node = new AudioWorkletNode(context, "microphone", options);
    node.port.onmessage = ({ data: { samples, last } }) => {
      sink.send(samples);
      if (last) { sink.end(); release(); }
    };
    context.createMediaStreamSource(media).connect(node);
    stopRecording = () => {
      stopRecording = null;
      element("speak").textContent = "Speak";
      node.port.postMessage("stop");
    };
    element("speak").textContent = "Stop";
    begin("Listening…");
  } catch (error) {
    release();
    throw error;
  }
}

element("speak").onclick = async ({ target }) => {
  if (stopRecording) return stopRecording();
  target.disabled = true;
  await record().catch((error) => say(`Cannot listen: ${error.message}.`, true));
  target.disabled = false;
};
element("file").onchange = ({ target }) => target.files[0] && upload(target.files[0]);
document.ondragover = (event) => { event.preventDefault(); element("drop").className = "over"; };
document.ondragleave = () => { element("drop").className = ""; };
document.ondrop = (event) => {
  event.preventDefault();
  element("drop").className = "";
  if (event.dataTransfer.files[0]) upload(event.dataTransfer.files[0]);
};
