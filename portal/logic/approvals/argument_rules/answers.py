"""The three answers to "is this call inside that rule?", and how they combine."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class CannotTell:
    #: A sentence for the model. It names arguments, and never quotes their values.
    why: str

    def __bool__(self) -> bool:
        raise TypeError("Compare an answer with `is True` or `is False`.")


Answer = bool | CannotTell


def no_argument(name: str) -> CannotTell:
    return CannotTell(f"The tool has no argument {name}. An administrator must fix the rule.")


def miscased(name: str) -> CannotTell:
    return CannotTell(f"Write the name {name[:200]} in exactly that letter case.")


def opposite(answer: Answer) -> Answer:
    return answer if isinstance(answer, CannotTell) else not answer


def all_of(answers: Iterable[Answer]) -> Answer:
    """Stops at the first no, which settles it whatever could not be told."""
    result: Answer = True
    for answer in answers:
        if answer is False:
            return False
        if result is True:
            result = answer
    return result


def any_of(answers: Iterable[Answer]) -> Answer:
    return opposite(all_of(map(opposite, answers)))


def unanimous(answers: Iterable[Answer], why_not: str) -> Answer:
    """The answer that all give. So a rule restricts if any is inside it, and allows if all are."""
    seen = set()
    for answer in answers:
        if isinstance(answer, CannotTell):
            return answer
        seen.add(answer)
        if len(seen) > 1:
            break
    return seen.pop() if len(seen) == 1 else CannotTell(why_not)
