"""A user's function from a list of sentences to a list of translations. It may wrap any engine, server or API."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from onevector.errors import OnevectorError, explain, suggest
from onevector.evaluation.results import SystemFacts
from onevector.storage.files import digest
from onevector.storage.fingerprints import fingerprint
from onevector.storage.user_code import UserCode
from onevector.storage.user_modules import import_user_code
from onevector.systems.base import CachedSystem
from onevector.systems.cache import Output, OutputCache

Translate = Callable[[list[str]], Iterable[str]]

_BATCH = 32  # inputs in a call: enough for an engine to batch, and little to lose if a call fails
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

# A function may change what it refers to, such as a counter of its calls, and that is no edit.
# So its fingerprint after our calls stands for the one before them.
_before_our_calls: dict[str, str] = {}


class FunctionSystem(CachedSystem):
    def __init__(self, name: str, source: str, load: Callable[[], Translate], cache: OutputCache):
        """`load` is called only if there is something to translate, since a file may load a model as it is imported."""
        super().__init__(name, cache)
        self.source = source
        self.load = load

    def facts(self) -> SystemFacts:
        return SystemFacts(kind="function", source=self.source)

    def translate_in_batches(self, sources: list[str]) -> Iterator[dict[str, Output]]:
        function = self.load()
        for start in range(0, len(sources), _BATCH):
            batch = sources[start : start + _BATCH]
            yield dict(zip(batch, map(Output, self._call(function, batch)), strict=True))

    def _call(self, function: Translate, batch: list[str]) -> list[str]:
        try:
            returned = function(list(batch))
            is_list = isinstance(returned, Iterable) and not isinstance(returned, str | bytes | Mapping)
            outputs = list(returned) if is_list else []
        except (Exception, SystemExit) as error:
            raise self._failure(f"raised {explain(error)}", batch) from error
        if not is_list:
            raise self._failure(f"returned {type(returned).__name__}, and not a list of strings,", batch)
        if len(outputs) != len(batch):
            raise self._failure(f"returned {len(outputs):,} lines, and not one for each input,", batch)
        if wrong := [output for output in outputs if not isinstance(output, str)]:
            raise self._failure(f"returned a list that holds {type(wrong[0]).__name__}, and not only strings,", batch)
        return [output.encode(errors="replace").decode() for output in outputs]  # half a character cannot be stored

    def _failure(self, what: str, batch: list[str]) -> OnevectorError:
        kept = f"in {self.cache.file}" if self.cache.file else "while this process lives"
        return OnevectorError(
            f"The system {self.name}: {self.source} {what} for {len(batch):,} inputs, the first of which begins "
            f"{batch[0][:50]!r}. Its {len(self.cache.outputs):,} outputs so far are kept {kept}. Run again to go on "
            "from there, or correct the function, which then starts anew."
        )


class LiveFunction(FunctionSystem):
    """Given as itself, in Python."""

    def __init__(self, name: str, function: Translate, out: Path | None):
        now = fingerprint(function)
        source = getattr(function, "__name__", type(function).__name__)
        super().__init__(name, source, lambda: function, OutputCache(_before_our_calls.get(now, now), out))

    def release(self) -> None:
        _before_our_calls[fingerprint(self.load())] = self.cache.identity


def from_file(name: str, file: Path, function_name: str, out: Path | None) -> FunctionSystem:
    code = UserCode.read(file)
    try:
        statements = ast.parse(code.content, str(file)).body
    except (SyntaxError, ValueError) as error:
        raise OnevectorError(f"Cannot import {file}: {error}.") from error

    @cache
    def load() -> Any:
        try:
            module = import_user_code(code)
        except (Exception, SystemExit) as error:
            raise OnevectorError(f"The system {name}: importing {file} raised {explain(error)}.") from error
        functions = [key for key, value in vars(module).items() if callable(value)]
        if function_name not in functions:
            raise OnevectorError(f"{file} has no function {function_name}. {suggest(function_name, functions)}")
        return getattr(module, function_name)

    if not any(isinstance(statement, ast.FunctionDef) and statement.name == function_name for statement in statements):
        load()  # it may be assigned or imported, and a wrong name should cost no other system's time
    identity = digest([function_name, _code_behind(function_name, statements), code.helper_digests])
    return FunctionSystem(name, f"{file.name}:{function_name}", load, OutputCache(identity, out))


def _code_behind(function_name: str, statements: list[ast.stmt]) -> list[str]:
    """All of a file but its comments and the definitions that nothing leads to, so that to edit those costs nothing."""
    names = {function_name}
    while True:
        used = [
            statement
            for statement in statements
            if not isinstance(statement, _DEFINITIONS) or statement.decorator_list or statement.name in names
        ]
        named = {node.id for statement in used for node in ast.walk(statement) if isinstance(node, ast.Name)}
        if named & {"globals", "eval", "exec"}:  # which may lead anywhere
            return list(map(ast.unparse, statements))
        if named <= names:
            return list(map(ast.unparse, used))
        names |= named
