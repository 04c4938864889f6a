"""The recipe of the shipped `afr-wnp-2016`: a steered AFR-SimVP, on the fields of `afr_2016.py`.

Its demo is its pretraining. Give that run to --init-from, as `make weights-afr-wnp-2016` does.
"""

from tcjax import load_config
from tcjax.config import Config, Split, Training
from tcjax.models import AFRSteered

sizes = dict(load_config("afr_2016").model)
prior = load_config("cliper_wnp").model

config = Config(
    model=AFRSteered(**sizes | {"leads_h": (6, 12, 18, 24), "persistence": 0, "prior": prior}),
    train=Training(
        epochs=8,
        batch_size=32,
        learning_rate=5e-3,
        schedule="cosine",
        weight_decay=1.0,
        augment=True,
        position_jitter_km=0,
        validate_every=30,
    ),
    init_from="cliper-wnp",
    # Three storms are too few to stop on, so the schedule is fixed and every storm trains.
    split=Split(folds=5, validation=False),
    demo={
        "simulation.storms_per_season": 25,
        "split.folds": 0,
        "model.head_share": 1,
        "model.ridge": 0.05,
        "train.epochs": 4,
        "train.weight_decay": 0.3,
    },
)
