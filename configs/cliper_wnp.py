"""The recipe of the shipped `cliper-wnp`: CMA tracks from 1949, to 120 h, for real-time use."""

from tcjax import load_config

config = load_config("cliper").override(
    {
        "model.leads_h": tuple(range(6, 121, 6)),
        "model.widths": (192, 192),
        "model.real_time": True,
        "model.dropout": 0.25,
        "model.wind_weight": 0.25,
        "model.pressure_weight": 0.25,
        "model.coasting_weight": 0.05,
        "model.gives_intensity": False,
        "train.epochs": 80,
        "train.weight_decay": 0.3,
        "train.augment": True,
        "train.position_jitter_km": 0,
        "train.real_time_km": 20,
        "train.gaps": 0.08,
        "train.validate_every": 80,
        "split.years": (1949, 2022),
        "split.withheld_years": (2015, 2016, 2017, 2023),
        "demo": {"train.epochs": 10},
    }
)
