"""What each of ATCF's well-known techniques is."""

import re
from enum import Enum, auto


class Kind(Enum):
    """A kind of technique. Those that matter most come first."""

    OFFICIAL = auto()
    CONSENSUS = auto()
    MAIN_MODEL = auto()
    UNKNOWN = auto()
    MINOR = auto()
    MEMBER = auto()


LAGGED = " lagged"
"""This follows the name of a technique whose earlier run stands in for each of its own."""

_MAIN_MODELS = "AVNO ECMF EMX EGRR HWRF HFSA AIFS FNV3"
_OTHER_MODELS = (
    "AEMN EEMN UKM UKX CMC CEMN NVGM NGPS NGX NEMN JGSM JENS AFUM ACES HFSB HMON GFDL GFDN CTCX "
    "COTC GENC"
)
_INTERPOLATED = (
    "OFCI OFC2 JTWI AVNI AEMI EMXI EMX2 EGRI EGR2 UKMI UKM2 UKXI UKX2 CMCI CMC2 CEMI CEM2 NVGI "
    "NVG2 NGXI NGX2 HWFI HWF2 HFAI HFBI HMNI HMN2 CTCI COTI COT2"
)
_AIDS = (
    "TVCA TVCE TVCX IVCN ICON RVCN NNIC NNIB SHIP DSHP DSHN LGEM LGEN SHF5 OCD5 CLP5 TCLP DRCL "
    "XTRP TABS TABM TABD BAMS BAMM BAMD LBAR"
)
_NAMES = {
    Kind.OFFICIAL: "OFCL JTWC",
    Kind.CONSENSUS: "TVCN CONW CONU HCCA",
    Kind.MAIN_MODEL: _MAIN_MODELS,
    Kind.MINOR: f"{_OTHER_MODELS} {_INTERPOLATED} {_AIDS}",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_MEMBER = re.compile("[A-Z]{2}[0-9]{2}|[FG][0-9]{3}|.+ member .+")
"""ATCF names a member as in AP01, Weather Lab as in F007, and `read_forecasts` in words."""


def kind_of(technique: str) -> Kind:
    """Return what a technique is, whether or not it is lagged."""
    name = technique.removesuffix(LAGGED)
    return _KINDS.get(name) or (Kind.MEMBER if _MEMBER.fullmatch(name) else Kind.UNKNOWN)


def is_late(technique: str) -> bool:
    """Return whether it is a model, a mean or a member, which arrives hours after its time."""
    models, is_member = f"{_MAIN_MODELS} {_OTHER_MODELS}".split(), _MEMBER.fullmatch(technique)
    # Those that begin with TJ are tcjax's own members, which need no later run.
    is_dynamical_member = bool(is_member) and " " not in technique and technique[:2] != "TJ"
    is_known = technique.partition(" member ")[0] in models and not technique.endswith(LAGGED)
    return is_known or is_dynamical_member
