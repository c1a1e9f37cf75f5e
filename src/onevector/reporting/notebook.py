"""Results as the Python API returns them: the content of results.json, which shows itself in Jupyter."""

from functools import partial
from typing import Any

from onevector.evaluation.results import Results
from onevector.reporting.caveats import warnings
from onevector.reporting.charts import draw_curve, thinned
from onevector.reporting.findings import conclusion, diagnosis
from onevector.reporting.page import templates
from onevector.reporting.sections.paragraphs import paragraphs
from onevector.reporting.style import data_url, make_figure, save, styling
from onevector.reporting.terminal import models_table


class ResultsDict(dict[str, Any]):
    """A plain dict in all else."""

    @classmethod
    def of(cls, results: Results) -> "ResultsDict":
        return cls(results.model_dump(mode="json"))

    def _repr_html_(self) -> str:
        results = Results(**self)
        if joined := paragraphs(results):
            answer, table, draw = joined.conclusion, joined.table, joined.draw
        else:
            answer = " ".join([conclusion(results), *diagnosis(results)])
            table = models_table(results)
            draw = partial(draw_curve, results, "bleu", names=thinned(results).names)
        assert draw
        with styling(None):
            image = data_url(save(make_figure(draw), "png"), "png")
        template = templates().get_template("notebook.html")
        return template.render(answer=answer, table=table, image=image, notes=warnings(results))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython stores this beside the HTML, and the whole dict would be a megabyte."""
        printer.text(f"The results of {', '.join(self['systems'])}: a dict with the keys {', '.join(self)}")
