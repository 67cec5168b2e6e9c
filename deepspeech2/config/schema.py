"""Every setting of an experiment. A key's docstring, or else its flag's help, goes into the manual's reference.

The defaults are today's best for a laptop: they are the preset `small`. `migration.py` keeps stored files' meaning.
"""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from deepspeech2.config.augment import AugmentConfig, AugmentStep
from deepspeech2.config.cloud import CloudConfig
from deepspeech2.config.migration import CONFIG_FORMAT_VERSION
from deepspeech2.config.network import FeatureConfig, ModelConfig
from deepspeech2.config.section import BelowOne, Section, Share
from deepspeech2.text.normalizer import TextNormalizer

_USUAL_AUGMENTATION = (
    AugmentStep(type="speed", params={"min_speed_rate": 0.88, "max_speed_rate": 1.12}, prob=0.9),
    AugmentStep(type="silence", prob=0.25),
    AugmentStep(type="colored_noise", params={"min_snr_dB": 15, "max_snr_dB": 45}, prob=0.2),
    AugmentStep(type="frequency_warp", prob=0.5),
    AugmentStep(type="specaug"),
)


class WeightedManifest(Section):
    path: str
    weight: float = Field(default=1.0, gt=0, le=1000)  # How many times an epoch uses each of its clips.


