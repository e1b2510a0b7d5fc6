"""`bundle_of_0.1.0` was written by that release. Its libraries are left out, and its verdicts are stand-ins."""

import shutil
from pathlib import Path

import msgspec

from kscan.verdict import Verdict
from kscan_validate.bundle import read_manifest
from kscan_validate.machine import Gpu
from kscan_validate.operator import plan as operator_plan
from kscan_validate.route import Session
from kscan_validate.runner import run_bundle
from kscan_validate.source import plan as source_plan

BUNDLE = Path(__file__).parent / "bundle_of_0.1.0"


class Again:
    name = "operator"

    def warm_up(self, repros, session):
        pass

    def run(self, repro, session):
        return Verdict(outcome="inconclusive", summary="it ran again")


def test_its_plans_are_read_by_both_routes():
    plans = {repro.route: repro.plan for repro in read_manifest(BUNDLE).repros}
    assert msgspec.convert(plans["operator"], operator_plan.Plan).target.operators == ("blur",)
    assert msgspec.convert(plans["source"], source_plan.Plan).entries[0].function == "scale_matrix"


def test_its_verdicts_stand_except_that_an_acquittal_is_tried_again(tmp_path):
    session = Session(Path(shutil.copytree(BUNDLE, tmp_path / "bundle")), 20, tmp_path, print)
    verdicts = run_bundle(session, routes=[Again()], find_gpus=lambda: [Gpu("", "", {})])
    assert sorted((verdict.outcome, verdict.summary) for verdict in verdicts.values()) == [
        ("confirmed", "a stored verdict"),
        ("confirmed", "a stored verdict"),
        ("inconclusive", "it ran again"),
    ]
