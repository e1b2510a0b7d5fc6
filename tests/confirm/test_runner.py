"""The runner, with a route that misbehaves on request."""

import json
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from kscan.cli import main
from kscan.errors import KscanError
from kscan.findings import Finding, ScanResult, Summary
from kscan.options import Options
from kscan.verdict import Verdict
from kscan_validate.bundle import read_manifest
from kscan_validate.machine import Gpu
from kscan_validate.planning import built_in_turn, write_bundle
from kscan_validate.route import Declined, NeedsWholeGpu, Session, Workspace
from kscan_validate.runner import Shard, run_bundle
from kscan_validate.settings import Settings


class Scripted:
    """Does what the finding's message says."""

    def __init__(self, name="scripted", memory=0, version=1):
        self.name, self.memory, self.version = name, memory, version

    def accepts(self, finding, trace):
        return True

    def prepare(self, repros, workspace):
        for repro in repros:
            problem = "cannot be built" if repro.finding.message == f"unbuildable by {self.name}" else ""
            yield replace(repro, plan={"version": self.version}, problem=problem, memory=self.memory)

    def warm_up(self, repros, session):
        pass

    def run(self, repro, session):
        action = repro.finding.message
        with open(session.bundle / "runs", "a") as log:
            log.write(f"{action}\n")
        if action == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if action == "raise":
            raise ValueError("a bug in the route")
        if action == "hang":
            (session.bundle / "grandchild").write_text(str(subprocess.Popen(["sleep", "60"]).pid))
            time.sleep(60)
        if action == f"declined by {self.name}":
            return Declined("not in this torch")
        if action == "hungry" and session.is_shared:
            return NeedsWholeGpu()
        started = time.monotonic()
        time.sleep(0.2 if action == "slow" else 0)
        facts = {"gpu": os.environ["WHICH_GPU"], "from": str(started), "to": str(time.monotonic())}
        return Verdict(outcome="confirmed", summary=action, evidence=facts)


def workspace(bundle):
    return Workspace(bundle, Options(), Settings(), bundle.parent)


def write(bundle, *actions, routes=None):
    span = {"column": 1, "end_line": 1, "end_column": 2, "function": "f", "rule": "index-overflow", "path": "a.cu"}
    findings = tuple(Finding(id=str(n), line=n, message=m, confidence="high", **span) for n, m in enumerate(actions))
    write_bundle(ScanResult(findings=findings, summary=Summary()), {}, workspace(bundle), routes or [Scripted()])


def run(bundle, gpus=1, timeout=20, routes=None, **options):
    devices = [Gpu("WHICH_GPU", str(number), {"device": "card"}, 100) for number in range(gpus)]
    session = Session(bundle, timeout, bundle.parent, print)
    return run_bundle(session, routes=routes or [Scripted()], find_gpus=lambda: devices, **options)


def runs(bundle):
    return (bundle / "runs").read_text().splitlines()


def overlap(verdicts):
    spans = sorted((float(v.evidence["from"]), float(v.evidence["to"])) for v in verdicts.values())
    return spans[1][0] < spans[0][1]


@pytest.fixture
def bundle(tmp_path):
    return tmp_path / "bundle"


def test_a_crash_an_error_and_a_hang_lose_no_other_verdict(bundle):
    write(bundle, "crash", "raise", "hang", "fine")
    verdicts = run(bundle, timeout=2)
    assert [verdicts[n].outcome for n in "0123"] == ["inconclusive"] * 3 + ["confirmed"]
    assert "killed by SIGSEGV" in verdicts["0"].summary
    assert "ValueError: a bug in the route" in verdicts["1"].summary
    assert "still running after 2 s" in verdicts["2"].summary
    assert verdicts["3"].environment == {"device": "card"}
    state = Path(f"/proc/{(bundle / 'grandchild').read_text()}/stat")
    assert not state.exists() or state.read_text().split()[2] == "Z"


def test_an_interrupted_run_resumes(bundle):
    def interrupt(repro, verdict, done, total):
        raise KeyboardInterrupt

    write(bundle, "first", "second")
    with pytest.raises(KeyboardInterrupt):
        run(bundle, listener=interrupt)
    assert len(run(bundle)) == 2
    assert runs(bundle) == ["first", "second"]


def test_a_terminated_command_reports_the_verdicts_that_it_has(bundle, monkeypatch):
    def run_until_terminated(session, listener, **options):
        def announce(*verdict):
            listener(*verdict)
            signal.raise_signal(signal.SIGTERM)

        run(session.bundle, listener=announce)

    write(bundle, "first", "second")
    monkeypatch.setattr("kscan_validate.runner.run_bundle", run_until_terminated)
    done = CliRunner().invoke(main, ["confirm", str(bundle), "--format", "json"])
    assert done.exit_code == 130
    assert [finding.get("verdict") for finding in json.loads(done.stdout)["findings"]] == ["confirmed", None]


