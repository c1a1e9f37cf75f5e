"""The schema of an experiment. docs/configuration.md explains every key."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_serializer,
    field_validator,
    model_validator,
)

from onevector.config.kinds import ENCODER_DECODER_PLACES, KINDS, class_path, mixer_place
from onevector.errors import OnevectorError

GENERATED = "generated"


def _rising(edges: list[int]) -> list[int]:
    if not edges or edges != sorted(set(edges)):
        raise ValueError("give rising upper edges, such as [10, 20, 30]")
    return edges


def _ordered(span: tuple[int, int | None]) -> tuple[int, int | None]:
    shortest, longest = span
    if longest is not None and longest < shortest:
        raise ValueError("give the shortest length and then the longest, such as [1, 20]")
    return span


def _file_name(name: str) -> str:
    has_safe_characters = re.fullmatch(r"[^/\\\x00-\x1f]+", name)
    if not has_safe_characters or name.strip(". ") == "" or len(name.encode()) > 100:
        raise ValueError("this name is used for files: use up to 100 bytes, no slashes, not only dots")
    return name


def _distinct_names(named: dict[str, Any]) -> dict[str, Any]:
    if len({name.casefold() for name in named}) < len(named):
        raise ValueError("names that differ only in case would share their files on some systems")
    return named


def _distinct_seeds(seeds: list[int]) -> list[int]:
    if len(set(seeds)) < len(seeds):
        raise ValueError("list each seed once")
    return seeds


Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], Field(min_length=1), AfterValidator(_distinct_seeds)]
Name = Annotated[str, AfterValidator(_file_name)]
Edges = Annotated[list[PositiveInt], AfterValidator(_rising)]
Span = Annotated[tuple[PositiveInt, PositiveInt | None], AfterValidator(_ordered)]
Share = Annotated[float, Field(ge=0, le=1)]
Columns = tuple[PositiveInt | str, PositiveInt | str]
Language = Annotated[str, StringConstraints(to_lower=True, pattern=r"^[\w-]+$")]
LengthUnit = Literal["words", "characters"]
Init = Literal["chrono", "orthogonal", "uniform"]
Accelerator = Literal["auto", "cpu", "cuda", "mps"]
TokenizerKind = Literal["sentencepiece", "words"]
Study = Literal["joined", "loss", "probe", "path", "cost", "speed"]
PathText = Annotated[str, Field(min_length=1)]
CorpusPart = PathText | tuple[PathText, PathText]  # a table, or a source file and its target file
TENS = [10, 20, 30, 40, 50, 60, 70, 80]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_one(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        is_switch = bool in (annotation, *get_args(annotation))
        if isinstance(value, bool) and not is_switch:
            raise ValueError("this key is not a switch; give it a value other than true or false")
        return value


class TokenizerConfig(Settings):
    kind: TokenizerKind = "sentencepiece"
    size: int = Field(default=4000, ge=8, le=1_000_000)
    character_coverage: float = Field(default=0.9999, ge=0.98, le=1)
    keep_latin: bool = True
    byte_fallback: bool = True


class HeldOutConfig(Settings):
    buckets: Edges = TENS
    test: PositiveInt = 400
    validation: PositiveInt = 50


class FilesConfig(Settings):
    train: list[CorpusPart] = Field(min_length=1)
    validation: list[CorpusPart] = []
    test: list[CorpusPart] = []


class OtherTest(Settings):
    path: PathText
    hub_config: str | None = None
    columns: Columns | None = None
    note: str | None = None


class DataConfig(Settings):
    path: PathText = GENERATED
    task: Literal["translate", "echo"] = "translate"
    files: FilesConfig | None = None
    source_lang: Language = "en"
    target_lang: Language = "fr"
    hub_config: str | None = None
    revision: str | None = None
    max_unpacked_gb: PositiveFloat | None = None
    columns: Columns | None = None
    check: bool = True
    max_pairs: PositiveInt | None = None
    max_ratio: Annotated[float, Field(gt=1)] | None = 2.0
    drop_overlap: bool = True
    drop_suspects: bool = True
    joins: Share = 0.0
    length_unit: LengthUnit | None = None
    tokenizer: TokenizerConfig = TokenizerConfig()
    held_out: HeldOutConfig = HeldOutConfig()
    cache: str = "data/prepared"
    _section: tuple[str, ...] = PrivateAttr(default=("data",))

    @model_validator(mode="after")
    def _two_languages(self) -> Self:
        if self.source_lang == self.target_lang and self.task != "echo":
            raise ValueError("source_lang and target_lang must differ. To repeat the source, set data.task=echo")
        return self

    @property
    def section(self) -> tuple[str, ...]:
        """Where a config has this corpus's `path`, `columns` and `hub_config`."""
        return self._section

    def key(self, name: str) -> str:
        """One of those, as a message names it."""
        return ".".join([*self._section, name])

    def for_other_test(self, name: str, test: OtherTest) -> Self:
        """The same languages and checks, for all of another corpus."""
        own = test.model_dump(exclude={"note"}) | {"files": None, "max_pairs": None, "revision": None}
        data = self.model_copy(update=own)
        data._section = ("evaluate", "other_tests", name)
        return data

    @property
    def output_lang(self) -> str:
        """For an echo, `target_lang` only helps to find the files of a parallel corpus."""
        return self.source_lang if self.task == "echo" else self.target_lang

    @property
    def languages(self) -> list[str]:
        """Those that are read."""
        return [self.source_lang] if self.task == "echo" else [self.source_lang, self.target_lang]


