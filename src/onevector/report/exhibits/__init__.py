"""The parts of a report, a file for each subject. Each gives what its numbers allow, which may be nothing."""

from onevector.evaluation.results import Results
from onevector.report.exhibits import controls, cost, curve, joined, loss, other_tests, path, probe, width
from onevector.report.exhibits.exhibit import Exhibit

NAMES = [
    "bleu-by-length",
    "length-ratio",
    "tokens-seen",
    "training",
    "other-tests",
    "width",
    "joined",
    "loss",
    "probe",
    "path",
    "cost",
]


def exhibits(results: Results) -> list[Exhibit]:
    """The curve first."""
    subjects = (curve, controls, other_tests, width, joined, loss, probe, path, cost)
    return [exhibit for subject in subjects for exhibit in subject.exhibits(results)]
