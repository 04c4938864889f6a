"""Tell which storm each line of an ATCF deck is of, since a line gives a number and no season."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from tcjax.sources.tracks.deck_lines import HISTORY, DeckLine
from tcjax.sources.tracks.fixes import NO_NAME

# In the decks of 2005-2018, a storm's own cycles pause for four days at most.
_LONGEST_PAUSE = timedelta(days=7)


class _Cycle(NamedTuple):
    """A cycle is what a deck says under one label, such as WP18, at one time."""

    time: datetime
    name: str
    has_carq: bool


class DeckStorm(NamedTuple):
    storm_id: str
    name: str = ""
    stale: bool = False
    """A stale storm is another system, whose cycles were left in the numbered storm's deck."""


def storms_of(lines: list[DeckLine]) -> Iterator[DeckStorm]:
    """Yield each line's storm. A line with no date goes with the one before."""
    storms, storm = _storms(lines), DeckStorm("")
    for line in lines:
        if line.label and line.date:
            storm = storms[line.label][line.date]
        elif storm.storm_id[:4] != line.label:
            storm = DeckStorm(line.label)
        yield storm


def _storms(lines: list[DeckLine]) -> dict[str, dict[datetime, DeckStorm]]:
    """Return the storm under each label at each date."""
    cycles = defaultdict[str, dict[datetime, _Cycle]](dict)
    for line in lines:
        if line.date and (line.date not in cycles[line.label] or line.technique in HISTORY):
            cycle = cycles[line.label].get(line.date, _Cycle(line.date, "", has_carq=False))
            # Models keep stale names, such as 90L.
            named = line.technique in HISTORY and line.name not in NO_NAME
            cycles[line.label][line.date] = _Cycle(
                line.date,
                line.name if named else cycle.name,
                has_carq=cycle.has_carq or line.technique == "CARQ",
            )
    return {label: _identify_storms(label, by_date.values()) for label, by_date in cycles.items()}


def _identify_storms(label: str, cycles: Iterable[_Cycle]) -> dict[datetime, DeckStorm]:
    """Return the storm at each time. Joined decks give one for each season, such as WP182005.

    An a-deck begins as a copy of an invest's, and so may hold cycles of earlier systems that had
    the invest's number. Those get a suffix.
    """
    systems = sorted(_split_at_pauses(sorted(cycles)), key=_claim_to_number, reverse=True)
    real_time = any(cycle.has_carq for system in systems for cycle in system)
    storms, turns = dict[datetime, DeckStorm](), defaultdict[str, int](int)
    for system in systems:
        storm_id = f"{label}{_season(label, system)}"
        forecasts_alone = real_time and not any(cycle.has_carq for cycle in system)
        turn = turns[storm_id] = max(turns[storm_id], forecasts_alone) + 1
        name = next((cycle.name for cycle in reversed(system) if cycle.name), "")
        storm = DeckStorm(storm_id if turn == 1 else f"{storm_id}_{turn}", name, stale=turn > 1)
        storms |= {cycle.time: storm for cycle in system}
    return storms


def _split_at_pauses(cycles: list[_Cycle]) -> Iterator[list[_Cycle]]:
    system = cycles[:1]
    for before, cycle in pairwise(cycles):
        if cycle.time - before.time > _LONGEST_PAUSE:
            yield system
            system = []
        system.append(cycle)
    yield system


def _claim_to_number(system: list[_Cycle]) -> tuple[int, datetime, int]:
    """Return a rank that favours the system named for longest, and then the last analysed."""
    last_analysis = max((cycle.time for cycle in system if cycle.has_carq), default=datetime.min)
    return sum(bool(cycle.name) for cycle in system), last_analysis, len(system)


def _season(label: str, system: list[_Cycle]) -> int:
    """Return the season, which starts in July in the south, and at times in December elsewhere."""
    first, last = system[0].time, system[-1].time
    if label.startswith("SH"):
        return first.year + (first.month >= 7)
    if label[2:] not in ("01", "02"):
        return first.year
    # Elsewhere a season can be so quiet that its first storm comes in December.
    return first.year + (first.month == 12) if label.startswith("WP") else last.year
