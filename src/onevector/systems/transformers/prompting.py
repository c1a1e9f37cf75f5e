"""How a model is told its two languages: by its own prefix or codes, or else by a plain instruction."""

from dataclasses import dataclass, field
from typing import Any

import langcodes

from onevector.data.languages import code_of, display_name, parse
from onevector.errors import OnevectorError

TEXT = "{text}"
_INSTRUCTION = "Translate the following text from {source} to {target}. Write only the translation.\n\n{{text}}"
_PATTERN = "{source}: {{text}}\n{target}:"  # a plain language model follows no instruction, but goes on with this
_TAGS = ">>{}<<", "<2{}>"  # of the target language, before the source: Marian's and MADLAD's


@dataclass
class Prompt:
    template: str = TEXT
    is_chat: bool = False  # the template is a user's message
    ends_at_line_break: bool = False
    source_code: str | None = None  # for the tokenizer's `src_lang`
    generate_options: dict[str, Any] = field(default_factory=dict)  # those that choose the target language
    codes: str = ""  # as they are shown

    def __str__(self) -> str:
        where = ", in its chat template" if self.is_chat else ""
        codes = f", with the language codes {self.codes}" if self.codes else ""
        return f"{self.template!r}{where}{codes}"

    def token_ids(self, tokenizer: Any, source: str) -> list[int]:
        text = self.template.replace(TEXT, source)
        if not self.is_chat:
            return tokenizer(text, verbose=False).input_ids
        # A reasoning model's thoughts would be scored as its translation.
        chat = tokenizer.apply_chat_template(
            [{"role": "user", "content": text}], add_generation_prompt=True, tokenize=False, enable_thinking=False
        )
        return tokenizer(chat, add_special_tokens=False, verbose=False).input_ids


@dataclass
class Prompter:
    name: str  # the system's
    config: Any
    tokenizer: Any
    source_lang: str | None
    target_lang: str | None

    def prompt(self, given: str | None) -> Prompt:
        if given is not None and TEXT not in given:
            raise OnevectorError(f"The prompt of {self.name} has no {TEXT}. Put that where the source should go.")
        prompt = self._with_codes() if hasattr(self.tokenizer, "src_lang") else Prompt()
        if not self.config.is_encoder_decoder:
            prompt.is_chat = bool(self.tokenizer.chat_template)
            prompt.ends_at_line_break = not prompt.is_chat
        prompt.template = given or self._own_template(prompt)
        return prompt

    def _languages(self) -> tuple[str, str]:
        if not (self.source_lang and self.target_lang):
            raise OnevectorError(
                f"The system {self.name} must be told its languages. Give them as in --source-lang en --target-lang fr "
                f"(in Python, source_lang and target_lang), or give a prompt: --prompt '{self.name}=... {TEXT}'."
            )
        for language in (self.source_lang, self.target_lang):
            if code_of(language) is None:
                raise OnevectorError(
                    f"The system {self.name} cannot be told of '{language}', which is no known language. "
                    "Use a code such as fr, or give it a prompt of your own."
                )
        return self.source_lang, self.target_lang

    def _own_template(self, prompt: Prompt) -> str:
        if prompt.source_code:
            return TEXT
        vocabulary = self.tokenizer.get_vocab()
        has_one_direction = self.config.model_type in ("marian", "fsmt")
        if has_one_direction and not any(token.startswith(">>") for token in vocabulary):
            return TEXT
        source, target = self._languages()
        for tag in (form.format(code) for form in _TAGS for code in _spellings(target)):
            if tag in vocabulary:
                return f"{tag} {TEXT}"
        if has_one_direction:
            raise self._no_code_for(target)
        tasks = getattr(self.config, "task_specific_params", None) or {}
        if prefix := tasks.get(f"translation_{code_of(source)}_to_{code_of(target)}", {}).get("prefix"):
            return prefix + TEXT
        template = _PATTERN if prompt.ends_at_line_break else _INSTRUCTION
        return template.format(source=display_name(source), target=display_name(target))

    def _with_codes(self) -> Prompt:
        """For M2M100, NLLB, mBART and SeamlessM4T."""
        source, target = map(self._code_token, self._languages())
        target_id = self.tokenizer.convert_tokens_to_ids(target)
        if self.config.model_type.startswith("seamless"):
            options = {"tgt_lang": target.strip("_")}
        elif type(self.tokenizer).__name__.startswith("MBartTokenizer"):  # mBART-50's has another name
            options = {"decoder_start_token_id": target_id}
        else:
            options = {"forced_bos_token_id": target_id}
        return Prompt(source_code=source.strip("_"), generate_options=options, codes=f"{source} to {target}")

    def _code_token(self, language: str) -> str:
        tokens = [*self.tokenizer.get_added_vocab(), *self.tokenizer.all_special_tokens]
        by_code = {token.strip("_").lower(): token for token in tokens if "_" in token}
        for code in _spellings(language):
            if code.lower() in by_code:
                return by_code[code.lower()]
        with_a_region = {token for code, token in by_code.items() if code.startswith(f"{code_of(language)}_")}
        if len(with_a_region) == 1:  # such as fr_XX
            return with_a_region.pop()
        raise self._no_code_for(language)

    def _no_code_for(self, language: str) -> OnevectorError:
        return OnevectorError(
            f"The system {self.name} has no code for the language '{language}'. Give the code that its model "
            "card lists."
        )


def _spellings(language: str) -> list[str]:
    """`fr` -> fr, fra_Latn and fra, with the user's own first."""
    parsed = parse(language) or langcodes.get("und")
    three_letters = parsed.to_alpha3()
    return [language, f"{three_letters}_{parsed.maximize().script}", three_letters, str(code_of(language))]
