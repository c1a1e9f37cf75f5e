"""The schema of an experiment. docs/configuration.md explains every key."""

import re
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
    field_serializer,
    field_validator,
    model_validator,
)

from onevector.config.kinds import KINDS, class_path
from onevector.errors import OnevectorError, suggest

GENERATED = "generated"


def _rising(edges: list[int]) -> list[int]:
    if not edges or edges != sorted(set(edges)):
        raise ValueError("give rising upper edges, such as [10, 20, 30]")
    return edges


def _ordered(span: tuple[int, int | None]) -> tuple[int, int | None]:
    if span[1] is not None and span[1] < span[0]:
        raise ValueError("give the shortest length and then the longest, such as [1, 20]")
    return span


def _file_name(name: str) -> str:
    if not re.fullmatch(r"[^/\\\x00-\x1f]+", name) or name.strip(". ") == "" or len(name.encode()) > 100:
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
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation is not bool:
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
    joins: Share = 0.0
    length_unit: LengthUnit | None = None
    tokenizer: TokenizerConfig = TokenizerConfig()
    held_out: HeldOutConfig = HeldOutConfig()
    cache: str = "data/prepared"

    @model_validator(mode="after")
    def _two_languages(self) -> Self:
        if self.source_lang == self.target_lang and self.task != "echo":
            raise ValueError("source_lang and target_lang must differ. To repeat the source, set data.task=echo")
        return self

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
    dropout: float = Field(default=0.0, ge=0, lt=1)

    @field_validator(*KINDS, mode="before")
    @classmethod
    def _named(cls, part: Any, info: ValidationInfo) -> Any:
        """With the context `check_names`, the name must be one that can be found on this machine."""
        part, kind = {"name": part} if isinstance(part, str) else part, str(info.field_name)
        if not isinstance(part, dict):
            return part
        part = {"name": cls.model_fields[kind].default.name} | part
        if info.context == "check_names" and isinstance(part["name"], str):
            try:
                class_path(kind, part["name"])
            except OnevectorError as error:
                raise ValueError(str(error)) from error
        return part

    @field_serializer("attention", "decoder")
    def _as_a_bare_name(self, part: PartConfig) -> Any:
        return part.model_dump() if part.options else part.name

    @property
    def has_attention(self) -> bool:
        return self.attention.name != "none"

    @property
    def parts(self) -> dict[str, PartConfig]:
        """By kind, those that the model has."""
        unused = () if self.has_attention else ("memory", "attention")
        return {kind: getattr(self, kind) for kind in KINDS if kind not in unused}

    def with_sizes(self, vector_size: int | None = None) -> Self:
        """With the sizes that default to the width, or to the size of the encoder's vector, filled in."""
        summary_size = (vector_size or self.width) if self.summary_size is None else self.summary_size
        return self.model_copy(update={"summary_size": summary_size, "decoder_size": self.decoder_size or self.width})


class CurriculumConfig(Settings):
    start: PositiveInt = 14
    until: Share = 0.85
    short_bias: NonNegativeFloat = Field(default=1.0, le=10)


class SampledSoftmaxConfig(Settings):
    negatives: PositiveInt = 512
    until: Share = 0.85


class TrainConfig(Settings):
    steps: PositiveInt = 5000
    batch_tokens: PositiveInt = 1500
    batch_sentences: PositiveInt | None = None
    max_length: PositiveInt | None = 80
    curriculum: CurriculumConfig | None = CurriculumConfig()
    even_lengths: bool = False
    sampled_softmax: SampledSoftmaxConfig | None = None
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    optimizer: Literal["adamw", "adadelta"] = "adamw"
    learning_rate: PositiveFloat = 3e-3
    warmup_steps: NonNegativeInt = 150
    decay_share: Share = 0.4
    weight_decay: NonNegativeFloat = 0.01
    clip_norm: PositiveFloat = 1.0
    validate_every: PositiveInt = 500
    init_from: PathText | None = None

    accelerator: Accelerator = "auto"
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"] = "auto"
    fast_path: bool = True
    devices: PositiveInt = 1
    num_nodes: PositiveInt = 1
    workers: PositiveInt | None = None
    threads: PositiveInt | None = None
    checkpoint_seconds: NonNegativeFloat = 60
    timeout_seconds: PositiveFloat = 600


# These say where training runs, not what it learns, so a run may resume with other values.
HARDWARE_KEYS = {
    *("accelerator", "precision", "fast_path", "devices", "num_nodes", "workers", "threads"),
    *("checkpoint_seconds", "timeout_seconds"),
}


