"""The recipe of the shipped `cliper-global`: that of `cliper-wnp`, on IBTrACS for every basin."""

from tcjax import load_config

config = load_config("cliper_wnp").override(
    {
        "model.widths": (256, 256),
        "model.basins": True,
        "model.dropout": 0.3,
        "train.weight_decay": 0.5,
        "split.years": (1980, 2022),
        "split.validation_years": (1992, 2002, 2012, 2022),
    }
)
