"""The Hub route, through the real `datasets`, against a stand-in on the loopback address."""

import hashlib
import io
import json
import os
import shlex
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pyarrow
import pyarrow.parquet
import pytest
from support import ROOT, cli, read_results, refusal

from onevector.config import loading
from onevector.data.prepared import PreparedCorpus
from onevector.data.sources.generated import generate

PAIRS = list(generate(200))
COMMIT = "a" * 40
ONLINE, OFFLINE = True, False


def parquet(pairs):
    content, rows = io.BytesIO(), [{"translation": {"fr": fr, "en": en}} for en, fr in pairs]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), content)
    return content.getvalue()


FILES = {"train": "fr-en/train-00000-of-00001.parquet", "test": "fr-en/test-00000-of-00001.parquet"}
CONFIGS = [{"config_name": "fr-en", "data_files": [{"split": name, "path": path} for name, path in FILES.items()]}]
SIZES = [{"config_name": "fr-en", "splits": [{"name": name, "num_examples": 7} for name in FILES]}]
REPOSITORIES = {
    "team/pairs": {
        "README.md": f"---\nconfigs: {json.dumps(CONFIGS)}\n---\n".encode(),
        FILES["train"]: parquet(PAIRS[:190]),
        FILES["test"]: parquet(PAIRS[190:]),
    },
    "team/huge": {
        "README.md": f"---\nconfigs: {json.dumps(CONFIGS)}\ndataset_info: {json.dumps(SIZES)}\n---\n".encode(),
        FILES["train"]: b"a run that fetched this would fail",
        FILES["test"]: parquet(PAIRS[:7]),
    },
    "team/shards": {f"fr-en/train-0000{i}-of-00004.parquet": parquet(PAIRS[50 * i : 50 * i + 50]) for i in range(4)},
    "team/lines": {"train.jsonl": "".join(json.dumps({"en": en, "fr": fr}) + "\n" for en, fr in PAIRS).encode()},
    "team/untested": {"train.parquet": parquet(PAIRS)},
    "team/scripted": {"scripted.py": b"raise SystemExit\n"},
}

REPOSITORIES["Helsinki-NLP/europarl"] = REPOSITORIES["team/shards"]
REPOSITORIES["wmt/wmt14"] = REPOSITORIES["team/huge"]
REPOSITORIES["team/gated"] = REPOSITORIES["team/pairs"]
REPOSITORIES["team/text-test"] = {"test.jsonl": REPOSITORIES["team/lines"]["train.jsonl"]}
BOTH_WAYS = [
    {"config_name": name, "data_files": [{"split": "train", "path": f"{name}.parquet"}]} for name in ("en-fr", "fr-en")
]
REPOSITORIES["team/both"] = {
    "README.md": f"---\nconfigs: {json.dumps(BOTH_WAYS)}\n---\n".encode(),
    "en-fr.parquet": parquet(PAIRS[:100]),
    "fr-en.parquet": parquet(PAIRS[100:]),
}
DOWNLOADED, BUSY, COMMITS = [], [], [COMMIT]  # BUSY holds the statuses of the next answers, and the last commit is main


class Hub(BaseHTTPRequestHandler):
    commit = COMMIT

    def do_GET(self):
        parts = unquote(urlsplit(self.path).path).removeprefix("/api").split("/")[2:]
        parts = ["team", *parts] if parts[:1] == ["pairs"] and self.path.startswith("/api") else parts  # an old id
        name, (action, revision, *rest) = "/".join(parts[:2]), parts[2:] or ["revision", ""]
        files, path = REPOSITORIES.get(name), "/".join(rest)
        if files is None:
            return self.answer(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        self.commit = revision if revision in COMMITS else COMMITS[-1]
        if BUSY:
            return self.answer(BUSY.pop(), b"{}", {})
        if revision not in ("", "main", *COMMITS):
            return self.answer(404, b"{}", {"X-Error-Code": "RevisionNotFound"})
        if name == "team/gated" and action == "resolve":
            return self.answer(401, b"{}", {"X-Error-Code": "GatedRepo"})
        entries = [{"type": "file", "path": key, "size": len(value), "oid": "0"} for key, value in files.items()]
        if action == "revision":
            content = {"id": name, "sha": self.commit, "siblings": [{"rfilename": key} for key in files]}
        elif action == "tree":
            entries.append({"type": "directory", "path": "fr-en", "oid": "0"})
            deep = "recursive=true" in self.path.lower()
            content = [e for e in entries if e["path"].rpartition("/")[0] == path or (deep and not path)]
        elif action == "paths-info":
            wanted = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            content = [entry for entry in entries if entry["path"] in wanted]
        elif path in files:
            DOWNLOADED.extend([path] * (self.command == "GET"))
            return self.answer(200, files[path], {"ETag": hashlib.sha1(files[path]).hexdigest()})
        else:
            return self.answer(404, b"{}", {"X-Error-Code": "EntryNotFound"})
        return self.answer(200, json.dumps(content).encode(), {})

    do_HEAD = do_POST = do_GET

    def answer(self, status, content, headers):
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(content), "X-Repo-Commit": self.commit}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def empty_cache():
    shutil.rmtree(os.environ["HF_HOME"], ignore_errors=True)
    DOWNLOADED[:], BUSY[:], COMMITS[:] = [], [], [COMMIT]


