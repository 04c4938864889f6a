"""Flax building blocks that know nothing of storms. Arrays are channels last."""

from tcjax.layers.attention import CoordinateAttention, LargeKernelAttention
from tcjax.layers.convolution import Conv
from tcjax.layers.depthwise import DepthwiseConv
from tcjax.layers.mlp import MLP
from tcjax.layers.normalisation import BatchNorm
from tcjax.layers.resnet import ResNet18
from tcjax.layers.simvp import SimVP

__all__ = [
    "MLP",
    "BatchNorm",
    "Conv",
    "CoordinateAttention",
    "DepthwiseConv",
    "LargeKernelAttention",
    "ResNet18",
    "SimVP",
]
