"""The parts of a report, a file for each subject. Each gives what its numbers allow, which may be nothing."""

from onevector.evaluation.results import Results
from onevector.report.sections import controls, cost, curve, joined, loss, other_tests, path, probe, width
from onevector.report.sections.section import Section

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


def sections(results: Results) -> list[Section]:
    """The curve first."""
    subjects = (curve, controls, other_tests, width, joined, loss, probe, path, cost)
    return [section for subject in subjects for section in subject.sections(results)]
