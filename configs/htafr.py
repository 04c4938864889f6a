"""HTAFR-SimVP at 6, 12, 18 and 24 h, as in the paper. It trains as AFR-SimVP does."""

from tcjax.models import HTAFR
from tcjax.training import Config, load_config

afr = load_config("afr")

config = Config(
    model=HTAFR(),
    train=afr.train,
    demo=afr.demo | {"model.blocks": 4, "model.hid_t": 16, "train.epochs": 6},
)