class PartConfig(BaseModel):
    """A part of the model: a name, and any other keys as its options. A bare name stands for the same."""

    model_config = ConfigDict(extra="allow")
    name: str

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


def _as_part(kind: str, given: Any, info: ValidationInfo) -> Any:
    """A bare name becomes a mapping. With the context `check_names`, the name must be found on this machine."""
    if isinstance(given, str):
        given = {"name": given}
    if not isinstance(given, dict):
        return given
    part = {"name": KINDS[kind].default} | given
    if info.context == "check_names" and isinstance(part["name"], str):
        try:
            class_path(kind, part["name"])
        except OnevectorError as error:
            raise ValueError(str(error)) from error
    return part


# The keys of a model that only one of the two families has.
DECODER_ONLY_KEYS = {"mixers", "expansion"}
ENCODER_DECODER_KEYS = {
    *ENCODER_DECODER_PLACES,
    "summary_size",
    "attention_size",
    "position_prior",
    "input_feeding",
    "decoder_size",
    "decoder_init",
    "maxout",
}


class ModelConfig(Settings):
    width: PositiveInt = 256
    embedding: PositiveInt = 192
    encoder: PartConfig = PartConfig(name="lstm")
    summary_size: NonNegativeInt | None = None
    memory: PartConfig = PartConfig(name="full")
    attention: PartConfig = PartConfig(name="none")
    attention_size: PositiveInt | None = None
    position_prior: bool = False
    input_feeding: bool = False
    decoder: PartConfig = PartConfig(name="lstm")
    decoder_size: PositiveInt | None = None
    decoder_init: Init = "uniform"
    maxout: PositiveInt | None = None
    mixers: Annotated[list[PartConfig], Field(min_length=1, max_length=1000)] | None = None
    expansion: PositiveInt = 4
    dropout: float = Field(default=0.0, ge=0, lt=1)

    @field_validator(*ENCODER_DECODER_PLACES, mode="before")
    @classmethod
    def _named_part(cls, part: Any, info: ValidationInfo) -> Any:
        return _as_part(str(info.field_name), part, info)

    @field_validator("mixers", mode="before")
    @classmethod
    def _named_mixers(cls, mixers: Any, info: ValidationInfo) -> Any:
        if isinstance(mixers, str | dict):
            raise ValueError("list a mixer for each layer, as in [mamba2, mamba2]")
        if not isinstance(mixers, list):
            return mixers
        if any(isinstance(mixer, dict) and "name" not in mixer for mixer in mixers):
            raise ValueError("give each mixer a name, as in {name: window, size: 16}")
        return [_as_part("mixer", mixer, info) for mixer in mixers]

    @field_serializer("attention", "decoder")
    def _as_a_bare_name(self, part: PartConfig) -> Any:
        return part.model_dump() if part.options else part.name

    @property
    def has_attention(self) -> bool:
        """From a decoder into a memory. A decoder-only model has none, whatever its mixers are."""
        return self.attention.name != "none"

    @property
    def unused_keys(self) -> set[str]:
        """Those of the other family."""
        return ENCODER_DECODER_KEYS if self.mixers else DECODER_ONLY_KEYS

    @property
    def parts(self) -> dict[str, PartConfig]:
        """Those that the model has, by place."""
        if self.mixers:
            return {mixer_place(layer): mixer for layer, mixer in enumerate(self.mixers, 1)}
        places = ENCODER_DECODER_PLACES if self.has_attention else ("encoder", "decoder")
        return {place: getattr(self, place) for place in places}

    def with_parts(self, parts: dict[str, PartConfig]) -> Self:
        """A copy with other parts at these places."""
        if self.mixers:
            return self.model_copy(update={"mixers": list((self.parts | parts).values())})
        return self.model_copy(update=parts)

    def with_sizes(self, vector_size: int | None = None) -> Self:
        """With the sizes that default to the width, or to the size of the encoder's vector, filled in."""
        summary_size = self.summary_size
        if summary_size is None:
            summary_size = vector_size or self.width
        decoder_size = self.decoder_size or self.width
        return self.model_copy(update={"summary_size": summary_size, "decoder_size": decoder_size})


