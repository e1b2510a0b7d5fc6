"""When a run with free arguments may give a witness, in place of callers that show nothing."""

from __future__ import annotations

from collections.abc import Iterable

from kscan.judge.entries import unknown_value
from kscan.symbolic.observations import Observations
from kscan.symbolic.terms import Term


def is_blind(values: Iterable[tuple[Observations, Term]]) -> bool:
    """No caller that was evaluated got here, or each did with a number that is not known.

    A caller that shows a bound, or under whose checks the search failed, suggests that the others have one too.
    """
    return all(seen.stands_in or unknown_value(seen, term) for seen, term in values)