def test_only_an_inconclusive_or_changed_repro_runs_again(bundle):
    write(bundle, "fine", "crash")
    run(bundle)
    write(bundle, "fine", "crash")
    run(bundle)
    assert runs(bundle) == ["fine", "crash", "crash"]
    write(bundle, "fine", routes=[Scripted(version=2)])
    run(bundle)
    run(bundle, resume=False)
    assert runs(bundle)[3:] == ["fine", "fine"]


def test_shards_divide_the_repros(bundle):
    write(bundle, *"abcde")
    shares = [run(bundle, shard=Shard(index, 2)) for index in (1, 2)]
    assert sorted([*shares[0], *shares[1]]) == list("01234")
    assert sorted(map(len, shares)) == [2, 3]


def test_each_gpu_gets_a_worker(bundle):
    write(bundle, "slow", "slow")
    assert {verdict.evidence["gpu"] for verdict in run(bundle, gpus=2).values()} == {"0", "1"}


def test_workers_that_share_a_gpu_stay_within_its_memory(bundle):
    write(bundle, "slow", "slow", routes=[Scripted(memory=60)])
    assert not overlap(run(bundle, workers_per_gpu=2))


def test_a_repro_that_was_crowded_out_runs_again_alone(bundle):
    write(bundle, "hungry", "fine")
    assert run(bundle, workers_per_gpu=2)["0"].outcome == "confirmed"
    assert runs(bundle).count("hungry") == 2


def test_a_repro_that_never_started_has_no_verdict(bundle):
    write(bundle, "slow", "slow")
    assert len(run(bundle, time_budget=0.15)) < 2


def test_the_next_route_takes_over(bundle):
    routes = [Scripted("first"), Scripted("second")]
    write(bundle, "unbuildable by first", "declined by first", routes=routes)
    verdicts = run(bundle, routes=routes)
    assert (verdicts["0"].route, verdicts["0"].outcome) == ("second", "confirmed")
    assert (verdicts["1"].outcome, verdicts["1"].summary) == ("inconclusive", "not in this torch")
    verdicts = run(bundle, routes=routes, build=lambda repros, _: built_in_turn(repros, workspace(bundle), routes[1]))
    assert (verdicts["1"].route, verdicts["1"].outcome) == ("second", "confirmed")


def test_a_deferred_repro_runs_while_the_next_is_built_and_the_bundle_keeps_both(bundle):
    class Deferring(Scripted):
        def prepare(self, repros, workspace):
            return (replace(repro, problem="not built", is_deferred=True) for repro in repros)

    def build(repros, builds):
        for repro in built_in_turn(repros, workspace(bundle), Scripted()):
            yield repro
            assert heard.acquire(timeout=10)

    heard = threading.Semaphore(0)
    write(bundle, "first", "second", routes=[Deferring()])
    assert {verdict.summary for verdict in run(bundle).values()} == {"not built"}
    assert len(run(bundle, build=build, listener=lambda *_: heard.release())) == 2
    assert {verdict.outcome for verdict in run(bundle).values()} == {"confirmed"}
    assert runs(bundle) == ["first", "second"]


def test_further_entries_are_built_only_for_a_repro_that_the_first_did_not_settle(bundle):
    def build(repros, builds):
        asked.append((builds, [repro.finding.message for repro in repros]))
        return built_in_turn(repros, workspace(bundle), routes[builds == "every entry"])

    asked, routes = [], [Scripted("first"), Scripted("second")]
    write(bundle, "fine", "declined by first", routes=routes)
    assert run(bundle, routes=routes, build=build)["1"].outcome == "confirmed"
    assert asked == [("one entry", ["declined by first"]), ("every entry", ["declined by first"])]


def test_a_newer_bundle_is_refused(bundle):
    write(bundle, "fine")
    (bundle / "manifest.json").write_text(json.dumps({"version": 99, "kscan": "9.0", "repros": "of another shape"}))
    with pytest.raises(KscanError, match="format version 99"):
        read_manifest(bundle)


def test_a_repro_cannot_name_a_folder_outside_its_bundle(bundle):
    write(bundle, "fine")
    manifest = bundle / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"a_0_0"', '"../elsewhere"'))
    with pytest.raises(KscanError, match="cannot read"):
        write(bundle)


def test_a_folder_with_other_files_is_left_alone(bundle):
    bundle.mkdir()
    (bundle / "notes.txt").write_text("mine")
    with pytest.raises(KscanError, match="is not a bundle"):
        write(bundle, "fine")
    assert [path.name for path in bundle.iterdir()] == ["notes.txt"]
