"""Match other people's forecasts to the storms, cases and winds that are scored."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from tcjax.data.wind import wind_factor
from tcjax.errors import TcjaxError
from tcjax.geo import great_circle_km
from tcjax.sources.techniques import Kind, is_late, kind_of
from tcjax.sources.tracks.matching import NEAR_KM, match_storms, number_uses
from tcjax.verification.scores import CASE, case_errors

_LEAST_SHARE = 1 / 2
# In the a-decks of four seasons, 99 errors in 100 at 24 h are under 500 km. This allows 2,300.
_MOST_ERROR_KM_PER_H = 75
_DOUBTFUL_KM = 1000


def match_forecasts(
    theirs: pd.DataFrame,
    ours: pd.DataFrame,
    fixes: pd.DataFrame,
    techniques: Sequence[str],
    note: Callable[[str], None],
) -> pd.DataFrame:
    """Return the rows of `theirs` to score beside `ours`, with the storm ids and winds of `fixes`.

    They are those of the named `techniques`, or else of as many as share enough cases. `note` is
    told what was left out or converted.
    """
    offered = list(theirs["model"].unique())
    if absent := [name for name in techniques if name not in offered]:
        raise TcjaxError(
            f"`forecasts=` has no technique called {absent[0]}. Give `techniques=` some of: "
            f"{', '.join(offered)}."
        )
    wanted = techniques or _those_that_matter(offered, note)
    theirs = theirs[theirs["model"].isin(wanted)]
    matched = theirs.assign(storm_id=_our_storm_ids(theirs, fixes, note))

    starts = ours[[*CASE, "name"]].drop_duplicates(CASE)
    periods = fixes[["storm_id"]].assign(init_time=fixes["time"], true_min=fixes["wind_period_min"])
    rows = matched.drop(columns="name").merge(starts).merge(periods)
    # An invest and the storm that it became are both matched to one of ours.
    rows = rows.drop_duplicates(["model", *CASE, "lead_h"])
    rows = rows[rows["lead_h"].isin(ours["lead_h"].unique())]

    verified = case_errors(ours, fixes).groupby([*CASE, "lead_h"]).size().unstack().notna()
    kept, sparse = _choose(rows, verified, techniques)
    if not kept:
        first, last = theirs["init_time"].agg(["min", "max"])
        raise TcjaxError(
            f"none of `forecasts=`, which start from {first:%Y-%m-%d} to {last:%Y-%m-%d}, is of a "
            "case and lead that is scored.\n"
            "Give their storms' tracks or, of a dataset, try `split='all'`."
        )
    for names, why in [
        ({*wanted} - {*kept, *sparse}, "have none of the cases and leads scored"),
        (sparse, "would leave under half of the sample (`techniques=` chooses others)"),
    ]:
        if names:
            note(f"Left out techniques that {why}: {', '.join(sorted(names))}.")
    if late := list(filter(is_late, kept)):
        note(
            f"These runs arrived hours after their time, which favours them: {', '.join(late)}. "
            '`lag=["late"]` scores the runs that had arrived.'
        )

    rows = pd.concat(rows[rows["model"] == name] for name in kept)
    for own, true in rows[["wind_period_min", "true_min"]].dropna().drop_duplicates().to_numpy():
        if own != true:
            note(
                f"Others' {own:g}-minute winds are multiplied by {wind_factor(own, true):.3f}, "
                f"to be {true:g}-minute winds like the truth's."
            )
    return rows.assign(
        model=rows["model"].replace(_new_names(kept, set(ours["model"].unique()))),
        wind_ms=rows["wind_ms"] * wind_factor(rows["wind_period_min"], rows["true_min"]),
    ).drop(columns=["wind_period_min", "true_min"])


def _those_that_matter(offered: list[str], note: Callable[[str], None]) -> list[str]:
    """Return the techniques but for members and minor ones, unless there are no others."""
    members, minor = (
        [x for x in offered if kind_of(x) is kind] for kind in (Kind.MEMBER, Kind.MINOR)
    )
    main = [name for name in offered if name not in (*members, *minor)]
    if members and (main or minor):
        note(f"Left out {len(members)} ensemble members, such as {members[0]}.")
    if minor and main:
        note(f"Left out minor techniques (`techniques=` chooses others): {', '.join(minor)}.")
    return main or minor or members


def _our_storm_ids(
    theirs: pd.DataFrame, fixes: pd.DataFrame, note: Callable[[str], None]
) -> pd.Series:
    """Return the id of the storm in `fixes` that each row forecasts, or NaN.

    A forecast goes with the others under its id. Failing that, it goes to the nearest storm that
    it could be of, even with a large error: to leave it out would flatter its model.
    """
    number = theirs.groupby(list(theirs.columns.intersection(["model", *CASE, "track"]))).ngroup()
    forecasts = theirs.assign(forecast=number, unplaced=theirs["lat"].isna())
    forecasts = forecasts.sort_values(["unplaced", "lead_h"]).drop_duplicates("forecast")
    forecasts = forecasts.set_index("forecast").sort_index()  # Each one's earliest position.
    forecasts["analysed"] = (forecasts["lead_h"] == 0) & ~forecasts["unplaced"]
    # Names and numbers come round again, and two files may give one id to different storms.
    unnamed = forecasts["storm_id"] == ""
    use = number_uses(forecasts["init_time"], forecasts["storm_id"])
    forecasts["system"] = forecasts.groupby(
        ["storm_id", use.mask(unnamed, forecasts.index)]
    ).ngroup()
    forecasts["series"] = forecasts.groupby(["model", "system"]).ngroup()

    by_id = _match_ids(forecasts[~unnamed], fixes).reindex(forecasts.index)
    pairs = _possible_storms(forecasts, fixes)
    # Some trackers number the storms afresh in each cycle, so lead 0 can overrule an id.
    agreed = pairs["forecast"][pairs["storm_id"] == pairs["forecast"].map(by_id)]
    settled = by_id.where(~forecasts["analysed"] | forecasts.index.isin(agreed))
    # Where any technique has lead 0, that shows which storm an id stands for.
    shown = forecasts["analysed"].groupby(forecasts["system"]).transform("any")
    undecided = settled.isna() & (forecasts["analysed"] | ~shown)

    case = ["model", "init_time", "storm_id"]
    pairs = pairs[pairs["forecast"].map(undecided)]
    taken = _is_among(pairs[case], forecasts.assign(storm_id=settled))
    # A storm that a model forecasts under another id at the same time is not this id's storm.
    rival = taken.groupby([pairs["series"], pairs["storm_id"]]).transform("any")
    pairs = pairs[~taken & (~rival | pairs["analysed"])]
    nearest = _nearest_first(pairs)
    _require_one_forecast_a_storm(pairs[pairs["forecast"].map(unnamed)], nearest)
    ids = settled.fillna(nearest["storm_id"])
    repeats = _is_among(forecasts.assign(storm_id=by_id)[case], forecasts.assign(storm_id=ids))
    ids = ids.fillna(by_id.mask(repeats))

    if far := (nearest["apart_km"] > _DOUBTFUL_KM).sum():
        note(
            f"Scored {far:,} of the forecasts against the nearest storm, though it is over "
            f"{_DOUBTFUL_KM:,} km away. Remove any that are of storms which the dataset lacks."
        )
    lost = forecasts["storm_id"][ids.isna().groupby(forecasts["series"]).transform("all")]
    if unknown := list(lost[lost != ""].unique()):
        note(f"Left out forecasts of storms that match none in the dataset: {', '.join(unknown)}.")
    if count := (lost == "").sum():
        note(
            f"Left out {count:,} of the forecasts with no id, which match no storm in the dataset."
        )
    return number.map(ids)


def _match_ids(forecasts: pd.DataFrame, fixes: pd.DataFrame) -> pd.Series:
    """Return the storm that most earliest positions under each forecast's id lie on, or NaN."""
    positions = forecasts.assign(storm_id=forecasts["series"], time=forecasts["valid_time"])
    storms = match_storms(positions, fixes).set_index("storm_id")["their_storm_id"]
    ids = forecasts["series"].map(storms).astype(object)

    # With no position at lead 0, a poor forecast or one of wind alone matches nothing. It goes
    # where other techniques' forecasts under its id went, or to our storm of that id.
    analysed = forecasts["analysed"].groupby(forecasts["series"]).transform("any")
    is_ours = _is_among(forecasts[CASE], fixes.assign(init_time=fixes["time"]))
    same_id = forecasts["storm_id"].where(is_ours.groupby(forecasts["system"]).transform("any"))
    by_others = ids.groupby(forecasts["system"]).transform("first").fillna(same_id)
    return ids.fillna(by_others.mask(analysed))