class ScoreConfig(Settings):
    buckets: Edges = TENS
    short: Span | None = None
    long: Span | None = None
    resamples: int = Field(default=1000, ge=10, le=100_000)
    tokenize: Literal["13a", "intl", "char", "zh", "ja-mecab", "ko-mecab", "none"] | None = None

    @model_validator(mode="after")
    def _ranges_apart(self) -> Self:
        if self.short and self.long and (self.short[1] is None or self.short[1] >= self.long[0]):
            raise ValueError("the short range must end before the long one begins")
        return self


class OtherTest(Settings):
    path: PathText
    hub_config: str | None = None
    columns: Columns | None = None
    note: str | None = None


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

    @property
    def search(self) -> dict[str, Any]:
        return self.model_dump(include={"beam", "batch_size", "length_penalty", "approximate"})


class ReportConfig(Settings):
    title: str | None = None
    question: str | None = None
    lead: Literal["bleu-by-length", "names", "sizes", "memory", "width"] | Study | None = None


class ModelEntry(ModelConfig):
    """An entry under `models`, after it has been laid over the shared `model` and `train`."""

    train: TrainConfig = TrainConfig()
    seeds: Seeds | None = None

    @property
    def model(self) -> ModelConfig:
        return ModelConfig(**self.model_dump(exclude={"train", "seeds"}))

    @model_validator(mode="after")
    def _memory_is_read(self) -> Self:
        if not self.has_attention and self.memory != ModelConfig().memory:
            raise ValueError("only attention reads a memory, so set attention too: dot, or linear for a matrix")
        if not self.has_attention and (self.summary_size == 0 or self.attention.options):
            raise ValueError("without attention the decoder has only the summary. Set attention, as in attention: dot")
        return self


class Experiment(Settings):
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    models: Annotated[dict[Name, ModelEntry], AfterValidator(_distinct_names)] = Field(min_length=1)
    evaluate: EvaluateConfig = EvaluateConfig()
    studies: list[Study] = []
    report: ReportConfig = ReportConfig()
    seeds: Seeds = [1]
    # A bundled experiment's name and the overrides that matter to its numbers, if it began as one.
    _command: list[str] = PrivateAttr(default=[])

    def seeds_of(self, name: str) -> list[int]:
        return self.models[name].seeds or self.seeds

    @model_validator(mode="after")
    def _one_machine(self) -> Self:
        for name, system in self.models.items():
            for key in sorted(HARDWARE_KEYS):
                if getattr(system.train, key) != getattr(self.train, key):
                    raise ValueError(f"move models.{name}.train.{key} to train.{key}: all models share it")
        return self

    @model_validator(mode="after")
    def _systems_have_their_own_names(self) -> Self:
        names = [name.casefold() for name in [*self.models, *self.evaluate.systems]]
        for name in self.evaluate.systems:
            if names.count(name.casefold()) > 1:
                raise ValueError(f"evaluate.systems.{name} has the name of another system; give it its own")
        return self


_UNION_BRANCH = re.compile(r"\[key\]|constrained-|(literal|tuple)\[")  # in an error's place, but no key of the config


def first_problem(error: ValidationError, schema: type[BaseModel]) -> tuple[list[str], str]:
    """The keys that lead to the first error, and what to say about it."""
    problem = error.errors()[0]
    keys = [str(key) for key in problem["loc"] if not _UNION_BRANCH.match(str(key))]
    if problem["type"] == "extra_forbidden":
        return keys, f"unknown key {'.'.join(keys)}. {suggest(keys[-1], _keys_at(schema, keys[:-1]))}"
    advice = problem["msg"].removeprefix("Value error, ").rstrip(".")
    advice = advice[0].upper() + advice[1:] + "."
    if problem["type"] == "literal_error":
        choices = problem["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        advice = suggest(str(problem["input"]), choices)
    elif keys[:2] == ["data", "files"] and keys[2:]:
        advice = "List its parts, each a table or a pair of files, as in [pairs.tsv, [train.en, train.fr]]."
    elif problem["type"] == "model_type":
        advice = "It should be a mapping of keys to values."
    value = "" if isinstance(problem["input"], dict) else f" is {problem['input']!r:.60}"
    return keys, f"{'.'.join(keys)}{value}. {advice}".removeprefix(". ")


def _keys_at(schema: Any, keys: list[str]) -> list[str]:
    for key in keys:
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            schema = schema.model_fields[key].annotation
            if type(None) in get_args(schema):
                schema = get_args(schema)[0]
        else:
            schema = get_args(schema)[1]  # a mapping of names
    return list(schema.model_fields)