class DataConfig(Section):
    train_manifest: tuple[WeightedManifest, ...] = ()
    """A manifest, or a list of them. In `{path, weight}`, the weight is how often an epoch draws each clip."""
    dev_manifest: str | None = None
    held_out: tuple[str, ...] = ()
    """More manifests whose audio is kept out of training."""
    train_on_held_out: bool = False
    """Train on held-out audio too, which makes scores on it meaningless."""
    vocab_path: str | None = None
    mean_std_path: str | None = None
    min_duration: NonNegativeFloat = 0.0
    max_duration: PositiveFloat = 35.0
    batch_size: PositiveInt | None = None
    batch_seconds: PositiveFloat | None = None
    """The most audio in a batch, over all trainers. By default it grows with the square root of the corpus."""
    sortagrad: bool = True
    num_proc_data: NonNegativeInt | None = None
    max_skipped_share: Share = 0.2
    """Training stops when a larger share of the clips has unusable audio or text."""
    max_lost_audio_share: Share = 0.2
    """Training is refused when more of the audio is in clips that are too long, or too short for their text. It is 0.9
    if you set `data.max_duration`.
    """
    cache_gb: NonNegativeFloat = 8.0
    """Temporary disk space for decoded audio, at 230 MB an hour. At most a quarter of the free space is used."""
    augmented_copies: PositiveInt | None = None
    """Epochs take turns with this many augmented copies of a clip, so that an encoder's output can be cached in spite
    of `augment.steps`. By default each epoch augments afresh.
    """
    store_dir: str | None = None
    """The cache of a frozen encoder's output. By default, `~/.cache/deepspeech2/frozen`."""
    store_gb: NonNegativeFloat = 20.0
    """That cache's limit. 0 turns it off."""

    @field_validator("train_manifest", mode="before")
    @classmethod
    def _accept_bare_paths(cls, value: Any) -> Any:
        entries = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return [{"path": entry} if isinstance(entry, str) else entry for entry in entries]

    @field_validator("held_out", mode="before")
    @classmethod
    def _accept_one_path(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value or ()


class OptimizerConfig(Section):
    name: Literal["adam", "adamw", "sgd"] = "adamw"
    """The optimiser."""
    learning_rate: PositiveFloat = 3e-3
    encoder_learning_rate: PositiveFloat | None = None
    """The peak for an encoder's trained layers. By default 0.0003, or 0.00006 under its own CTC layer."""
    encoder_first_step: PositiveInt = 1
    """Until this step, only the layers above the encoder learn."""
    weight_decay: NonNegativeFloat = 0.05
    """Never on biases and norms. With `adam` and `sgd` it is an L2 term, so lower it."""
    momentum: BelowOne = 0.9
    """Also Adam's first beta."""
    beta2: BelowOne = 0.98
    """Adam's second beta."""
    epsilon: PositiveFloat = 1e-6
    """Adam's epsilon."""
    clip_norm: PositiveFloat | None = 5.0
    """The greatest norm of the whole gradient; null for no limit."""
    accumulate_batches: PositiveInt = 1
    """Batches in a step. With smaller batches, this takes the same steps in less memory."""
    warmup_steps: NonNegativeInt = 300
    """The rate rises in a straight line, and peaks within the first fifth of a short run."""
    schedule: Literal["constant", "linear", "cosine", "exponential"] = "cosine"
    """How the learning rate falls, over all epochs."""
    final_rate_share: Share = 0.01
    """The last rate, as a share of the peak."""


class TrainingConfig(Section):
    output_model_dir: str | None = None
    init_model_path: str | None = None
    init_only_encoder: bool = False
    """Take only the pretrained encoder from `init_model_path`. The layers above it start from nothing."""
    frozen_modules: tuple[str, ...] = ()
    """Layers that are not trained, such as `conv`, `rnn.0` or `encoder.layers.6`."""
    num_passes: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    max_steps: PositiveInt | None = None
    seed: NonNegativeInt = 0
    auxiliary_ctc_weight: BelowOne = 0.3
    """The share of a second CTC loss, halfway up the recurrent layers."""
    consistency_weight: NonNegativeFloat = 0.0
    """Above 0, each clip is heard twice, with other masks and dropout, and the two outputs are drawn together."""
    average_decay: BelowOne = 0.998
    """Models are an exponential average of the weights; 0 for none."""
    plateau_passes: PositiveInt | None = 5
    """Epochs without progress on the dev set before the rate is lowered and the run ends. Null runs every epoch."""
    patience_passes: PositiveInt | None = None
    """Stop at once after this many epochs with no new `best/`."""
    error_rate_type: Literal["wer", "cer", "mer"] | None = None
    """The rate that chooses `best/`. By default, the one that suits the script."""
    tune: bool | None = None
    """End by building and tuning a language model, as `tune` does. By default, only with a pretrained encoder."""
    raw_rounds: NonNegativeInt = 2
    """How often the recordings of `--raw` are labelled and trained on, at most."""
    log_every_steps: PositiveInt = 50
    checkpoint_minutes: PositiveFloat = 5.0
    """Minutes between checkpoints. One is also written after each epoch."""
    keep_checkpoints: PositiveInt = 2
    """How many of the newest are kept."""
    max_bad_steps: PositiveInt = 5
    """Stop after this many steps in a row that are not finite. Such a step changes nothing."""
    use_gpu: bool | None = None
    mixed_precision: bool = False
    """Multiply in bfloat16, on a GPU from Ampere on, or a processor with AVX-512 BF16."""
    threads: PositiveInt | None = None
    fast_kernels: bool = True
    """False uses Paddle's own CPU kernels, which are several times slower."""
    check_memory: bool = True
    """Estimate the memory that is needed, and try the largest batch first."""

    @property
    def views(self) -> int:
        """How often a step hears each of its clips."""
        return 2 if self.consistency_weight else 1


class DistributedConfig(Section):
    strategy: Literal["one_device", "mirrored", "parameter_server"] | None = None
    is_local: bool | None = None
    trainer_count: PositiveInt = 1
    num_pservers: NonNegativeInt | None = None
    master: str | None = None
    num_nodes: PositiveInt | None = None
    node_rank: NonNegativeInt | None = None
    server_nodes: NonNegativeInt = 0
    max_restarts: NonNegativeInt = 0
    start_timeout_seconds: PositiveFloat = 600.0
    """How long all ranks may take to join."""
    silence_timeout_seconds: PositiveFloat = 50.0
    """How long a rank may be silent before it counts as dead."""


class Config(Section):
    format_version: int = Field(default=CONFIG_FORMAT_VERSION, ge=1, le=CONFIG_FORMAT_VERSION)
    """It may be left out."""
    preset: str | None = None
    """Recorded, not set: the preset that these settings began as."""
    data: DataConfig = DataConfig()
    text: TextNormalizer = TextNormalizer()
    features: FeatureConfig = FeatureConfig()
    augment: AugmentConfig = AugmentConfig(steps=_USUAL_AUGMENTATION)
    model: ModelConfig = ModelConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    training: TrainingConfig = TrainingConfig()
    distributed: DistributedConfig = DistributedConfig()
    cloud: CloudConfig = CloudConfig()

    @field_validator("format_version")
    @classmethod
    def _is_todays(cls, _: int) -> int:
        """A file that someone wrote by hand may name any version: only stored ones are migrated."""
        return CONFIG_FORMAT_VERSION

    def updated(self, section: str, **values: Any) -> "Config":
        """A copy with other values in one section. They are not validated."""
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})
