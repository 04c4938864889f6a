"""A small AFR-SimVP for one season of ERA5: 500 hPa geopotential and 10 m wind, 23x23.

With a few hundred samples it is cross-validated by storm: train once for each `--split.fold`
from 0 to 4, and give `evaluate.py` all five runs.
"""

from tcjax.config import FieldGroup, Split, Training
from tcjax.models import AFR
from tcjax.training import Config

config = Config(
    model=AFR(
        wind=FieldGroup(variables=("u10", "v10"), radius_deg=11),
        geopotential=FieldGroup(variables=("z",), levels_hpa=(500,), radius_deg=11),
        hid_s=8,
        hid_t=32,
        blocks=2,
        mlp_ratio=2,
        head_width=32,
        dropout=0.3,
        from_extrapolation=True,
    ),
    train=Training(
        epochs=60,
        batch_size=32,
        learning_rate=1e-3,
        schedule="cosine",
        weight_decay=0.1,
        augment=True,
        field_noise=0.1,
        position_jitter_km=10,
        validate_every=5,
    ),
    split=Split(folds=5),
    demo={"simulation.storms_per_season": 10, "train.epochs": 10, "train.validate_every": 1},
)
