"""An image that cannot start: its interpreter is gone, or NVIDIA's runtime refuses the host."""

import operator
import re
from collections.abc import Iterator
from typing import Optional

from envcheck._checks.faults import Parties, word
from envcheck._checks.gpu.cards import nvidia_cards
from envcheck._report import Claim, Fix
from envcheck._rules import driver_cuda, phrased, release
from envcheck._snapshot import Snapshot
from envcheck._snapshot.faults import MissingInterpreter

_TESTS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "=": operator.eq, "!=": operator.ne}
_CONSUMER_BRANDS = ("geforce", "titan")


def check(snapshot: Snapshot, require: tuple[str, ...]) -> Iterator[Claim]:
    for need in snapshot.image.host_needs if snapshot.image else ():
        # A space means "or", and a comma "and".
        ways = [[_holds(clause, snapshot) for clause in way.split(",")] for way in need.split()]
        if ways and all(False in way for way in ways):
            yield _refused(need.split()[0], snapshot)


def _refused(demand: str, snapshot: Snapshot) -> Claim:
    clause = next(each for each in demand.split(",") if _holds(each, snapshot) is False)
    if not clause.startswith(("cuda", "driver")):
        return Claim(phrased("image-refuses-card", clause=clause, card=nvidia_cards(snapshot)[0].name))
    driver, cuda = snapshot.driver.version and f"driver {snapshot.driver.version}", driver_cuda(snapshot.driver)
    return Claim(phrased("image-refuses-driver", clause=clause, driver=driver, cuda=str(cuda)))


def _holds(clause: str, snapshot: Snapshot) -> Optional[bool]:
    found = re.fullmatch(r"(cuda|driver|arch|brand)([<>!]?=|[<>])([\w.]+)", clause)
    cards = nvidia_cards(snapshot)
    if not found or not (cards or snapshot.driver.version):
        return None
    key, test, wanted = found.groups()
    if key == "brand":
        names = " ".join(card.name or "" for card in cards)
        brand = next((name for name in _CONSUMER_BRANDS if re.search(name, names, re.I)), None)
        return None if brand is None or test != "=" else wanted.startswith(brand)
    facts = {"cuda": driver_cuda(snapshot.driver), "driver": snapshot.driver.version}
    have = release(facts.get(key, cards[0].capability if cards else None))[: len(release(wanted))]
    return bool(_TESTS[test](have, release(wanted))) if have else None


@word.register(MissingInterpreter)
def _missing_interpreter(cause: MissingInterpreter, parties: Parties) -> Claim:
    path = cause.needer.path
    if cause.target == path:
        message = f"the image starts the interpreter {path}, which it does not have"
        fix = "install it, or start python3"
    else:
        message = f"the image starts {path}, a link to the interpreter {cause.target}, which it does not have"
        fix = "use the same base image in the stage that makes the environment and in the stage that runs it"
    return parties.claim(message, [], [Fix(fix)])
