"""Runs examples/tour.ipynb with its answers filled in, and saves the outputs under the cells as a student gets them."""

import ast
import re
import tempfile
import textwrap
from pathlib import Path

import nbformat
from nbclient import NotebookClient

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def with_answers(solutions: str) -> nbformat.NotebookNode:
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    answers = [node for node in ast.parse(solutions).body if isinstance(node, ast.FunctionDef)]
    for cell in notebook.cells:
        for answer in answers:
            if gap := re.search(rf"^( *)def {answer.name}\(.*raise NotImplementedError", cell.source, re.M | re.S):
                cell.source = cell.source.replace(gap[0], textwrap.indent(ast.unparse(answer), gap[1]))
    return notebook


def main() -> None:
    lab, done = with_answers(""), with_answers((EXAMPLES / "tour_solutions.py").read_text())
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(done, resources={"metadata": {"path": folder}}).execute()
    for cell, ran in zip(lab.cells, done.cells, strict=True):
        if cell.cell_type == "code":
            # Progress notes and warnings name the machine's folders.
            cell.outputs = [output for output in ran.outputs if output.get("name") != "stderr"]
            cell.execution_count = ran.execution_count
    nbformat.write(lab, EXAMPLES / "tour.ipynb")


if __name__ == "__main__":
    main()