def _possible_storms(forecasts: pd.DataFrame, fixes: pd.DataFrame) -> pd.DataFrame:
    """Pair each forecast with every storm at its initial time that it could be of.

    `apart_km` is the error of its earliest position. With no position, the storm must be alone.
    """
    places = fixes[["storm_id", "time", "lat", "lon"]].astype({"time": "datetime64[s]"})
    active = places.rename(columns={"time": "init_time"})[CASE]
    pairs = forecasts.drop(columns="storm_id").reset_index().merge(active)
    pairs = pd.merge_asof(
        pairs.assign(time=pairs["valid_time"].astype("datetime64[s]")).sort_values("time"),
        places.sort_values("time"),
        on="time",
        by="storm_id",
        suffixes=("", "_true"),
        direction="nearest",
    )
    apart_km = great_circle_km(pairs["lat"], pairs["lon"], pairs["lat_true"], pairs["lon_true"])
    in_reach = apart_km <= 2 * NEAR_KM + _MOST_ERROR_KM_PER_H * pairs["lead_h"]
    alone = pairs["unplaced"] & ~pairs["forecast"].duplicated(keep=False)
    return pairs.assign(apart_km=apart_km)[in_reach | alone]


def _nearest_first(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return a pair for each forecast, such that no storm has two of one model and initial time."""
    pairs = pairs.sort_values(["apart_km", "forecast"], ignore_index=True)
    cases = pairs.groupby(["model", *CASE]).ngroup()
    rows, taken = dict[int, int](), set()
    for row, (forecast, case) in enumerate(zip(pairs["forecast"], cases, strict=True)):
        if forecast not in rows and case not in taken:
            rows[forecast] = row
            taken.add(case)
    return pairs.iloc[list(rows.values())].set_index("forecast")


def _require_one_forecast_a_storm(pairs: pd.DataFrame, nearest: pd.DataFrame) -> None:
    """Stop at an unlabelled ensemble, of which only the best member would be scored."""
    matched = pairs["forecast"].isin(nearest.index)
    spare = pairs[~matched & (pairs["apart_km"] < NEAR_KM)]
    if spare["forecast"].nunique() > pairs["forecast"][matched].nunique() / 4:
        first = spare.iloc[0]
        raise TcjaxError(
            f"{first['model']} has several forecasts of {first['storm_id']} from "
            f"{first['init_time']}. Tell them apart with a `member` or `storm_id` column."
        )


def _is_among(rows: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
    """Return whether each row has the same values as some row of `others`."""
    known = pd.MultiIndex.from_frame(others[rows.columns].dropna())
    return pd.Series(pd.MultiIndex.from_frame(rows).isin(known), rows.index)


def _choose(
    rows: pd.DataFrame, verified: pd.DataFrame, named: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the techniques that join the sample, and those that would shrink it too far.

    `verified` says, by case and lead, which of our forecasts have an outcome. Techniques join by
    their kind, and then by their cases. Each must leave half of the sample that the first left.
    """
    rows = rows.assign(
        case=verified.index.get_indexer(pd.MultiIndex.from_frame(rows[CASE])),
        lead=verified.columns.get_indexer(pd.Index(rows["lead_h"])),
    ).query("case >= 0 and lead >= 0")
    gives_position = rows.groupby(["model", "lead"])["lat"].transform("count") > 0
    by_model = rows[rows["lat"].notna() | ~gives_position].groupby("model")
    sizes = by_model.agg(cases=("case", "nunique"), positions=("lat", "count"))
    sizes.insert(0, "weight", [-kind_of(name).value for name in sizes.index])
    ranked = sizes.sort_values(list(sizes.columns), ascending=False).index

    sample, least = verified.to_numpy(), 0.0
    kept: list[str] = []
    sparse: list[str] = []
    for name in dict.fromkeys(name for name in named or ranked if name in ranked):
        own, has = by_model.get_group(name), np.zeros_like(sample)
        has[own["case"], own["lead"]] = True
        if not (has & verified.to_numpy()).any():
            continue
        left = sample & has.any(1, keepdims=True) & (has | ~has.any(0))
        if named and not (left & has).any():
            raise TcjaxError(
                f"{name} shares no case with {', '.join(kept)}. Give fewer `techniques=`."
            )
        if named or (left.sum() >= least and (left & has).any()):
            sample, least = left, least or _LEAST_SHARE * left.sum()
            kept.append(name)
        else:
            sparse.append(name)
    return kept, sparse


def _new_names(theirs: list[str], ours: set[str]) -> dict[str, str]:
    """Return a new name for each technique that would be pooled with our model of its name."""
    names: dict[str, str] = {}
    for name in ours.intersection(theirs):
        names[name] = name
        while names[name] in {*ours, *theirs}:
            names[name] += " (file)"
    return names