def prepare(is_online, *overrides, experiment=("multi30k", "data.target_lang=fr")):
    if not is_online:
        return cli("prepare", *experiment, *overrides)
    with ThreadingHTTPServer(("127.0.0.1", urlsplit(os.environ["HF_ENDPOINT"]).port), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            return cli("prepare", *experiment, *overrides)
        finally:
            server.shutdown()


def test_a_hub_corpus_and_another_test_split_are_fetched_and_then_work_offline():
    others = "evaluate.other_tests={news: {path: team/huge}, text: {path: team/text-test}}"
    for state in (ONLINE, OFFLINE):
        process = prepare(state, "data.path=team/pairs", others)
        assert process.returncode == 0 and b"news: 7 pairs" in process.stderr, process.stderr.decode()
        assert b"text: 200 pairs" in process.stderr and (b"MB of team/pairs" in process.stderr) == (state == ONLINE)
    assert b"as it was when last seen" in process.stderr
    (folder,) = Path("data/prepared").glob("*/ready")
    assert PreparedCorpus(folder).sentences("test") == PAIRS[190:]


def test_a_closed_port_points_to_local_files():
    message = refusal(prepare(OFFLINE, "data.path=team/pairs"))
    assert "cannot be reached for team/pairs" in message and "To use local files" in message


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["data.path=team/nothing"], ["neither a local path nor a data set", "To use local files"]),
        (["data.path=team/pairs", "data.target_lang=de"], ["no config 'en-de'", "fr-en", "To use local files"]),
        (["evaluate.other_tests.a.path=team/untested"], ["no test split, only train", "other_tests.a.path"]),
        (["data.path=team/gated"], ["is gated", "hf auth login"]),
        (["data.path=team/pairs", "data.revision=0123"], ["no such revision", "data.revision"]),
        (["data.path=team/scripted"], ["only a loading script", "Parquet"]),
    ],
)
def test_what_the_hub_lacks_is_explained(overrides, expected):
    message = refusal(prepare(ONLINE, *overrides))
    assert all(part in message for part in expected), message


def test_max_pairs_downloads_only_the_shards_that_it_reads_and_they_work_offline():
    process = prepare(ONLINE, "data.path=team/shards", "data.max_pairs=70")
    assert f"Downloads from the Hub go to {os.environ['HF_HOME']}" in process.stderr.decode()
    assert sorted(set(DOWNLOADED)) == [f"fr-en/train-0000{i}-of-00004.parquet" for i in range(2)]
    process = prepare(OFFLINE, "data.path=team/shards", "data.max_pairs=90", "data.cache=elsewhere")
    assert process.returncode == 0 and list(Path("elsewhere").glob("*/ready")), process.stderr.decode()
    assert "lacks that part" in refusal(prepare(OFFLINE, "data.path=team/shards"))


def test_a_corpus_that_is_not_parquet_is_prepared_offline_with_other_settings():
    assert prepare(ONLINE, "data.path=team/lines").returncode == 0
    process = prepare(OFFLINE, "data.path=team/lines", "data.tokenizer.size=100")
    assert process.returncode == 0 and len(list(Path("data/prepared").glob("*/ready"))) == 2, process.stderr.decode()


def test_a_busy_hub_is_asked_again_and_is_not_called_offline():
    BUSY[:] = [429]
    assert prepare(ONLINE, "data.path=team/pairs").returncode == 0 and not BUSY
    BUSY[:] = [503] * 99
    assert "too busy to give team/lines (HTTP 503)" in refusal(prepare(ONLINE, "data.path=team/lines"))


def test_a_run_keeps_to_its_revision_unless_another_is_named():
    def revision(*overrides, out="run"):
        assert prepare(ONLINE, "data.path=team/pairs", *overrides, "--out", out).returncode == 0
        return loading.load(Path(out, "config.yaml")).data.revision

    assert revision() == COMMIT
    COMMITS.append("1" * 40)
    assert revision() == COMMIT and len(list(Path("data/prepared").glob("*/ready"))) == 1
    assert revision(out="new") == revision("data.revision=main") == "1" * 40


def test_each_direction_gets_its_own_config():
    for source, target in (("en", "fr"), ("fr", "en")):
        languages = f"data.source_lang={source}", f"data.target_lang={target}"
        assert f"({source}-{target}, train)" in prepare(ONLINE, "data.path=team/both", *languages).stderr.decode()


@pytest.mark.parametrize("report", sorted(path.parent.name for path in ROOT.glob("reports/*/config.yaml")))
def test_each_committed_reports_command_starts_in_an_empty_folder(report):
    repeating = read_results(ROOT / "reports" / report)["repeating"]
    (line,) = repeating["commands"]
    program, command, *experiment = shlex.split(line)
    assert (program, command) == ("onevector", "run") and f"`{line}`" in (ROOT / "docs/results.md").read_text()
    controls = ["--only", "lstm"] if report == "embeddings" else []  # the stand-in has no pretrained models
    process = prepare(ONLINE, "data.max_pairs=200", *controls, experiment=experiment)
    assert process.returncode == 0, process.stderr.decode()
    assert ("the command downloads" in repeating["numbers"]) == bool(DOWNLOADED)
    assert repeating["numbers"].startswith("Only close" if DOWNLOADED else ("Equal", "Only close. An earlier version"))


def test_an_id_without_its_owner_is_the_one_that_the_hub_answers_with():
    for state, size in ((ONLINE, 100), (OFFLINE, 110)):
        process = prepare(state, "data.path=pairs", f"data.tokenizer.size={size}")
        assert process.returncode == 0 and b"team/pairs (fr-en, test)" in process.stderr, process.stderr.decode()
