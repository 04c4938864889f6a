"""What helped on the fields of 2016, for full ERA5: `afr.py`'s data, and a steered AFR-SimVP.

It was chosen on 2016, so it is tested on 2015 and 2017 alone. It has not been run at full size.
"""

from tcjax import load_config
from tcjax.config import Config, Split, Training
from tcjax.models import AFRSteered
from tcjax.models.afr import HeadSettings, SimVPSettings

config = Config(
    model=AFRSteered(
        prior=load_config("cliper_wnp").model,
        simvp=SimVPSettings(n_s=2),
        # With 70 times the samples, the weights need far less holding back.
        head=HeadSettings(dropout=0.3, feature_dropout=0.5),
        ridge=0.01,
    ),
    train=Training(
        epochs=40,
        learning_rate=1e-3,
        schedule="cosine",
        weight_decay=0.3,
        augment=True,
        position_jitter_km=0,
    ),
    init_from="cliper-wnp",
    split=Split(test_years=(2015, 2017), withheld_years=(2016,)),
    demo=load_config("afr").demo | {"train.epochs": 6},
)
