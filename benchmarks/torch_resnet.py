"""ResNet-18 in plain PyTorch, with the Flax network's names for its submodules."""

from collections import OrderedDict

from torch import Tensor, nn


def conv_norm(inputs: int, outputs: int, size: int, stride: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(OrderedDict(conv=conv, norm=nn.BatchNorm2d(outputs)))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = conv_norm(inputs, outputs, 3, stride)
        self.second = conv_norm(outputs, outputs, 3, 1)
        self.shortcut = conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.shortcut(x) + self.second(self.first(x).relu())).relu()


class TorchResNet18(nn.Sequential):
    def __init__(self, channels: int, outputs: int, width: int = 64) -> None:
        widths = [width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
        super().__init__(
            OrderedDict(
                stem=conv_norm(channels, width, 7, 2),
                relu=nn.ReLU(),
                pool=nn.MaxPool2d(3, 2, 1),
                **{f"block_{i}": BasicBlock(widths[i], widths[i + 1]) for i in range(8)},
                average=nn.AdaptiveAvgPool2d(1),
                flatten=nn.Flatten(),
                head=nn.Linear(widths[-1], outputs),
            )
        )
