"""Runs an exported model on ONNX Runtime, without Paddle."""

from collections.abc import Sequence

import numpy as np

from deepspeech2.bundle import ModelBundle
from deepspeech2.errors import InputError
from deepspeech2.extras import require_extra
from deepspeech2.inference.backends import Array, NetworkState, StreamStep

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


class OnnxBackend:
    def __init__(self, bundle: ModelBundle, use_gpu: bool | None, threads: int) -> None:
        require_extra("onnx", "onnxruntime")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self._model, self._classes = bundle.model, len(bundle.vocabulary) + 1
        has_cuda = _CUDA in onnxruntime.get_available_providers()
        if use_gpu and not has_cuda:
            raise InputError("--use_gpu=True, but ONNX Runtime has no CUDA. Install onnxruntime-gpu, or leave it out.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # The decoder needs those cores.
        providers = [_CUDA, _CPU] if has_cuda and use_gpu is not False else [_CPU]
        try:
            self._session = onnxruntime.InferenceSession(str(bundle.weights_path), options, providers)
        except Exception as error:  # Its exceptions share no base class.
            raise InputError(f"{bundle.weights_path}: is damaged ({error}). Copy or export it again.") from error
        if self._session.get_outputs()[0].shape[-1] != self._classes:
            raise InputError(f"{bundle.weights_path}: does not match model.json. Keep the files of one model together.")

    def log_probs(self, clips: Sequence[Array]) -> list[Array]:
        return [self._whole(clip) if len(clip) else np.zeros((0, self._classes), np.float32) for clip in clips]

    def _whole(self, features: Array) -> Array:
        model, delay = self._model, self._model.lookahead_frames
        step = StreamStep(features, 0, model.frames_out(len(features)), delay, NetworkState.at_start(model))
        return self.step(step)[0][delay:]

    def step(self, step: StreamStep) -> tuple[Array, NetworkState]:
        counts, arrays = (
            {"first": step.first, "count": step.count},
            {"features": step.features, "state": step.state.recurrent},
        )
        if self._model.lookahead_frames:
            counts["flush"], arrays["waiting"] = step.flush, step.state.waiting
        inputs = arrays | {name: np.array([count], np.int64) for name, count in counts.items()}
        log_probs, recurrent, *waiting = self._session.run(None, inputs)
        return log_probs, NetworkState(recurrent, waiting[0] if waiting else step.state.waiting)
