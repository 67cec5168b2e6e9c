// Runs on the audio thread: hands the page 16-bit samples, a tenth of a second at a time.
registerProcessor("microphone", class extends AudioWorkletProcessor {
  samples = [];

  constructor() {
    super();
    this.port.onmessage = () => this.flush(true);
  }

  flush(last) {
    this.port.postMessage({ samples: Int16Array.from(this.samples), last });
    this.samples = [];
    this.stopped = last;
  }

  process([[channel]]) {
    if (this.stopped) return false;
    for (const value of channel ?? []) this.samples.push(Math.max(-1, Math.min(1, value)) * 32767);
    if (this.samples.length >= sampleRate / 10) this.flush(false);
    return true;
  }
});
