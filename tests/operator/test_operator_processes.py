import os
import time

from kscan_validate.isolation import isolated
from kscan_validate.operator.journal import each_isolated
from kscan_validate.operator.sharing import reserved

GIB = 2**30


def test_a_crash_or_a_hang_loses_only_its_own_item():
    def work(item):
        if item == "crash":
            os._exit(3)
        time.sleep(60 if item == "hang" else 0)
        return item

    assert each_isolated(work, ["a", "crash", "b", "hang", "c"], seconds_each=1, seconds=30) == [
        "a",
        None,
        "b",
        None,
        "c",
    ]


def test_a_reservation_waits_only_when_the_card_is_full(tmp_path):
    def reserve(size):
        with reserved(tmp_path / "memory.lock", size, 8 * GIB):
            return True

    with reserved(tmp_path / "memory.lock", 5 * GIB, 8 * GIB):
        assert isolated(lambda: reserve(3 * GIB), timeout=10).value
        assert isolated(lambda: reserve(4 * GIB), timeout=0.3).status == "timed-out"
    assert isolated(lambda: reserve(8 * GIB), timeout=10).value
