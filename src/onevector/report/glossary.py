"""The page's terms, each explained after the passage in which it first appears."""

import re

from markupsafe import Markup

# The term, how to find it, and its meaning.
_TERMS = [
    (
        "BLEU",
        "BLEU",
        "A score from 0 to 100: how many of a translation's words and short phrases are also in a reference "
        "translation.",
    ),
    (
        "The generated language",
        "generated language",
        "A made-up pair: simple English sentences, and their translations into an invented language with another "
        "word order. Each sentence has one right answer.",
    ),
    ("Slot", r"\bslots?\b", "One vector of the memory, which is what attention may look at."),
    (
        "Token",
        r"\btokens?\b",
        "The unit that a model reads and writes: a word, a piece of a word or a punctuation mark.",
    ),
    ("95% interval", "95%", "The range that a score would probably stay in on other test sentences of the same kind."),
    (
        "Retention",
        "retention",
        "BLEU on long sentences divided by BLEU on short ones. At 1, nothing is lost with length.",
    ),
    (
        "Seed",
        r"\bseeds?\b",
        "The number that fixes a training run's random choices. Another seed gives a slightly different model.",
    ),
    (
        "Floor",
        r"\bfloor\b",
        "What the same outputs score against other sentences of like length: the score of knowing nothing about the "
        "source.",
    ),
    ("Bucket", r"\bbuckets?\b", "The test sentences in one range of source lengths."),
    ("chrF", "chrF", "Like BLEU, but it counts runs of characters, so a nearly right word earns something."),
    (
        "Loss",
        r"\bnats\b|(validation|training) loss",
        "How surprised a model is by the reference, in nats per token. Lower is better. Validation loss is measured "
        "on sentences that it does not train on.",
    ),
]


class Glossary:
    def __init__(self) -> None:
        self._left = list(_TERMS)

    def explain(self, passage: str, for_good: bool = True) -> Markup:
        """The passage's HTML, and then the terms that are new in it. A folded passage does not settle them for good."""
        text = re.sub(r"<[^>]*>", " ", passage)
        new = [term for term in self._left if re.search(term[1], text, re.IGNORECASE)]
        self._left = [term for term in self._left if term not in new or not for_good]
        entries = Markup().join(Markup("<p><dfn>{}.</dfn> {}</p>").format(name, meaning) for name, _, meaning in new)
        return Markup(passage) + (Markup('<aside class="terms">{}</aside>').format(entries) if new else "")