class CurriculumConfig(Settings):
    start: PositiveInt = 14
    until: Share = 0.85
    short_bias: NonNegativeFloat = Field(default=1.0, le=10)


class SampledSoftmaxConfig(Settings):
    negatives: PositiveInt = 512
    until: Share = 0.85


class LightningClass(Settings):
    """A logger or a callback, as LightningCLI writes it."""

    class_path: Annotated[str, Field(min_length=1)]
    init_args: dict[str, Any] = {}

    @field_validator("init_args")
    @classmethod
    def _no_secrets(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        for name, value in arguments.items():
            if value and re.search(r"api_?(key|token)|password|secret|^token$", name, re.IGNORECASE):
                raise ValueError(
                    f"a run copies its config into its report, so give {name} in the tracker's environment variable"
                )
        return arguments


def _switch_or_share(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """One message for both kinds. pydantic would give one for each."""
    try:
        return validate(value)
    except ValidationError:
        raise ValueError("give true, false or a number between 0 and 1") from None


class TrainConfig(Settings):
    steps: PositiveInt = 5000
    batch_tokens: PositiveInt = 1500
    batch_sentences: PositiveInt | None = None
    max_length: PositiveInt | None = 80
    curriculum: CurriculumConfig | None = CurriculumConfig()
    even_lengths: Annotated[bool | Share, WrapValidator(_switch_or_share)] = False
    sampled_softmax: SampledSoftmaxConfig | None = None
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    optimizer: Literal["adamw", "muon", "adadelta"] = "adamw"
    learning_rate: PositiveFloat = 3e-3
    warmup_steps: NonNegativeInt = 150
    decay_share: Share = 0.4
    weight_decay: NonNegativeFloat = 0.01
    clip_norm: PositiveFloat = 1.0
    validate_every: PositiveInt = 500
    init_from: PathText | None = None
    callbacks: list[LightningClass] = []

    loggers: list[LightningClass] = []
    accelerator: Accelerator = "auto"
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"] = "auto"
    fast_path: bool = True
    devices: PositiveInt = 1
    num_nodes: PositiveInt = 1
    workers: PositiveInt | None = None
    threads: PositiveInt | None = None
    checkpoint_seconds: NonNegativeFloat = 60
    timeout_seconds: PositiveFloat = 600


# These say where training runs and who watches it, not what it learns, so a run may resume with other values.
ENVIRONMENT_KEYS = {
    "loggers",
    "accelerator",
    "precision",
    "fast_path",
    "devices",
    "num_nodes",
    "workers",
    "threads",
    "checkpoint_seconds",
    "timeout_seconds",
}


class ScoreConfig(Settings):
    buckets: Edges = TENS
    short: Span | None = None
    long: Span | None = None
    resamples: int = Field(default=1000, ge=10, le=100_000)
    tokenize: Literal["13a", "intl", "char", "zh", "ja-mecab", "ko-mecab", "none"] | None = None

    @model_validator(mode="after")
    def _ranges_apart(self) -> Self:
        if self.short and self.long:
            short_end, long_start = self.short[1], self.long[0]
            if short_end is None or short_end >= long_start:
                raise ValueError("the short range must end before the long one begins")
        return self


class EvaluateConfig(ScoreConfig):
    split: Literal["test", "validation"] = "test"
    beam: int = Field(default=5, ge=1, le=1000)
    length_penalty: NonNegativeFloat = Field(default=1.0, le=5)
    batch_size: PositiveInt = 64
    approximate: bool = False
    known_words: bool = False
    examples: list[Annotated[str, Field(min_length=1, max_length=2000)]] | None = None
    other_tests: Annotated[dict[Name, OtherTest], AfterValidator(_distinct_names)] = {}
    systems: dict[Name, PathText] = {}
    prompts: dict[Name, str] = {}

    @property
    def search(self) -> dict[str, Any]:
        return self.model_dump(include={"beam", "batch_size", "length_penalty", "approximate"})


class ReportConfig(Settings):
    title: str | None = None
    question: str | None = None
    lead: Literal["bleu-by-length", "names", "sizes", "memory", "width", "control"] | Study | None = None
    control: str | None = None
    see_also: dict[Name, str] = {}


class ModelEntry(ModelConfig):
    """An entry under `models`, after it has been laid over the shared `model` and `train`."""

    train: TrainConfig = TrainConfig()
    seeds: Seeds | None = None

    @property
    def model(self) -> ModelConfig:
        return ModelConfig(**self.model_dump(exclude={"train", "seeds"}))

    @model_validator(mode="after")
    def _memory_is_read(self) -> Self:
        if self.has_attention:
            return self
        if self.memory != ModelConfig().memory:
            raise ValueError("only attention reads a memory, so set attention too: dot, or linear for a matrix")
        if self.summary_size == 0 or self.attention.options:
            raise ValueError("without attention the decoder has only the summary. Set attention, as in attention: dot")
        return self


@dataclass(frozen=True)
class Origin:
    """Where an experiment was read from."""

    file: Path | None = field(default=None, compare=False)
    provenance: dict[str, Any] | None = field(default=None, compare=False)  # if the file is a run's config.yaml
    command: tuple[str, ...] = ()  # if it began as a bundled one: that name, and the overrides that change its numbers


class Experiment(Settings):
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    models: Annotated[dict[Name, ModelEntry], AfterValidator(_distinct_names)] = Field(min_length=1)
    evaluate: EvaluateConfig = EvaluateConfig()
    studies: list[Study] = []
    report: ReportConfig = ReportConfig()
    seeds: Seeds = [1]
    _origin: Origin = PrivateAttr(default=Origin())

    @property
    def origin(self) -> Origin:
        return self._origin

    def set_origin(self, origin: Origin) -> None:
        self._origin = origin

    def seeds_of(self, name: str) -> list[int]:
        return self.models[name].seeds or self.seeds

    @model_validator(mode="after")
    def _one_machine(self) -> Self:
        for name, entry in self.models.items():
            for key in sorted(ENVIRONMENT_KEYS):
                if getattr(entry.train, key) != getattr(self.train, key):
                    raise ValueError(f"move models.{name}.train.{key} to train.{key}: all models share it")
        return self

    @model_validator(mode="after")
    def _systems_have_their_own_names(self) -> Self:
        names = [name.casefold() for name in [*self.models, *self.evaluate.systems]]
        for name in self.evaluate.systems:
            if names.count(name.casefold()) > 1:
                raise ValueError(f"evaluate.systems.{name} has the name of another system; give it its own")
        return self
